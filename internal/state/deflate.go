package state

import (
	"bytes"
	"compress/flate"
	"encoding/binary"
	"io"
	"sync"
)

// deflatedJSON names an envelope like plainJSON's, in which the JSON is replaced by its length as a varint and its
// DEFLATE stream. The view keeps such an object as it is, and unpacks it for each reader.
const deflatedJSON = 3

const (
	// leastDeflated is the size of JSON below which the memory saved is not worth the time.
	leastDeflated = 8 << 10
	// mostInflated is far above any object that is let in. It keeps a damaged length from claiming memory.
	mostInflated = 64 << 20
)

var (
	deflaters = sync.Pool{New: func() any {
		w, _ := flate.NewWriter(nil, flate.DefaultCompression) // The level is a valid one.
		return w
	}}
	inflaters = sync.Pool{New: func() any { return flate.NewReader(nil) }}
)

// appendDeflated returns a new slice with no spare room, since the view keeps it.
func appendDeflated(head, data []byte) []byte {
	packed := bytes.NewBuffer(binary.AppendUvarint(head, uint64(len(data))))
	w := deflaters.Get().(*flate.Writer)
	defer deflaters.Put(w)
	w.Reset(packed)
	_, _ = w.Write(data) // Writing to a buffer cannot fail.
	_ = w.Close()
	return bytes.Clone(packed.Bytes())
}

// unpackedSize returns about the size that an intact body would have without compression.
func unpackedSize(body []byte) int {
	if body[0] != deflatedJSON {
		return len(body)
	}
	_, packed, _ := cutSized(body[1:])
	size, _ := binary.Uvarint(packed)
	return int(size)
}

// inflate returns nil for damaged input.
func inflate(packed []byte) []byte {
	size, n := binary.Uvarint(packed)
	if n <= 0 || size > mostInflated {
		return nil
	}
	r := inflaters.Get().(io.Reader)
	defer inflaters.Put(r)
	_ = r.(flate.Resetter).Reset(bytes.NewReader(packed[n:]), nil) // It reads nothing yet.
	data := make([]byte, size)
	if _, err := io.ReadFull(r, data); err != nil {
		return nil
	}
	return data
}
