package h2

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"math/big"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// These tests run a server over in-memory pipes, which hold no bytes, and mostly on the clock of testing/synctest.

const (
	testStreams   = 100
	headerTimeout = 10 * time.Second
	readTimeout   = 30 * time.Second
	writeTimeout  = 75 * time.Second
	idleTimeout   = 90 * time.Second
	pingAfter     = 5 * time.Minute
	pingTimeout   = 15 * time.Second
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var certificate = sync.OnceValue(func() tls.Certificate {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	return tls.Certificate{Certificate: [][]byte{must(x509.CreateCertificate(nil, template, template, key.Public(), key))}, PrivateKey: key}
})

// site is a server and its listener.
type site struct {
	*http.Server
	t      *testing.T
	conns  chan net.Conn
	closed chan struct{}
}

type siteListener struct{ *site }

func (l siteListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l siteListener) Close() error {
	close(l.closed)
	return nil
}

func (l siteListener) Addr() net.Addr { return &net.TCPAddr{} }

func newSite(t *testing.T, handler http.HandlerFunc) *site {
	return &site{t: t, conns: make(chan net.Conn), closed: make(chan struct{}), Server: &http.Server{
		Handler: handler, TLSConfig: &tls.Config{Certificates: []tls.Certificate{certificate()}, SessionTicketsDisabled: true},
		ReadHeaderTimeout: headerTimeout, ReadTimeout: readTimeout, WriteTimeout: writeTimeout, IdleTimeout: idleTimeout,
		MaxHeaderBytes: 64 << 10, ErrorLog: log.New(io.Discard, "", 0),
	}}
}

func (s *site) start() *site {
	return s.startOn(Attach(s.Server, siteListener{s}, Options{MaxStreams: testStreams, PingAfter: pingAfter, PingTimeout: pingTimeout}))
}

func (s *site) startOn(listener net.Listener) *site {
	go s.ServeTLS(listener, "", "") //nolint:errcheck // It ends with the test.
	s.t.Cleanup(func() { s.Close() })
	return s
}

func (s *site) dial(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	s.conns <- far
	s.t.Cleanup(func() { near.Close() })
	return near, nil
}

func clientTLS() *tls.Config {
	return &tls.Config{InsecureSkipVerify: true, NextProtos: []string{"h2"}, CurvePreferences: []tls.CurveID{tls.X25519}}
}

// client returns net/http's, with one connection.
func (s *site) client(config http.HTTP2Config) *http.Client {
	return &http.Client{Transport: &http.Transport{
		DialContext: s.dial, TLSClientConfig: clientTLS(), ForceAttemptHTTP2: true, HTTP2: &config, MaxConnsPerHost: 1,
		DisableCompression: true, ExpectContinueTimeout: time.Hour,
	}}
}

// peer is a client that sends and reads single frames. It reads only when asked to.
type peer struct {
	*http2.Framer
	t    *testing.T
	conn *tls.Conn
}

func (s *site) connect(config *tls.Config) *peer {
	conn := tls.Client(must(s.dial(s.t.Context(), "", "")), config)
	if err := conn.Handshake(); err != nil {
		s.t.Fatal(err)
	}
	p := &peer{Framer: http2.NewFramer(conn, conn), t: s.t, conn: conn}
	p.AllowIllegalWrites, p.ReadMetaHeaders = true, hpack.NewDecoder(headerTableBytes, nil)
	p.SetMaxReadFrameSize(maxFrameBytes)
	return p
}

// peer returns one that has exchanged the prefaces.
func (s *site) peer(settings ...http2.Setting) *peer {
	p := s.connect(clientTLS())
	must(io.WriteString(p.conn, http2.ClientPreface))
	p.do(p.WriteSettings(settings...))
	p.want("SETTINGS", "WINDOW_UPDATE 0", "SETTINGS ack")
	return p
}

// scene runs a test with one peer of a server.
func scene(t *testing.T, handler http.HandlerFunc, play func(*testing.T, *peer)) {
	synctest.Test(t, func(t *testing.T) { play(t, newSite(t, handler).start().peer()) })
}

func window(bytes uint32) http2.Setting {
	return http2.Setting{ID: http2.SettingInitialWindowSize, Val: bytes}
}

func (p *peer) do(err error) {
	if p.t.Helper(); err != nil {
		p.t.Fatal(err)
	}
}

// encode takes names and values in turn.
func encode(fields ...string) []byte {
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	for field := range slices.Chunk(fields, 2) {
		_ = encoder.WriteField(hpack.HeaderField{Name: field[0], Value: field[1], Sensitive: true})
	}
	return block.Bytes()
}

func (p *peer) headers(id uint32, end bool, fields ...string) {
	parts := slices.Collect(slices.Chunk(encode(fields...), maxFrameBytes))
	p.do(p.WriteHeaders(http2.HeadersFrameParam{StreamID: id, BlockFragment: parts[0], EndStream: end, EndHeaders: len(parts) == 1}))
	for i := 1; i < len(parts); i++ {
		p.do(p.WriteContinuation(id, i == len(parts)-1, parts[i]))
	}
}

func request(method, path string, more ...string) []string {
	return append([]string{":method", method, ":scheme", "https", ":authority", "site", ":path", path}, more...)
}

func (p *peer) get(id uint32, path string, more ...string) {
	p.headers(id, true, request("GET", path, more...)...)
}

func (p *peer) post(id uint32, path string, more ...string) {
	p.headers(id, false, request("POST", path, more...)...)
}

func (p *peer) upload(id uint32, size int) {
	for part := range slices.Chunk(make([]byte, size), maxFrameBytes) {
		p.do(p.WriteData(id, false, part))
	}
}

// next describes the next frame. It is "" if none comes in time, and "closed" at the end.
func (p *peer) next(patience time.Duration) string {
	_ = p.conn.SetReadDeadline(time.Now().Add(patience))
	frame, err := p.ReadFrame()
	if timeout, ok := err.(net.Error); ok && timeout.Timeout() { //nolint:errorlint // TLS does not wrap it.
		return ""
	} else if err != nil {
		return "closed"
	}
	flag := func(set bool, word string) string { return map[bool]string{true: word}[set] }
	switch f := frame.(type) {
	case *http2.MetaHeadersFrame:
		return fmt.Sprintf("HEADERS %d %s%s", f.StreamID, f.Fields[0].Value, flag(f.StreamEnded(), " end"))
	case *http2.DataFrame:
		return fmt.Sprintf("DATA %d %d%s", f.StreamID, f.Length, flag(f.StreamEnded(), " end"))
	case *http2.RSTStreamFrame:
		return fmt.Sprintf("RST_STREAM %d %v", f.StreamID, f.ErrCode)
	case *http2.GoAwayFrame:
		return fmt.Sprintf("GOAWAY %d %v", f.LastStreamID, f.ErrCode)
	case *http2.WindowUpdateFrame:
		return fmt.Sprintf("WINDOW_UPDATE %d", f.StreamID)
	}
	return frame.Header().Type.String() + flag(frame.Header().Flags.Has(http2.FlagPingAck), " ack")
}

// drain returns the frames that come without time passing.
func (p *peer) drain() (frames []string) {
	for !slices.Contains(frames[max(len(frames)-1, 0):], "closed") {
		frame := p.next(time.Nanosecond)
		if frame == "" {
			break
		}
		frames = append(frames, frame)
	}
	return frames
}

// want checks that exactly these frames come now.
func (p *peer) want(frames ...string) {
	p.t.Helper()
	if got := p.drain(); !slices.Equal(got, frames) {
		p.t.Fatalf("got %.500q, want %q", strings.Join(got, ", "), strings.Join(frames, ", "))
	}
}

// wantAfter checks that a frame is the next, and comes after so long.
func (p *peer) wantAfter(delay time.Duration, frame string) {
	p.t.Helper()
	began := time.Now()
	if got, took := p.next(time.Hour), time.Since(began).Round(time.Millisecond); got != frame || took != delay {
		p.t.Fatalf("got %q after %s, want %q after %s", got, took, frame, delay)
	}
}

// wantAmong checks that a frame is one of those that come now.
func (p *peer) wantAmong(frame string) {
	p.t.Helper()
	if got := p.drain(); !slices.Contains(got, frame) {
		p.t.Fatalf("got %d frames, ending in %q, want %q", len(got), got[max(len(got)-3, 0):], frame)
	}
}

// routes is the handler of most tests.
func routes(w http.ResponseWriter, r *http.Request) {
	controller := http.NewResponseController(w)
	switch verb, number, _ := strings.Cut(r.URL.Path[1:], "/"); verb {
	case "bytes":
		_, _ = w.Write(make([]byte, lengthOf(number)))
	case "read":
		if _, err := io.Copy(io.Discard, r.Body); err != nil {
			w.WriteHeader(http.StatusBadRequest)
		}
	case "forever":
		_, _ = controller.SetReadDeadline(time.Time{}), controller.SetWriteDeadline(time.Time{})
		fallthrough
	case "wait":
		<-r.Context().Done()
	case "panic":
		_ = controller.Flush()
		panic(http.ErrAbortHandler)
	}
}
