package openapi

import (
	"bytes"
	"compress/flate"
	"encoding/binary"
	"hash/crc32"
	"io"
	"sync"
)

// chunk is a stretch of a document, compressed on its own. Chunks join into one gzip stream as they are, so a
// document can be put together from those that are kept.
type chunk struct {
	// deflated ends at a byte boundary, and without a final block.
	deflated []byte
	size     int
	sum      uint32
}

var deflaters = sync.Pool{New: func() any {
	w, _ := flate.NewWriter(nil, flate.DefaultCompression) // The level is a valid one.
	return w
}}

func newChunk(data []byte) chunk {
	var packed bytes.Buffer
	w := deflaters.Get().(*flate.Writer)
	defer deflaters.Put(w)
	w.Reset(&packed)
	_, _ = w.Write(data) // Writing to a buffer cannot fail.
	_ = w.Flush()
	return chunk{bytes.Clone(packed.Bytes()), len(data), crc32.ChecksumIEEE(data)}
}

const (
	gzipHeader = "\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff"
	finalBlock = "\x03\x00"
)

// gzipped returns the parts of a gzip stream that holds the chunks in order.
func gzipped(chunks []chunk) [][]byte {
	parts := [][]byte{[]byte(gzipHeader)}
	var sum, size uint32
	zeros := make([]byte, 32<<10)
	for _, c := range chunks {
		// A checksum is linear. What the earlier chunks add to this one's is what they would add to that of zeros.
		alone := uint32(0)
		for left := c.size; left > 0; left -= len(zeros) {
			run := zeros[:min(left, len(zeros))]
			sum, alone = crc32.Update(sum, crc32.IEEETable, run), crc32.Update(alone, crc32.IEEETable, run)
		}
		sum, size, parts = sum^alone^c.sum, size+uint32(c.size), append(parts, c.deflated)
	}
	return append(parts, binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32([]byte(finalBlock), sum), size))
}

// plain returns the text of the chunks.
func plain(chunks []chunk) io.Reader {
	var parts []io.Reader
	for _, c := range chunks {
		parts = append(parts, bytes.NewReader(c.deflated))
	}
	return flate.NewReader(io.MultiReader(append(parts, bytes.NewReader([]byte(finalBlock)))...))
}
