package httpapi

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"sync"

	"github.com/klauspost/compress/flate"
)

// wantsGzip is false on loopback, where compressing costs more than it saves.
func wantsGzip(r *http.Request) bool {
	if peer, err := netip.ParseAddrPort(r.RemoteAddr); err != nil || peer.Addr().IsLoopback() {
		return false
	}
	for coding := range strings.SplitSeq(strings.Join(r.Header["Accept-Encoding"], ","), ",") {
		name, parameter, _ := strings.Cut(coding, ";")
		if strings.EqualFold(strings.TrimSpace(name), "gzip") {
			quality, err := strconv.ParseFloat(strings.TrimPrefix(strings.TrimSpace(parameter), "q="), 64)
			return err != nil || quality > 0
		}
	}
	return false
}

var deflaters = sync.Pool{New: func() any {
	w, _ := flate.NewWriter(nil, flate.BestSpeed) // The level is a valid one.
	return w
}}

// zipper makes a gzip stream of parts that are each compressed on their own. A compressor is several times the size
// of a part, and so is not held while the client reads.
type zipper struct {
	begun     bool
	sum, size uint32
}

func (z *zipper) append(dst, part []byte, last bool) []byte {
	if !z.begun {
		const header = "\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff" // deflated, with no name and no time
		dst, z.begun = append(dst, header...), true
	}
	z.sum, z.size = crc32.Update(z.sum, crc32.IEEETable, part), z.size+uint32(len(part))
	packed, w := bytes.NewBuffer(dst), deflaters.Get().(*flate.Writer)
	defer deflaters.Put(w)
	w.Reset(packed)
	_, _ = w.Write(part) // Writing to a buffer cannot fail.
	if !last {
		_ = w.Flush()
		return packed.Bytes()
	}
	_ = w.Close()
	return binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(packed.Bytes(), z.sum), z.size)
}
