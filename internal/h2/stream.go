package h2

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"runtime/debug"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/net/http2"
)

var errAnswered = errors.New("the answer has ended")

// stream is one request and its answer. Its methods need the connection's mutex held, but for run.
type stream struct {
	// What sending needs comes first and together: a watch event finds all of it cold.
	conn *conn
	id   uint32
	// needsWindow says what the stream waits in line for: to send data, or headers.
	needsWindow bool
	// answered is set once the final status is queued.
	answered bool
	// granted is the sum of the client's window updates less the bytes sent.
	granted int64
	// err is why the stream is closed, and nil while it is not.
	err error

	// These three belong to the handler.
	response response
	request  http.Request
	handler  http.Handler
	cancel   context.CancelFunc

	// changed wakes the handler's goroutines: one that reads the body, and one that waits for its turn to send.
	changed         sync.Cond
	readBy, writeBy time.Time

	// receiving is true until the client has ended its request.
	receiving bool
	// awaited is how many bytes the Content-Length still promises, or negative without one.
	awaited int64
	inflow  inflow
	unread  bytes.Buffer
	// bodyErr follows the unread bytes. Once it is set, no more are kept.
	bodyErr error
	// trailers have arrived, and go into announced, the request's Trailer, when the handler has read up to them.
	trailers, announced http.Header
	// owesContinue is set while the client waits to be asked for its body.
	owesContinue bool
}

// open starts the request in c.block, if that is well-formed.
func (c *conn) open(id uint32, ended bool) (wellFormed bool) {
	r := http.Request{Proto: "HTTP/2.0", ProtoMajor: 2, RemoteAddr: c.peer, TLS: &c.state, Body: http.NoBody}
	handler := c.handler
	if c.block.tooLarge() {
		handler, r.URL, r.ContentLength = http.HandlerFunc(refuseHeaders), new(url.URL), -1
	} else if !c.block.parse(&r, !ended) {
		return false
	}
	s := &stream{conn: c, id: id, handler: handler, receiving: !ended, awaited: r.ContentLength, announced: r.Trailer}
	s.changed.L = &c.mu
	s.response = response{stream: s, headOnly: r.Method == http.MethodHead}
	if httpguts.HeaderValuesContainsToken(r.Header["Expect"], "100-continue") {
		s.owesContinue = !ended
		delete(r.Header, "Expect")
	}
	if ended {
		s.bodyErr = io.EOF
	} else {
		r.Body, s.inflow.left = body{s}, streamWindow
		c.set(&s.readBy, after(c.heard, c.server.http.ReadTimeout))
	}
	c.set(&s.writeBy, after(c.heard, c.server.http.WriteTimeout))
	ctx, cancel := context.WithCancel(c.values)
	s.request, s.cancel = *r.WithContext(ctx), cancel

	c.streams[id], c.lastServed = s, id
	c.handlers++
	c.setBusy(true)
	c.server.workers.start(s)
	return true
}

func refuseHeaders(w http.ResponseWriter, _ *http.Request) {
	http.Error(w, "the request's headers are too large", http.StatusRequestHeaderFieldsTooLarge)
}

// run calls the handler, and ends the stream however that ends.
func (s *stream) run() {
	c := s.conn
	defer func() {
		if cause := recover(); cause != nil && cause != http.ErrAbortHandler { //nolint:errorlint // net/http compares so.
			c.server.logf("HTTP/2 from %s: the handler panicked: %v\n%s", c.peer, cause, debug.Stack())
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.handlers--
		s.reset(http2.ErrCodeInternal, errAnswered)
	}()
	s.handler.ServeHTTP(&s.response, &s.request)
	s.response.finish()
}

// ended follows the last frame of the answer. What the client has not sent by now is not wanted.
func (s *stream) ended() {
	if s.receiving {
		s.conn.declineRest(s.id)
	}
	s.close(errAnswered)
}

// refuse resets the stream for a fault of the client's.
func (s *stream) refuse(code http2.ErrCode) {
	s.conn.futile++
	s.reset(code, http2.StreamError{StreamID: s.id, Code: code})
}

// reset closes the stream, if it is open, and tells the client.
func (s *stream) reset(code http2.ErrCode, cause error) {
	if s.err == nil {
		s.conn.queueReset(s.id, code, s.receiving)
		s.close(cause)
	}
}

// close ends the request's context, and makes its reads and writes fail.
func (s *stream) close(cause error) {
	if s.err != nil {
		return
	}
	c := s.conn
	s.err = cause
	delete(c.streams, s.id)
	s.discardBody(cause)
	s.cancel()
	// The sender also notices that this was the last stream.
	c.flush()
}
