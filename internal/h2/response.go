package h2

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/net/http2"
)

// heldBytes is how much of a body may wait for a Flush. An answer that is no longer gets a Content-Length.
const heldBytes = 4 << 10

var errLargeHeaders = errors.New("the answer's headers are too large")

// response is a handler's http.ResponseWriter. As with any, one goroutine at a time may write and flush.
type response struct {
	stream   *stream
	headOnly bool
	header   http.Header
	status   int
	// block has the encoded headers from WriteHeader until they are sent, and held the body's bytes up to then.
	block, held *[]byte
	// The headers to add, since the handler has neither set nor suppressed them.
	addDate, addType, addLength bool
	trailerNames                []string
	// stated is the handler's Content-Length, or negative.
	stated, written int64
	unflushed       int
}

func (w *response) Header() http.Header {
	if w.header == nil {
		w.header = http.Header{}
	}
	return w.header
}

func (w *response) WriteHeader(code int) {
	switch {
	case w.status != 0:
		return
	case code < 100 || code > 999:
		panic(fmt.Sprintf("%d is not a status code", code))
	case code < http.StatusOK:
		w.inform(code)
		return
	}
	w.status, w.stated = code, -1
	w.addDate, w.addType, w.addLength = true, w.allowsBody(), w.allowsBody()
	w.block, w.held = beginnings.get(), beginnings.get()
	*w.block = appendStatus(*w.block, code)
	encoded := false
	for name, values := range w.header {
		switch name {
		case "Date":
			w.addDate = false
		case "Content-Type":
			w.addType = false
		case "Content-Encoding":
			encoded = len(values) > 0 && values[0] != ""
		case "Content-Length":
			if w.addLength = false; len(values) > 0 {
				w.stated, values = lengthOf(values[0]), values[:1]
			}
			if w.stated < 0 {
				continue
			}
		case "Trailer":
			w.trailerNames = trailerNames(w.header)
		case "Connection":
			if c := w.stream.conn; httpguts.HeaderValuesContainsToken(values, "close") {
				c.locked(c.leave)
			}
		}
		*w.block = appendFields(*w.block, name, values)
	}
	w.addType = w.addType && !encoded
}

func (w *response) allowsBody() bool {
	return w.status != http.StatusNoContent && w.status != http.StatusNotModified
}

// inform sends an interim answer. HTTP/2 has no way to switch protocols.
func (w *response) inform(code int) {
	if code == http.StatusSwitchingProtocols {
		return
	}
	block := appendStatus(nil, code)
	for name, values := range w.header {
		if name != "Content-Length" {
			block = appendFields(block, name, values)
		}
	}
	s := w.stream
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	s.owesContinue = s.owesContinue && code != http.StatusContinue
	if s.sendBlock(block, 0) == nil {
		s.conn.flush()
	}
}

func (w *response) Write(data []byte) (int, error) { return w.WritePieces(data) }

// WritePieces is one Write of all the pieces, which need not be joined first.
func (w *response) WritePieces(pieces ...[]byte) (int, error) {
	if w.WriteHeader(http.StatusOK); !w.allowsBody() {
		return 0, http.ErrBodyNotAllowed
	}
	size := totalLength(pieces)
	if w.written += int64(size); w.stated >= 0 && w.written > w.stated {
		return 0, http.ErrContentLength
	}
	if w.held != nil && len(*w.held)+size <= heldBytes {
		for _, piece := range pieces {
			*w.held = append(*w.held, piece...)
		}
		return size, nil
	}
	s := w.stream
	w.completeHeaders(pieces, false)
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	if w.begin(false); w.headOnly {
		return size, nil
	}
	n, err := s.sendData(pieces...)
	if w.unflushed += n; w.unflushed > heldBytes {
		w.unflushed = 0
		s.conn.flush()
	}
	return n, err
}

// completeHeaders adds those that depend on the body, which is held and then next. whole says that no more follows.
func (w *response) completeHeaders(next [][]byte, whole bool) {
	if w.block == nil {
		return
	}
	var text [len(http.TimeFormat)]byte
	block, held := *w.block, *w.held
	if w.addType && len(held)+totalLength(next) > 0 {
		const sniffed = 512
		start := slices.Clone(held)
		for _, piece := range next {
			start = append(start, piece[:min(len(piece), max(sniffed-len(start), 0))]...)
		}
		block = appendField(block, "content-type", http.DetectContentType(start))
	}
	if w.addLength && whole && (len(held) > 0 || !w.headOnly) {
		block = appendField(block, "content-length", strconv.AppendInt(text[:0], int64(len(held)), 10))
	}
	if w.addDate {
		block = appendField(block, "date", time.Now().UTC().AppendFormat(text[:0], http.TimeFormat))
	}
	*w.block = block
}

// begin sends the headers and the held bytes, unless it has already. It needs the mutex. last says that nothing follows.
// If it fails, the stream is closed.
func (w *response) begin(last bool) {
	if w.block == nil {
		return
	}
	s, block, held := w.stream, w.block, w.held
	w.block, w.held = nil, nil
	defer beginnings.put(block)
	defer beginnings.put(held)
	var flags http2.Flags
	if w.headOnly || last && len(*held) == 0 {
		flags = http2.FlagHeadersEndStream
	}
	if s.sendBlock(*block, flags) != nil {
		return
	}
	s.answered, s.conn.futile = true, max(s.conn.futile-futilePerAnswer, 0)
	if flags != 0 {
		s.ended()
	} else {
		_, _ = s.sendData(*held)
	}
}

// FlushError returns once all that has been written is on its way.
func (w *response) FlushError() error {
	s := w.stream
	w.WriteHeader(http.StatusOK)
	w.completeHeaders(nil, false)
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	open := s.err == nil
	if w.begin(false); w.headOnly && open {
		return nil
	}
	if w.unflushed = 0; s.conn.unsent > 0 {
		s.conn.flush()
	}
	return s.err
}

func (w *response) Flush() { _ = w.FlushError() }

// QuickWriter is what this package's ResponseWriter can do for one who serves many streams, and must wait for none.
type QuickWriter interface {
	// Offer is a Write of all of data, if the answer has been flushed before and there is room now. Otherwise it does nothing.
	Offer(data []byte) (written bool)
	// Push has what was offered sent. Any goroutine may call it, at any time.
	Push()
}

func (w *response) Offer(data []byte) bool {
	s, c := w.stream, w.stream.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	size := int64(len(data))
	if s.err != nil || !s.answered || !w.allowsBody() || w.stated >= 0 ||
		size > min(c.window, s.window(), turnBytes) || c.unsent >= roomBytes || c.next() != nil {
		return false
	}
	s.spend(data)
	if c.unsent >= turnBytes {
		c.flush()
	}
	return true
}

func (w *response) Push() {
	c := w.stream.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.unsent > 0 {
		c.flush()
	}
}

// finish ends the answer of a handler that has returned.
func (w *response) finish() {
	s := w.stream
	w.WriteHeader(http.StatusOK)
	w.completeHeaders(nil, true)
	trailers := w.trailers()
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	switch w.begin(trailers == nil); {
	case s.err != nil:
	case trailers == nil:
		s.sendEnd()
		s.ended()
	case s.sendBlock(trailers, http2.FlagHeadersEndStream) == nil:
		s.ended()
	}
}

// trailers encodes those that were announced, and those marked with http.TrailerPrefix.
func (w *response) trailers() (block []byte) {
	for name, values := range w.header {
		name, marked := strings.CutPrefix(name, http.TrailerPrefix)
		if marked && httpguts.ValidTrailerHeader(name) || slices.Contains(w.trailerNames, name) {
			block = appendFields(block, name, values)
		}
	}
	return block
}

// SetReadDeadline may be called by any goroutine. Once a deadline has passed, the body stays cut off.
func (w *response) SetReadDeadline(deadline time.Time) error {
	s := w.stream
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	if hasPassed(deadline) {
		s.endBody(os.ErrDeadlineExceeded)
	} else {
		s.conn.set(&s.readBy, deadline)
	}
	return nil
}

// SetWriteDeadline may be called by any goroutine. When the deadline passes, the stream is reset.
func (w *response) SetWriteDeadline(deadline time.Time) error {
	s := w.stream
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	if hasPassed(deadline) {
		s.reset(http2.ErrCodeInternal, os.ErrDeadlineExceeded)
	} else {
		s.conn.set(&s.writeBy, deadline)
	}
	return nil
}

func hasPassed(deadline time.Time) bool { return !deadline.IsZero() && time.Until(deadline) <= 0 }

// EnableFullDuplex has nothing to do.
func (w *response) EnableFullDuplex() error { return nil }
