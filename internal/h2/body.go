package h2

import (
	"bytes"
	"io"
	"net/http"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/net/http2"
)

// inflow is the window in which the client may send, on a stream or on the connection.
type inflow struct {
	left int
	// freed is what the client could have back, but has not been told of.
	freed int
}

func (f *inflow) take(bytes int) (allowed bool) {
	f.left -= bytes
	return f.left >= 0
}

// free returns how much to give back now: nothing, until that is worth a frame or the client is running short.
func (f *inflow) free(bytes int) (update uint32) {
	const worthAFrame = streamWindow / 8
	if f.freed += bytes; f.freed < worthAFrame && f.freed < f.left {
		return 0
	}
	update, f.left, f.freed = uint32(f.freed), f.left+f.freed, 0
	return update
}

// release gives back the connection's window for bytes that are no longer held.
func (c *conn) release(bytes int) {
	if update := c.inflow.free(bytes); update > 0 {
		c.queueWords(http2.FrameWindowUpdate, 0, update)
	}
}

// release gives back the stream's window, if more of the body is wanted.
func (s *stream) release(bytes int) {
	if s.bodyErr != nil {
		return
	}
	if update := s.inflow.free(bytes); update > 0 {
		s.conn.queueWords(http2.FrameWindowUpdate, s.id, update)
	}
}

// onData takes a frame, whose size includes its padding, and returns how many bytes it has kept for the handler.
func (s *stream) onData(data []byte, size int, last bool) (kept int) {
	length := int64(len(data))
	switch {
	case !s.receiving:
		s.refuse(http2.ErrCodeStreamClosed)
	case !s.inflow.take(size):
		s.refuse(http2.ErrCodeFlowControl)
	case s.awaited >= 0 && (length > s.awaited || last && length < s.awaited):
		s.refuse(http2.ErrCodeProtocol)
	default:
		s.awaited -= length
		if s.bodyErr == nil {
			kept, _ = s.unread.Write(data)
			s.changed.Broadcast()
		}
		if last {
			s.receiving = false
			s.endBody(io.EOF)
		}
		s.release(size - kept)
	}
	return kept
}

func (s *stream) onTrailers(b *block, last bool) {
	if !s.receiving {
		s.refuse(http2.ErrCodeStreamClosed)
		return
	}
	trailers := headerOf(b.fields)
	wellFormed := trailers != nil && last && !b.tooLarge() && s.awaited <= 0
	for name := range trailers {
		wellFormed = wellFormed && httpguts.ValidTrailerHeader(name)
	}
	if !wellFormed {
		s.refuse(http2.ErrCodeProtocol)
		return
	}
	s.receiving, s.trailers = false, trailers
	s.endBody(io.EOF)
}

// endBody sets what the handler gets after the bytes that have arrived. The first end counts.
func (s *stream) endBody(err error) {
	if s.bodyErr == nil {
		s.bodyErr = err
	}
	s.changed.Broadcast()
}

// discardBody drops what is unread. A body that lost bytes this way never seems complete.
func (s *stream) discardBody(err error) {
	if unread := s.unread.Len(); unread > 0 {
		s.conn.release(unread)
		s.unread, s.bodyErr = bytes.Buffer{}, err
	}
	s.endBody(err)
}

// body is a request's Body. It may be read and closed while the answer is being written.
type body struct{ stream *stream }

// Arrived reports whether a request's body is one of this package's, and can be read to its end without waiting.
func Arrived(r *http.Request) bool {
	b, ours := r.Body.(body)
	if !ours {
		return false
	}
	b.stream.conn.mu.Lock()
	defer b.stream.conn.mu.Unlock()
	return b.stream.bodyErr != nil
}

func (b body) Read(into []byte) (int, error) {
	s, c := b.stream, b.stream.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if s.owesContinue && !s.answered && s.err == nil {
		s.owesContinue = false
		c.queueBlock(s.id, appendStatus(nil, http.StatusContinue), 0)
	}
	for s.unread.Len() == 0 && s.bodyErr == nil && len(into) > 0 {
		s.changed.Wait()
	}
	if s.unread.Len() == 0 {
		for name, values := range s.trailers {
			if _, announced := s.announced[name]; announced {
				s.announced[name] = values
			}
		}
		s.trailers = nil
		return 0, s.bodyErr
	}
	n, _ := s.unread.Read(into)
	if s.unread.Len() == 0 {
		s.unread = bytes.Buffer{} // A tunnel may now be quiet for days.
	}
	c.release(n)
	s.release(n)
	return n, nil
}

func (b body) Close() error {
	s := b.stream
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	s.owesContinue = false
	s.discardBody(http.ErrBodyReadAfterClose)
	return nil
}
