package httpapi

import (
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"unicode"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/keelson-io/keelson/internal/api/render"
	"github.com/keelson-io/keelson/internal/api/rest"
)

const (
	// spillBytes is how much of a list or a watch is gathered for one write to the connection.
	spillBytes = 256 << 10
	// gzipBytes is the size from which an answer is compressed. It must not exceed spillBytes.
	gzipBytes = 128 << 10

	// An answer has at most this many warnings, each cut to this many bytes.
	maxWarnings     = 32
	maxWarningBytes = 1024
)

var buffers = sync.Pool{New: func() any { return new([]byte) }}

func recycle(buffer *[]byte) {
	if cap(*buffer) <= 2*spillBytes {
		*buffer = (*buffer)[:0]
		buffers.Put(buffer)
	}
}

// negotiate picks the answer's format. People at a terminal or in a browser get indented JSON.
func (x *exchange) negotiate(offered func(render.Format) bool) (render.Format, error) {
	format, err := render.Negotiate(strings.Join(x.r.Header["Accept"], ","), offered)
	if pretty := x.query["pretty"]; len(pretty) > 0 {
		format.Pretty, _ = strconv.ParseBool(pretty[0])
	} else if agent := x.r.UserAgent(); isBrowser(agent) || strings.HasPrefix(agent, "curl/") || strings.HasPrefix(agent, "Wget/") {
		format.Pretty = true
	}
	return format, err
}

func isBrowser(userAgent string) bool { return strings.HasPrefix(userAgent, "Mozilla/") }

func (x *exchange) answer(a rest.Answer) error {
	if x.trail.record != nil {
		x.auditAnswer(a)
	}
	buffer := buffers.Get().(*[]byte)
	defer recycle(buffer)
	out := body{x: x, code: a.Code}
	var err error
	if a.List != nil {
		*buffer, err = x.renderer.AppendList(*buffer, a.List, out.spill)
	} else {
		*buffer, err = x.renderer.AppendObject(*buffer, a.Item)
	}
	if err != nil {
		return err
	}
	return out.finish(*buffer)
}

func (x *exchange) answerStatus(status *metav1.Status) {
	// An Accept header that allows no status still gets one, in JSON.
	x.renderer.Format, _ = x.negotiate(render.ForObjects)
	if status.Details != nil && status.Details.RetryAfterSeconds > 0 {
		x.w.Header().Set("Retry-After", strconv.Itoa(int(status.Details.RetryAfterSeconds)))
	}
	_ = x.answer(rest.Answer{Code: int(status.Code), Item: render.Item{Value: status}}) // Only a client that has gone fails this.
}

// begin sends the status line and the headers.
func (x *exchange) begin(code int, contentType string) {
	values := []string{contentType, "no-cache, private"} // one allocation for both
	header := x.w.Header()
	header["Content-Type"], header["Cache-Control"] = values[:1:1], values[1:]
	x.addWarnings()
	x.code = code
	x.w.WriteHeader(code)
}

func (x *exchange) addWarnings() {
	var seen map[string]bool
	for i, text := range x.request.Warnings {
		if seen[text] {
			continue
		}
		if len(seen) == maxWarnings {
			x.addWarning(fmt.Sprintf("%d more warnings were left out", len(x.request.Warnings)-i))
			return
		}
		if seen == nil {
			seen = map[string]bool{}
		}
		seen[text] = true
		x.addWarning(text)
	}
}

// addWarning sends text, which may quote the client's own, as nothing but text.
func (x *exchange) addWarning(text string) {
	text = strings.Map(func(c rune) rune {
		if unicode.IsControl(c) {
			return ' '
		}
		return c
	}, strings.ToValidUTF8(text[:min(len(text), maxWarningBytes)], ""))
	const persistentWarning = 299
	if value, err := utilnet.NewWarningHeader(persistentWarning, "-", text); err == nil {
		x.w.Header().Add("Warning", value)
	}
}

// body sends an answer in one or more pieces. The size of the first decides whether it is compressed.
type body struct {
	x    *exchange
	code int
	to   io.Writer
	zip  *gzip.Writer
}

func (b *body) spill(data []byte) ([]byte, error) {
	if len(data) < spillBytes {
		return data, b.x.ticket.Share(b.x.r.Context())
	}
	return data[:0], b.x.aside(func() error { return b.write(data) })
}

func (b *body) finish(data []byte) error {
	if err := b.write(data); err != nil || b.zip == nil {
		return err
	}
	defer compressors.Put(b.zip)
	return b.zip.Close()
}

var compressors = sync.Pool{New: func() any {
	zip, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // The level is a valid one.
	return zip
}}

func (b *body) write(data []byte) error {
	if b.to == nil {
		b.to = b.x.w
		if len(data) >= gzipBytes && wantsGzip(b.x.r) {
			b.x.w.Header().Set("Content-Encoding", "gzip")
			b.x.w.Header().Add("Vary", "Accept-Encoding")
			b.zip = compressors.Get().(*gzip.Writer)
			b.zip.Reset(b.x.w)
			b.to = b.zip
		}
		b.x.begin(b.code, b.x.renderer.ContentType())
	}
	if b.zip != nil {
		b.x.ticket.Sending(gzipFactor * len(data))
	} else if !b.x.tolled {
		b.x.ticket.Sending(len(data))
	}
	_, err := b.to.Write(data)
	return err
}

// wantsGzip is false on loopback, where compressing costs more than it saves.
func wantsGzip(r *http.Request) bool {
	if peer, err := netip.ParseAddrPort(r.RemoteAddr); err != nil || peer.Addr().IsLoopback() {
		return false
	}
	for coding := range strings.SplitSeq(strings.Join(r.Header["Accept-Encoding"], ","), ",") {
		name, parameter, _ := strings.Cut(coding, ";")
		if strings.EqualFold(strings.TrimSpace(name), "gzip") {
			quality, err := strconv.ParseFloat(strings.TrimPrefix(strings.TrimSpace(parameter), "q="), 64)
			return err != nil || quality > 0
		}
	}
	return false
}
