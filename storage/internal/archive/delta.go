package archive

import (
	"bytes"
	"encoding/binary"
	"math/bits"

	"github.com/keelson-io/keelson/storage/internal/record"
)

// A delta is the length of its result and then, until that is reached, steps: bytes to take as they are, and the
// length and place of a part of the base to copy. The place counts from the end of the copy before.

const (
	// The base is looked at every stride bytes, and a copy is at least window long.
	stride, window = 8, 16
	// maxContent is far above any object. It keeps a damaged length from claiming memory.
	maxContent = 256 << 20
)

// differ makes deltas. It is reused for its table.
type differ struct{ table []int32 }

func slot(data []byte, shift int) uint64 {
	const prime = 0x9e3779b97f4a7c15
	return (binary.LittleEndian.Uint64(data)*prime ^ binary.LittleEndian.Uint64(data[8:])) * prime >> shift
}

// appendDelta adds to a record how to make target from base.
func (f *differ) appendDelta(to, base, target []byte) []byte {
	to = record.AppendInts(to, int64(len(target)))
	done, copied := 0, 0
	step := func(at, from, length int) {
		to = record.AppendInts(record.AppendBytes(to, target[done:at]), int64(length), int64(from-copied))
		done, copied = at+length, from+length
	}
	if same := commonPrefix(base, target); same >= window {
		step(0, 0, same)
	}
	if len(base) >= window && done+window <= len(target) {
		shift := f.index(base)
		for at := done; at+window <= len(target); at++ {
			// Most changes leave what follows them in its place.
			from := copied + at - done
			if from+window > len(base) || !bytes.Equal(base[from:from+window], target[at:at+window]) {
				from = int(f.table[slot(target[at:], shift)])
			}
			length := commonPrefix(base[from:], target[at:])
			if length < window {
				continue
			}
			for ; at > done && from > 0 && target[at-1] == base[from-1]; length++ {
				at, from = at-1, from-1
			}
			step(at, from, length)
			at = done - 1
		}
	}
	if done < len(target) {
		step(len(target), copied, 0)
	}
	return to
}

func (f *differ) index(base []byte) (shift int) {
	size := bits.Len(uint(len(base)/stride)) + 1
	f.table = append(f.table[:0], make([]int32, 1<<size)...)
	for at := 0; at+window <= len(base); at += stride {
		f.table[slot(base[at:], 64-size)] = int32(at)
	}
	return 64 - size
}

func commonPrefix(a, b []byte) (n int) {
	most := min(len(a), len(b))
	for ; n+8 <= most; n += 8 {
		if diff := binary.LittleEndian.Uint64(a[n:]) ^ binary.LittleEndian.Uint64(b[n:]); diff != 0 {
			return n + bits.TrailingZeros64(diff)/8
		}
	}
	for n < most && a[n] == b[n] {
		n++
	}
	return n
}

// applyDelta reads what appendDelta added. The result shares no memory with either.
func applyDelta(d *record.Decoder, base []byte) (target []byte, ok bool) {
	size := d.Int()
	if size <= 0 || size > maxContent {
		return nil, size == 0
	}
	target = make([]byte, 0, min(size, 2<<20))
	for copied := int64(0); int64(len(target)) < size; {
		literal, length := d.Bytes(), d.Int()
		from := copied + d.Int()
		if length < 0 || from < 0 || from > int64(len(base)) || length > int64(len(base))-from || len(literal) == 0 && length == 0 {
			return nil, false
		}
		copied = from + length
		target = append(append(target, literal...), base[from:copied]...)
	}
	return target, int64(len(target)) == size
}
