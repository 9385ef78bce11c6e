package httpapi

import (
	"fmt"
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
	var err error
	if a.List != nil {
		out := newListBody(x, a.Code)
		if *buffer, err = x.renderer.AppendList(*buffer, a.List, out.spill); err != nil {
			return err
		}
		return out.send(*buffer, true)
	}
	if *buffer, err = x.renderer.AppendObject(*buffer, a.Item); err != nil {
		return err
	}
	out := body{x: x, code: a.Code}
	return out.write(*buffer, true)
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
