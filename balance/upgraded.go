package balance

import (
	"errors"
	"io"
	"net/http"
)

// upgradedBody is the connection of an exec or a port-forward. It has no pings that the balancer could see,
// so it is closed when the health checks give up on its server.
type upgradedBody struct {
	io.ReadWriteCloser
	forget func()
}

// adoptUpgraded does nothing where the base keeps the connection to itself, as client-go's do.
func (b *Balancer) adoptUpgraded(e *endpoint, response *http.Response) {
	if conn, ok := response.Body.(io.ReadWriteCloser); ok {
		// Closing TLS writes to a peer that may not read, and a tenant must leave at once.
		forget := b.pool.lodge(e, &tenant{costly: true, leave: func() { go conn.Close() }})
		response.Body = &upgradedBody{conn, forget}
	}
}

func (u *upgradedBody) Close() error {
	u.forget()
	return u.ReadWriteCloser.Close()
}

// CloseWrite lets a reverse proxy pass on a half-close.
func (u *upgradedBody) CloseWrite() error {
	if half, ok := u.ReadWriteCloser.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}
