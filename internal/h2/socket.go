package h2

import (
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

var errUnread = errors.New("the client does not read")

type listener struct{ net.Listener }

func (l listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &socket{Conn: conn}, nil
}

// socket lies under TLS. Once HTTP/2 has been agreed on, it only collects what TLS writes. So encrypting never blocks,
// and a system call carries many records, where TLS would make one for each.
type socket struct {
	net.Conn
	collecting atomic.Bool

	// TLS also writes while it reads, without the connection's mutex.
	mu      sync.Mutex
	records *[]byte
}

// NetConn returns the connection that the inner listener accepted.
func (s *socket) NetConn() net.Conn { return s.Conn }

func (s *socket) Write(record []byte) (int, error) {
	if !s.collecting.Load() {
		return s.Conn.Write(record)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.records == nil {
		s.records = batches.get()
	}
	if len(*s.records) > maxUnsentBytes {
		return 0, errUnread
	}
	*s.records = append(*s.records, record...)
	return len(record), nil
}

// take returns what has been collected, if anything.
func (s *socket) take() (records *[]byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	records, s.records = s.records, nil
	return records
}

// SetWriteDeadline ignores TLS, which sets one in the past as soon as it believes its farewell sent.
func (s *socket) SetWriteDeadline(deadline time.Time) error {
	if s.collecting.Load() {
		return nil
	}
	return s.Conn.SetWriteDeadline(deadline)
}

// pool keeps buffers of one use, so that a small need does not pin a large buffer.
type pool struct {
	sync.Pool
	largest int
}

var (
	batches    = pool{largest: 4 * roomBytes}
	plaintexts = pool{largest: 2 * recordBytes}
	beginnings = pool{largest: 2 * heldBytes}
)

func (p *pool) get() *[]byte {
	if buffer, ok := p.Get().(*[]byte); ok {
		return buffer
	}
	return new([]byte)
}

func (p *pool) put(buffer *[]byte) {
	if cap(*buffer) <= p.largest {
		*buffer = (*buffer)[:0]
		p.Put(buffer)
	}
}
