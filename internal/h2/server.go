// Package h2 serves HTTP/2 (RFC 9113) over TLS for an http.Server, whose handlers notice no difference from net/http's own.
// It exists because that one passes each frame through three goroutines, which is most of the cost of a watch event.
//
// All of a connection's state is under one mutex, which is never held while waiting for the network:
//
//   - One goroutine reads frames (frames.go), and hands each request (request.go, body.go) to a worker.
//   - A handler appends its answer (response.go) to the connection's output itself (send.go). It waits only for
//     flow control or for room there, so a reset or a deadline always frees it.
//   - While there is output, one worker sends all that has gathered, with one system call.
//   - One timer stands for all of the connection's and its streams' deadlines (clock.go).
//
// An idle connection has one goroutine and no output buffer. There is no push, no priority and no extended CONNECT.
package h2

import (
	"cmp"
	"context"
	"crypto/tls"
	"log"
	"net"
	"net/http"
	"sync"
	"time"
)

// What a client may make a connection hold or do.
const (
	// maxFrameBytes is the protocol's default, in both directions. It sizes a buffer that each end keeps.
	maxFrameBytes = 16 << 10
	// maxHeaderFrames is how many frames may carry one request's headers.
	maxHeaderFrames = 128
	// maxAnswerHeaderBytes is for the headers of an answer, which a proxy takes from elsewhere.
	maxAnswerHeaderBytes = 1 << 20
	maxTrailerNames      = 100
	maxSettings          = 100

	// The bytes of request bodies that handlers have not read. One stream cannot use up the connection's window.
	streamWindow = 512 << 10
	connWindow   = 2 << 20

	// roomBytes is how much output may wait behind what is being sent, before handlers have to wait too.
	roomBytes = 128 << 10
	// maxUnsentBytes ends a connection whose client provokes replies, which wait for no room, and reads none.
	maxUnsentBytes = 2 << 20

	// A frame is futile if it advances no request: a ping, a setting, an empty or unknown one, a request that is refused,
	// or reset before its answer. A connection ends at maxFutile of them. Time and answers excuse some.
	maxFutile       = 10_000
	futileExcusedIn = time.Millisecond
	futilePerAnswer = 4

	// lingerTimeout is how long a client gets to read the last frames. Closing on unread input would destroy them.
	lingerTimeout = time.Second
)

// Options are the limits for which http.Server has no field. All must be positive.
type Options struct {
	// MaxStreams is how many requests a connection carries at once. As many handlers again may still be running
	// for requests that have been reset.
	MaxStreams int
	// A client that has been silent for PingAfter is pinged, and dropped if it stays silent for PingTimeout more.
	PingAfter, PingTimeout time.Duration
}

// server is what the connections of one http.Server share.
type server struct {
	Options
	http    *http.Server
	workers workers

	mu       sync.Mutex
	conns    map[*conn]struct{}
	stopping bool
}

// Attach makes this package the HTTP/2 of a server, which must then call ServeTLS with the listener that it returns.
//
// The server's time-outs, MaxHeaderBytes, contexts, ConnState, ErrorLog and Shutdown apply. WriteTimeout also ends
// a connection whose client takes no output for that long, and so does the end of the base context.
func Attach(to *http.Server, inner net.Listener, options Options) net.Listener {
	s := &server{Options: options, http: to, conns: map[*conn]struct{}{}}
	to.TLSNextProto = map[string]func(*http.Server, *tls.Conn, http.Handler){"h2": s.serve}
	to.RegisterOnShutdown(s.shutdown)
	return listener{inner}
}

func (s *server) serve(_ *http.Server, secure *tls.Conn, handler http.Handler) {
	// This method is net/http's way to hand the connection's context to another protocol.
	ctx := handler.(interface{ BaseContext() context.Context }).BaseContext()
	c := newConn(ctx, s, secure, handler)
	s.add(c)
	defer s.remove(c)
	defer context.AfterFunc(ctx, func() { c.locked(c.drop) })()
	c.serve()
}

func (s *server) add(c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conns[c] = struct{}{}; len(s.conns) == 1 {
		s.workers.keep(maxIdleWorkers)
	}
	c.locked(c.greet)
	if s.stopping {
		c.locked(c.leave)
	}
}

func (s *server) remove(c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if delete(s.conns, c); len(s.conns) == 0 {
		s.workers.keep(0)
	}
}

func (s *server) shutdown() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopping = true
	for c := range s.conns {
		c.locked(c.leave)
	}
}

func (s *server) maxHeaderBytes() int {
	return cmp.Or(s.http.MaxHeaderBytes, http.DefaultMaxHeaderBytes)
}

func (s *server) logf(format string, args ...any) {
	cmp.Or(s.http.ErrorLog, log.Default()).Printf(format, args...)
}
