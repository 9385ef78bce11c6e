package httpapi

import (
	"context"
	"crypto/tls"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// gatherBytes is how much a connection holds for sending before its writer has to wait.
	gatherBytes = 256 << 10
	// lingerTimeout is how long a connection that is being closed gets to send what it holds.
	lingerTimeout = time.Second
)

// gatheringListener makes gatheringConns, which all fail once ctx ends.
type gatheringListener struct {
	net.Listener
	ctx context.Context
}

func (l gatheringListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &gatheringConn{Conn: conn, release: context.AfterFunc(l.ctx, func() { _ = conn.Close() })}
	c.progress.L = &c.mu
	return c, nil
}

// gatheringConn lies under TLS and turns many writes into one system call. HTTP/2 flushes after every
// answer and event, and TLS writes every 16 KiB by itself; those calls would be most of the cost of a get,
// a list or a watch. As with the store's committer there is no timer: the sender yields once, and takes
// what has gathered by then.
type gatheringConn struct {
	net.Conn
	release func() bool
	// on is set for HTTP/2 only. HTTP/1.1 has nothing to gather, and relies on its write deadlines.
	on atomic.Bool
	// gap is how long to wait before the next read.
	gap atomic.Int64

	mu       sync.Mutex
	progress sync.Cond
	pending  *[]byte
	sending  bool
	closing  bool
	err      error
}

// gatherIfMultiplexed is called once a connection's handshake is over.
func gatherIfMultiplexed(conn *tls.Conn) {
	if c := conn.NetConn().(*gatheringConn); !c.on.Load() && conn.ConnectionState().NegotiatedProtocol == "h2" {
		c.on.Store(true)
	}
}

func (c *gatheringConn) Write(data []byte) (int, error) {
	if !c.on.Load() {
		return c.Conn.Write(data)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.err == nil && c.pending != nil && len(*c.pending) >= gatherBytes {
		c.progress.Wait()
	}
	if c.err != nil {
		return 0, c.err
	}
	if c.pending == nil {
		c.pending = buffers.Get().(*[]byte)
	}
	*c.pending = append(*c.pending, data...)
	if !c.sending {
		c.sending = true
		go c.send()
	}
	return len(data), nil
}

func (c *gatheringConn) send() {
	for more := true; more; {
		runtime.Gosched()
		c.mu.Lock()
		batch := c.pending
		c.pending = nil
		if !c.closing {
			_ = c.Conn.SetWriteDeadline(time.Now().Add(writeTimeout)) // If this fails, so does the write.
		}
		c.progress.Broadcast()
		c.mu.Unlock()

		_, err := c.Conn.Write(*batch)
		recycle(batch)
		if err != nil {
			_ = c.Conn.Close() // No one may be writing, so it is the reader that has to notice.
		}

		c.mu.Lock()
		c.err = err
		more = err == nil && c.pending != nil
		c.sending = more
		c.progress.Broadcast()
		c.mu.Unlock()
	}
}

// SetWriteDeadline leaves the sender's deadline alone: TLS sets one in the past as soon as it has written
// its farewell.
func (c *gatheringConn) SetWriteDeadline(deadline time.Time) error {
	if c.on.Load() {
		return nil
	}
	return c.Conn.SetWriteDeadline(deadline)
}

func (c *gatheringConn) Close() error {
	c.mu.Lock()
	if !c.closing {
		c.closing = true
		_ = c.Conn.SetWriteDeadline(time.Now().Add(lingerTimeout))
	}
	for c.sending {
		c.progress.Wait()
	}
	c.mu.Unlock()
	c.release()
	return c.Conn.Close()
}
