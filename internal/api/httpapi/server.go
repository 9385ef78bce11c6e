package httpapi

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/keelson-io/keelson/internal/guard/authn"
	"github.com/keelson-io/keelson/internal/h2"
)

// The limits on what a client may send, and on how slow it may be.
const (
	maxBodyBytes   = 3 << 20
	maxHeaderBytes = 1 << 20
	// trustedLength is the most memory that a Content-Length claims before the bytes have arrived.
	trustedLength = 64 << 10
	// maxStreams is how many requests one HTTP/2 connection carries at once.
	maxStreams = 1000

	// headerTimeout also covers the TLS handshake.
	headerTimeout  = 10 * time.Second
	readTimeout    = 30 * time.Second
	requestTimeout = time.Minute
	// writeTimeout is the time for a whole answer, counted for a watch from its end.
	writeTimeout = requestTimeout + 15*time.Second
	idleTimeout  = 90 * time.Second
	// pingAfter is the silence after which an HTTP/2 client has to show that it is still there, within pingTimeout.
	pingAfter   = time.Minute
	pingTimeout = 15 * time.Second

	// drainTimeout is how long requests get to finish when the server stops.
	drainTimeout = 3 * time.Second
)

// Serve answers HTTP/1.1 and HTTP/2 over TLS until ctx ends. It then ends the watches, lets other requests
// finish, and returns nil once none is left. It closes the listener, and may be called only once.
func (h *Handler) Serve(ctx context.Context, listener net.Listener, certificate func(*tls.ClientHelloInfo) (*tls.Certificate, error)) error {
	requests, abandon := context.WithCancel(context.WithoutCancel(ctx))
	busy := &busyConns{conns: map[net.Conn]struct{}{}}
	server := &http.Server{
		Handler: h,
		// The authenticator verifies a client's certificate, so that a bad one gets a status that explains itself.
		TLSConfig:         &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: certificate, ClientAuth: tls.RequestClientCert},
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       readTimeout,
		WriteTimeout:      writeTimeout,
		IdleTimeout:       idleTimeout,
		BaseContext:       func(net.Listener) context.Context { return requests },
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return withConn(authn.ConnContext(ctx, conn), conn)
		},
		ConnState: busy.track,
		// Port scanners and probes break handshakes all day; that is no news.
		ErrorLog: slog.NewLogLogger(h.logger.Handler(), slog.LevelDebug),
	}
	listener = h2.Attach(server, clientListener{listener, requests},
		h2.Options{MaxStreams: maxStreams, PingAfter: pingAfter, PingTimeout: pingTimeout})
	serving, fail := context.WithCancel(ctx)
	defer fail()
	ended := make(chan error, 1)
	go func() {
		ended <- server.ServeTLS(listener, "", "")
		fail()
	}()

	<-serving.Done()
	h.drain()
	patience := time.AfterFunc(drainTimeout, abandon)
	defer patience.Stop()
	defer abandon()

	// Shutdown alone would wait a second for each idle HTTP/2 client that does not close its connection.
	drained, finish := context.WithCancel(requests)
	go func() {
		defer finish()
		busy.awaitNone(drained)
	}()
	if server.Shutdown(drained) != nil {
		_ = server.Close() // It can only report the listener, which is closed already.
	}
	finish()
	h.sockets.Wait()
	if err := <-ended; !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// busyConns is the set of connections that have a request under way.
type busyConns struct {
	mu    sync.Mutex
	conns map[net.Conn]struct{}
	// changes counts the changes of state.
	changes int
}

func (b *busyConns) track(conn net.Conn, state http.ConnState) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.changes++; state == http.StateActive {
		b.conns[conn] = struct{}{}
	} else {
		delete(b.conns, conn)
	}
}

// awaitNone returns once no connection has been busy for a while, in which the last answers have left.
func (b *busyConns) awaitNone(ctx context.Context) {
	const quiet = 20 * time.Millisecond
	for seen := -1; ; {
		b.mu.Lock()
		changes, none := b.changes, len(b.conns) == 0
		b.mu.Unlock()
		if none && changes == seen {
			return
		}
		seen = changes
		select {
		case <-time.After(quiet):
		case <-ctx.Done():
			return
		}
	}
}
