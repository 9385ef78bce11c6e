package balance

import (
	"context"
	"net"
	"sync"
	"time"
)

// DialContext connects to one of the endpoints, whatever address it is given, for a caller that speaks TLS
// itself. The balancer cannot see requests then, so it repeats none. It closes the connection when the server
// falls silent or stays unready, provided that another is healthy.
func (b *Balancer) DialContext(ctx context.Context, network, _ string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: b.options.Patience}
	var tried []*endpoint
	var last error
	for {
		e, _ := b.pool.pick(time.Now(), true, tried)
		if e == nil {
			return nil, last
		}
		conn, err := dialer.DialContext(ctx, network, e.address)
		if err == nil {
			return b.adopt(e, conn), nil
		}
		if ctx.Err() != nil {
			return nil, err
		}
		b.pool.eject(e, time.Now(), err)
		tried, last = append(tried, e), err
	}
}

type dialedConn struct {
	net.Conn
	release func()
}

func (b *Balancer) adopt(e *endpoint, conn net.Conn) net.Conn {
	e.streams.Add(1)
	forget := b.pool.lodge(e, &tenant{costly: true, leave: func() { _ = conn.Close() }})
	return &dialedConn{Conn: conn, release: sync.OnceFunc(func() {
		forget()
		e.streams.Add(-1)
	})}
}

func (c *dialedConn) Close() error {
	c.release()
	return c.Conn.Close()
}
