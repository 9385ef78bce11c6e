package nodeapi

import (
	"context"
	"errors"
	"net/http"
	"time"

	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"
)

const (
	// openTimeout is how long a client has to open the streams that belong together.
	openTimeout = 30 * time.Second
	// farewell is how long a client has to read the end of a session.
	farewell = time.Minute
)

// session is a connection that has been upgraded to SPDY. The server translates for WebSocket clients.
type session struct {
	httpstream.Connection
	// ctx ends with the connection.
	ctx context.Context
	// opened yields the client's streams.
	opened chan opening
}

// opening is a stream that must not be written before it is acknowledged.
type opening struct {
	httpstream.Stream
	acknowledged <-chan struct{}
}

// upgrade returns nil if it has refused the request.
func upgrade(w http.ResponseWriter, r *http.Request, protocol string) *session {
	if _, err := httpstream.Handshake(r, w, []string{protocol}); err != nil {
		return nil
	}
	ctx, end := context.WithCancel(r.Context())
	s := &session{ctx: ctx, opened: make(chan opening)}
	s.Connection = spdy.NewResponseUpgrader().UpgradeResponse(w, r, func(stream httpstream.Stream, acknowledged <-chan struct{}) error {
		select {
		case s.opened <- opening{stream, acknowledged}:
			return nil
		case <-time.After(openTimeout):
		case <-ctx.Done():
		}
		return errors.New("no further stream is expected")
	})
	if s.Connection == nil {
		end()
		return nil
	}
	go func() {
		defer end()
		select {
		case <-s.CloseChan():
		case <-ctx.Done():
			_ = s.Close()
		}
	}()
	return s
}

// next returns the client's next stream, or nil if ctx ends first.
func (s *session) next(ctx context.Context) httpstream.Stream {
	select {
	case o := <-s.opened:
		<-o.acknowledged
		return o.Stream
	case <-ctx.Done():
		return nil
	}
}
