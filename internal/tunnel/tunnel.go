// Package tunnel carries many connections inside one that was opened the other way round: the agent calls the server,
// and the server then dials the agent. It knows nothing of who they are.
//
// The multiplexer is yamux, with a window for each connection, so that a stalled one holds up no other. Neither end
// starts it before the first dial, and most tunnels are never dialled.
package tunnel

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/yamux"
)

// ContentType names the format of a tunnel's bytes, with its version.
const ContentType = "application/vnd.keelson.tunnel.v1"

// MaxConnections is how many one tunnel carries at once. Each may hold 256 KiB at either end.
const MaxConnections = 256

func config() *yamux.Config {
	c := yamux.DefaultConfig()
	c.LogOutput = io.Discard
	// HTTP/2 has its own pings, and a tunnel that answers no dial is given up.
	c.EnableKeepAlive, c.StreamOpenTimeout = false, 30*time.Second
	c.AcceptBacklog, c.ConnectionWriteTimeout = MaxConnections, 2*time.Minute
	return c
}

// Dialer is the server's end. It is safe for concurrent use.
type Dialer struct {
	carrier *carrier

	mu      sync.Mutex
	session *yamux.Session
}

// NewDialer takes over a connection, whose Close must end its reads and writes.
func NewDialer(conn io.ReadWriteCloser) *Dialer {
	return &Dialer{carrier: &carrier{ReadWriteCloser: conn, closed: make(chan struct{})}}
}

// Dial does not wait for the other end. If that has gone, the connection's first read fails.
func (d *Dialer) Dial() (net.Conn, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	select {
	case <-d.Done():
		return nil, errors.New("the tunnel has just closed")
	default:
	}
	if d.session == nil {
		c := config()
		// What the server closes, it wants no more of. The reset frees a writer at the other end.
		c.StreamCloseTimeout = 10 * time.Second
		session, err := yamux.Client(d.carrier, c)
		if err != nil {
			return nil, err
		}
		d.session = session
		go func() {
			// Dialling goes one way. An agent that tries the other loses its tunnel.
			_, _ = session.Accept()
			_ = session.Close()
		}()
	}
	if d.session.NumStreams() >= MaxConnections {
		return nil, fmt.Errorf("the tunnel already carries its limit of %d connections", MaxConnections)
	}
	stream, err := d.session.OpenStream()
	if err != nil {
		return nil, err
	}
	return conn{stream}, nil
}

// Done is closed when the tunnel has ended, as far as this end knows.
func (d *Dialer) Done() <-chan struct{} { return d.carrier.closed }

// Close ends all connections. Once it has returned, nothing reads or writes the tunnel's own.
func (d *Dialer) Close() {
	_ = d.carrier.Close()
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.session != nil {
		_ = d.session.Close()
	}
}

// carrier is closed once, and tells when.
type carrier struct {
	io.ReadWriteCloser
	once   sync.Once
	closed chan struct{}
}

func (c *carrier) Close() (err error) {
	c.once.Do(func() {
		err = c.ReadWriteCloser.Close()
		close(c.closed)
	})
	return err
}

// Listen is the agent's end. It returns when the server first dials, or with the error that ends the connection.
func Listen(conn io.ReadWriteCloser) (net.Listener, error) {
	first := make([]byte, 1)
	if _, err := io.ReadFull(conn, first); err != nil {
		return nil, err
	}
	c := config()
	// A reset would drop the end of an answer whose reader is slow.
	c.StreamCloseTimeout = 0
	session, err := yamux.Server(struct {
		io.Reader
		io.WriteCloser
	}{io.MultiReader(bytes.NewReader(first), conn), conn}, c)
	return listener{session}, err
}

type listener struct{ *yamux.Session }

func (l listener) Accept() (net.Conn, error) {
	stream, err := l.AcceptStream()
	if err != nil {
		return nil, fmt.Errorf("the tunnel has ended: %v", err) //nolint:errorlint // net/http would retry some.
	}
	return conn{stream}, nil
}

// conn closes as a net.Conn must. A yamux stream closes only its writing half.
type conn struct{ *yamux.Stream }

func (c conn) Close() error {
	err := c.Stream.Close()
	_ = c.SetDeadline(time.Unix(1, 0))
	return err
}
