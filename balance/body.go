package balance

import (
	"errors"
	"io"
	"net"
	"net/http"
	"sync/atomic"
)

// maxHeldAnswer is how much of an answer is read before the caller gets any, so that a server that is lost
// half-way fails no read. The rest of a larger one streams.
const maxHeldAnswer = 64 << 20

// countedBody lowers an endpoint's load when it is closed.
type countedBody struct {
	io.ReadCloser
	load   *atomic.Int64
	closed atomic.Bool
}

func (b *countedBody) Close() error {
	if !b.closed.Swap(true) {
		b.load.Add(-1)
	}
	return b.ReadCloser.Close()
}

// heldBody is an answer in memory.
type heldBody struct{ net.Buffers }

func (*heldBody) Close() error { return nil }

// hold reads an answer's body into memory, in pieces so that nothing is copied to grow. After an error the body is closed.
func hold(response *http.Response) error {
	const firstPiece, largestPiece = 2 << 10, 1 << 20
	source, held := response.Body, &heldBody{}
	size := int64(firstPiece)
	if response.ContentLength >= 0 {
		size = min(response.ContentLength+1, largestPiece) // With room to see the end.
	}
	for total := int64(0); total < maxHeldAnswer; total, size = total+size, min(2*size, largestPiece) {
		piece := make([]byte, size)
		for filled := 0; filled < len(piece); {
			n, err := source.Read(piece[filled:])
			if filled += n; err == nil {
				continue
			}
			_ = source.Close()
			if !errors.Is(err, io.EOF) {
				return err
			}
			held.Buffers, response.Body = append(held.Buffers, piece[:filled]), held
			return nil
		}
		held.Buffers = append(held.Buffers, piece)
	}
	response.Body = readCloser{io.MultiReader(held, source), source}
	return nil
}
