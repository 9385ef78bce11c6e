package httpapi

// body sends an answer in one or more parts. The size of the first decides whether it is compressed.
type body struct {
	x     *exchange
	code  int
	begun bool
	zip   *zipper
}

func (b *body) begin() {
	if !b.begun {
		b.begun = true
		b.x.begin(b.code, b.x.renderer.ContentType())
	}
}

func (b *body) write(data []byte, last bool) error {
	if !b.begun && len(data) >= gzipBytes && wantsGzip(b.x.r) {
		b.x.w.Header().Set("Content-Encoding", "gzip")
		b.x.w.Header().Add("Vary", "Accept-Encoding")
		b.zip = new(zipper)
	}
	if b.begin(); b.zip != nil {
		b.x.ticket.Sending(gzipFactor * len(data))
		packed := buffers.Get().(*[]byte)
		defer recycle(packed)
		*packed = b.zip.append(*packed, data, last)
		data = *packed
	} else if !b.x.tolled {
		b.x.ticket.Sending(len(data))
	}
	_, err := b.x.w.Write(data)
	return err
}

// pieceWriter is what the HTTP/2 server's ResponseWriter has besides.
type pieceWriter interface {
	WritePieces(pieces ...[]byte) (int, error)
}

// leastPiece is the size under which bytes are cheaper to copy than to point to.
const leastPiece = 256

// listBody sends a list. Where it can, it hands the connection the bytes of each object where they lie, between those of
// the buffer. A slow client then holds little but pointers.
type listBody struct {
	body
	// to is nil if the pieces have to be joined.
	to     pieceWriter
	pieces [][]byte
	// The pieces have the buffer up to taken, and so many shared bytes.
	taken, shared int
}

func newListBody(x *exchange, code int) *listBody {
	l := &listBody{body: body{x: x, code: code}}
	if to, ok := x.w.(pieceWriter); ok && !wantsGzip(x.r) {
		l.to = to
	}
	return l
}

// spill is a render.Spill.
func (l *listBody) spill(buffer, shared []byte) ([]byte, error) {
	if l.to == nil || len(shared) < leastPiece {
		buffer = append(buffer, shared...)
	} else {
		l.pieces = append(l.pieces, buffer[l.taken:], shared)
		l.taken, l.shared = len(buffer), l.shared+len(shared)
	}
	if len(buffer)+l.shared < spillBytes {
		return buffer, l.x.ticket.Share(l.x.r.Context())
	}
	return buffer[:0], l.x.aside(func() error { return l.send(buffer, false) })
}

func (l *listBody) send(buffer []byte, last bool) error {
	if len(l.pieces) == 0 {
		return l.write(buffer, last)
	}
	l.begin()
	l.x.ticket.Sending(len(buffer) + l.shared)
	l.pieces = append(l.pieces, buffer[l.taken:])
	_, err := l.to.WritePieces(l.pieces...)
	l.pieces, l.taken, l.shared = l.pieces[:0], 0, 0
	return err
}
