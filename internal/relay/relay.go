// Package relay offers a balancer on a local port, to programs that cannot link package balance.
package relay

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/keelson-io/keelson/balance"
)

// acceptPause spaces out attempts to accept while that fails, as it does when file descriptors run out.
const acceptPause = 100 * time.Millisecond

// PassThrough joins each connection to one of a balancer's endpoints, and sees nothing of what TLS carries
// over it. It returns when ctx has ended and the listener and all connections are closed.
func PassThrough(ctx context.Context, listener net.Listener, balancer *balance.Balancer, logger *slog.Logger) {
	var connections sync.WaitGroup
	defer connections.Wait()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	for {
		client, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			logger.Warn("cannot accept a connection", "error", err)
			time.Sleep(acceptPause)
			continue
		}
		connections.Go(func() {
			defer client.Close()
			server, err := balancer.DialContext(ctx, "tcp", "")
			if err != nil {
				logger.Debug("no endpoint takes a connection", "error", err)
				return
			}
			join(ctx, client, server)
		})
	}
}

// join copies both ways until either side ends. TLS has its own way to say "no more from me", so nothing is
// lost by not passing on a half-close.
func join(ctx context.Context, a, b net.Conn) {
	end := func() { _, _ = a.Close(), b.Close() }
	defer context.AfterFunc(ctx, end)()
	var directions sync.WaitGroup
	for _, d := range [][2]net.Conn{{a, b}, {b, a}} {
		directions.Go(func() {
			_, _ = io.Copy(d[0], d[1]) // Its ends hear of any trouble when they are closed.
			end()
		})
	}
	directions.Wait()
}
