package h2

import (
	"encoding/binary"
	"runtime"
	"slices"
	"time"

	"golang.org/x/net/http2"
)

const (
	frameHeaderBytes = 9
	// recordBytes is the most that TLS encrypts at once.
	recordBytes = 16 << 10
	// turnBytes is how much a stream sends before the next in line.
	turnBytes = 64 << 10
)

// output is the way of frames to the client. They are appended to plain, which is encrypted into the socket's records
// whenever it makes a full one, and when the sender takes those. Frames leave in the order in which they were queued.
type output struct {
	plain *[]byte
	// If the last frame in plain has data, tail is its stream and tailAt its offset. It can still grow, or end the stream.
	tail   uint32
	tailAt int
	// unsent counts the bytes queued since the sender last took them.
	unsent int
	// due asks the sender for another round, and sending is set while there is a sender.
	due, sending bool
	// tableOff is set once the client has been told that answers use no header table.
	tableOff bool

	// window is the connection's, and firstWindow what each stream starts with.
	window, firstWindow int64
	// line has the streams that wait to send, in the order of their arrival.
	line []*stream
}

func (s *stream) window() int64 { return s.conn.firstWindow + s.granted }

func (s *stream) canSend() bool {
	return s.conn.unsent < roomBytes && (!s.needsWindow || s.conn.window > 0 && s.window() > 0)
}

// next returns the first stream in line that can send. One that lacks its own window holds up no other.
func (c *conn) next() *stream {
	if i := slices.IndexFunc(c.line, (*stream).canSend); i >= 0 {
		return c.line[i]
	}
	return nil
}

// callNext must follow whatever may change next. It wakes one stream, which calls the next in its turn.
func (c *conn) callNext() {
	if s := c.next(); s != nil {
		s.changed.Broadcast()
	} else if len(c.line) > 0 && c.unsent > 0 {
		c.flush() // Neither room nor window comes back for bytes that stay here.
	}
}

// awaitTurn returns when the stream may send, or is closed. In both cases callNext must follow.
func (s *stream) awaitTurn(needsWindow bool) error {
	c := s.conn
	if s.needsWindow = needsWindow; s.err != nil || s.canSend() && c.next() == nil {
		return s.err
	}
	c.line = append(c.line, s)
	for c.callNext(); s.err == nil && c.next() != s; {
		s.changed.Wait()
	}
	at := slices.Index(c.line, s)
	c.line = slices.Delete(c.line, at, at+1)
	return s.err
}

// sendBlock sends headers or trailers.
func (s *stream) sendBlock(block []byte, flags http2.Flags) error {
	if len(block) > maxAnswerHeaderBytes {
		s.reset(http2.ErrCodeInternal, errLargeHeaders)
	}
	err := s.awaitTurn(false)
	if err == nil {
		s.conn.appendBlock(s.id, block, flags)
	}
	s.conn.callNext()
	return err
}

// sendData queues the pieces as flow control allows. They leave with the next flush.
func (s *stream) sendData(pieces ...[]byte) (sent int, err error) {
	c, size := s.conn, totalLength(pieces)
	var piece []byte
	for sent < size && err == nil {
		if err = s.awaitTurn(true); err == nil {
			turn := min(int64(size-sent), turnBytes, c.window, s.window())
			for end := sent + int(turn); sent < end; {
				if len(piece) == 0 {
					piece, pieces = pieces[0], pieces[1:]
				}
				n := min(len(piece), end-sent)
				s.spend(piece[:n])
				piece, sent = piece[n:], sent+n
			}
		}
		c.callNext()
	}
	return sent, s.err
}

func totalLength(pieces [][]byte) (n int) {
	for _, piece := range pieces {
		n += len(piece)
	}
	return n
}

// spend queues data that the windows have room for.
func (s *stream) spend(data []byte) {
	s.conn.window -= int64(len(data))
	s.granted -= int64(len(data))
	s.conn.appendData(s.id, data)
}

// sendEnd ends an answer that has no trailers.
func (s *stream) sendEnd() {
	if c := s.conn; c.tail == s.id {
		const flagsAt = 4
		(*c.plain)[c.tailAt+flagsAt] |= byte(http2.FlagDataEndStream)
		c.tail = 0
	} else {
		c.appendFrame(http2.FrameData, http2.FlagDataEndStream, s.id, nil)
	}
}

// queue sends a frame that waits for nothing.
func (c *conn) queue(kind http2.FrameType, flags http2.Flags, id uint32, payload []byte) {
	c.appendFrame(kind, flags, id, payload)
	c.flush()
}

func (c *conn) queueWords(kind http2.FrameType, id uint32, words ...uint32) {
	payload := make([]byte, 0, 8)
	for _, word := range words {
		payload = binary.BigEndian.AppendUint32(payload, word)
	}
	c.queue(kind, 0, id, payload)
}

func (c *conn) queueBlock(id uint32, block []byte, flags http2.Flags) {
	c.appendBlock(id, block, flags)
	c.flush()
}

func (c *conn) appendBlock(id uint32, block []byte, flags http2.Flags) {
	if !c.tableOff {
		c.tableOff, block = true, append([]byte{tableSizeZero}, block...)
	}
	kind := http2.FrameHeaders
	for ; len(block) > maxFrameBytes; block = block[maxFrameBytes:] {
		c.appendFrame(kind, flags, id, block[:maxFrameBytes])
		kind, flags = http2.FrameContinuation, 0
	}
	c.appendFrame(kind, flags|http2.FlagHeadersEndHeaders, id, block)
}

// appendData cuts frames so that each record is full, and joins small writes into one frame.
func (c *conn) appendData(id uint32, data []byte) {
	for len(data) > 0 {
		if c.tail != id || len(*c.plain) == recordBytes {
			c.appendFrame(http2.FrameData, 0, id, nil)
			c.tail, c.tailAt = id, len(*c.plain)-frameHeaderBytes
		}
		n := min(len(data), recordBytes-len(*c.plain))
		*c.plain, data, c.unsent = append(*c.plain, data[:n]...), data[n:], c.unsent+n
		frame := (*c.plain)[c.tailAt:]
		length := len(frame) - frameHeaderBytes
		frame[1], frame[2] = byte(length>>8), byte(length)
	}
}

// appendFrame leaves room in the record for at least a byte of data after an empty frame.
func (c *conn) appendFrame(kind http2.FrameType, flags http2.Flags, id uint32, payload []byte) {
	if c.plain == nil {
		c.plain = plaintexts.get()
	} else if len(*c.plain)+frameHeaderBytes+len(payload) >= recordBytes {
		c.encrypt()
	}
	frame := append(*c.plain, 0, byte(len(payload)>>8), byte(len(payload)), byte(kind), byte(flags))
	*c.plain = append(binary.BigEndian.AppendUint32(frame, id), payload...)
	c.tail, c.unsent = 0, c.unsent+frameHeaderBytes+len(payload)
}

// encrypt empties plain into the socket's records.
func (c *conn) encrypt() {
	if !c.shut {
		if _, err := c.secure.Write(*c.plain); err != nil {
			// Dropping the connection is left to its reader, since the caller is in the middle of a frame.
			c.shut = true
			_ = c.socket.Close()
		}
	}
	*c.plain, c.tail = (*c.plain)[:0], 0
}

// flush has all that is queued sent, and does not wait for that.
func (c *conn) flush() {
	if c.due = true; !c.sending && !c.shut {
		c.sending = true
		c.server.workers.start(c)
	}
}

// run is the sender. There is no timer: a batch is what has gathered by the time it is taken.
func (c *conn) run() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.due && !c.shut {
		if len(c.streams) > 0 && c.unsent < turnBytes {
			// Handlers that are ready to run get their frames into this batch. One change wakes many watches.
			c.mu.Unlock()
			runtime.Gosched()
			c.mu.Lock()
		}
		if records := c.takeBatch(); records != nil {
			c.transmit(records)
		}
	}
	if c.sending = false; c.shut {
		c.linger()
	}
	if len(c.streams) == 0 {
		c.setBusy(false)
	}
}

func (c *conn) takeBatch() (records *[]byte) {
	if c.plain != nil {
		c.encrypt()
		plaintexts.put(c.plain)
	}
	if c.leaving && len(c.streams) == 0 && !c.shut {
		c.bidFarewell()
	}
	c.plain, c.unsent, c.due = nil, 0, false
	c.callNext()
	return c.socket.take()
}

// bidFarewell ends TLS, once the client has had time to do so itself. Node throws away what its program has not read
// yet, if the server is first.
func (c *conn) bidFarewell() {
	if c.farewellAt.IsZero() {
		c.set(&c.farewellAt, time.Now().Add(lingerTimeout))
	} else if hasPassed(c.farewellAt) {
		c.shut = true
		_ = c.secure.CloseWrite() // If this fails, the client learns of the end a moment later.
	}
}

// transmit gives up the mutex while it writes.
func (c *conn) transmit(records *[]byte) {
	c.set(&c.sentBy, after(time.Now(), c.server.http.WriteTimeout))
	c.mu.Unlock()
	_, err := c.socket.Conn.Write(*records)
	batches.put(records)
	c.mu.Lock()
	if c.sentBy = (time.Time{}); err != nil {
		c.drop()
	}
}
