package h2

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// The protocol's own numbers.
const (
	initialWindow    = 1<<16 - 1
	maxWindow        = 1<<31 - 1
	headerTableBytes = 4096
)

// conn is one connection. Its methods need mu held, unless they take it or say otherwise.
type conn struct {
	server  *server
	handler http.Handler
	secure  *tls.Conn
	socket  *socket
	// values is the parent of the requests' contexts. It never ends, so that they need not register with it.
	values context.Context
	state  tls.ConnectionState
	peer   string

	// Only the reading goroutine uses these.
	framer  *http2.Framer
	decoder *hpack.Decoder
	block   block

	mu sync.Mutex
	// streams has those that are open in at least one direction.
	streams map[uint32]*stream
	// handlers counts those that run, also for streams that are closed.
	handlers int
	// lastSeen is the highest stream that the client has opened, and lastServed the highest that got a handler.
	lastSeen, lastServed uint32
	// cutShort has the latest of its kind.
	cutShort []cutShort
	inflow   inflow
	futile   int
	output
	clock

	// busy is what ConnState was last told.
	busy bool
	// The steps of the end: GOAWAY is queued; TLS's farewell is queued, after which nothing can be; the socket is closed.
	leaving, shut, dropped bool
}

func newConn(ctx context.Context, s *server, secure *tls.Conn, handler http.Handler) *conn {
	c := &conn{
		server: s, handler: handler, secure: secure, socket: secure.NetConn().(*socket),
		values: context.WithoutCancel(ctx), state: secure.ConnectionState(), peer: secure.RemoteAddr().String(),
		framer: http2.NewFramer(nil, secure), streams: map[uint32]*stream{},
		inflow: inflow{left: connWindow},
		output: output{window: initialWindow, firstWindow: initialWindow},
	}
	c.socket.collecting.Store(true)
	c.framer.SetMaxReadFrameSize(maxFrameBytes)
	c.framer.SetReuseFrames()
	c.decoder = hpack.NewDecoder(headerTableBytes, c.block.add)
	return c
}

func (c *conn) locked(do func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	do()
}

// greet sends the server's preface, and starts the wait for the client's.
func (c *conn) greet() {
	var settings []byte
	for _, setting := range []http2.Setting{
		{ID: http2.SettingMaxConcurrentStreams, Val: uint32(c.server.MaxStreams)},
		{ID: http2.SettingMaxHeaderListSize, Val: uint32(c.server.maxHeaderBytes())},
		{ID: http2.SettingMaxFrameSize, Val: maxFrameBytes},
		{ID: http2.SettingInitialWindowSize, Val: streamWindow},
	} {
		settings = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint16(settings, uint16(setting.ID)), setting.Val)
	}
	c.queue(http2.FrameSettings, 0, 0, settings)
	c.queueWords(http2.FrameWindowUpdate, 0, connWindow-initialWindow)
	c.startClock()
}

// serve returns when the connection is closed. Handlers may still be running then, with their contexts ended.
func (c *conn) serve() {
	defer c.locked(c.drop)
	err := c.read()
	if code, ok := errors.AsType[http2.ConnectionError](err); ok {
		c.server.logf("HTTP/2 from %s: %v", c.peer, err)
		c.locked(func() { c.fail(http2.ErrCode(code)) })
	} else if err != nil {
		return
	}
	_, _ = io.Copy(io.Discard, c.socket.Conn) // This ends when the client closes, or the clock does.
}

// adequate reports whether a TLS session is one that HTTP/2 allows: with ephemeral keys and authenticated encryption.
func adequate(state *tls.ConnectionState) bool {
	if state.Version != tls.VersionTLS12 {
		return state.Version > tls.VersionTLS12
	}
	suite := tls.CipherSuiteName(state.CipherSuite)
	return strings.HasPrefix(suite, "TLS_ECDHE_") && (strings.Contains(suite, "_GCM_") || strings.Contains(suite, "_POLY1305"))
}

// leave takes no more requests. The connection ends once those under way are answered.
func (c *conn) leave() {
	if !c.leaving {
		c.goAway(http2.ErrCodeNo)
	}
}

// fail ends the requests, and tells the client why.
func (c *conn) fail(code http2.ErrCode) {
	c.farewellAt = time.Now()
	c.goAway(code)
	c.closeStreams()
	c.linger()
}

func (c *conn) goAway(code http2.ErrCode) {
	c.leaving = true
	c.queueWords(http2.FrameGoAway, 0, c.lastServed, uint32(code))
}

// drop closes the socket, which ends the reader and the sender.
func (c *conn) drop() {
	if c.dropped {
		return
	}
	c.leaving, c.shut, c.dropped = true, true, true
	c.closeStreams()
	c.alarm.Stop()
	_ = c.socket.Close()
}

func (c *conn) closeStreams() {
	for _, s := range c.streams {
		s.close(net.ErrClosed)
	}
}

// setBusy tells ConnState. A connection is busy from a request until no stream is open and all output has left.
func (c *conn) setBusy(busy bool) {
	if busy == c.busy || c.dropped {
		return
	}
	c.busy = busy
	state := http.StateActive
	if !busy {
		state = http.StateIdle
		c.set(&c.idleAt, after(time.Now(), c.server.http.IdleTimeout))
	}
	if tell := c.server.http.ConnState; tell != nil {
		tell(c.secure, state)
	}
}
