package httpapi

import (
	"context"
	"crypto/tls"
	"net"
	"sync/atomic"
	"time"
)

const (
	// crowdedRead holds a dozen or so requests.
	crowdedRead = 1 << 10
	leastGap    = 100 * time.Microsecond
)

// clientListener makes clientConns, which all fail once ctx ends.
type clientListener struct {
	net.Listener
	ctx context.Context
}

func (l clientListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &clientConn{Conn: conn, release: context.AfterFunc(l.ctx, func() { _ = conn.Close() })}, nil
}

// clientConn is a connection that flow control can slow down.
type clientConn struct {
	net.Conn
	release func() bool
	// gap is how long to wait before the next read.
	gap atomic.Int64
}

// connKey has the *clientConn in a request's context.
type connKey struct{}

// withConn finds the clientConn below TLS and the socket of package h2.
func withConn(ctx context.Context, conn net.Conn) context.Context {
	socket := conn.(*tls.Conn).NetConn().(interface{ NetConn() net.Conn })
	return context.WithValue(ctx, connKey{}, socket.NetConn())
}

// Read first keeps the gap that flow control has asked for. What the client has sent meanwhile waits in the kernel, where
// it costs nothing.
func (c *clientConn) Read(buffer []byte) (int, error) {
	if gap := time.Duration(c.gap.Load()); gap > 0 {
		// The gap fades, since the requests of this read may not reach the gate before the next.
		c.gap.CompareAndSwap(int64(gap), int64((gap / 2).Truncate(leastGap)))
		time.Sleep(gap)
		buffer = buffer[:min(len(buffer), crowdedRead)]
	}
	return c.Conn.Read(buffer)
}

func (c *clientConn) Close() error {
	c.release()
	return c.Conn.Close()
}
