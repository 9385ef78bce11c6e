package transcode

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"strconv"
)

// maxDepth bounds how often the same bytes are moved to make room for the size of a message around them.
const maxDepth = 64

// Append appends the message for an object's JSON, with the revision as its resourceVersion. If it declines the
// JSON, it returns dst as it was.
func (p *Plan) Append(dst, object []byte, revision int64) (_ []byte, ok bool) {
	r := run{in: object, out: dst, revision: revision}
	if bytes.HasPrefix(object, []byte(`{"metadata":{`)) && r.members(p.root) && (p.partial || r.take('}') && r.at == len(object)) {
		return r.out, true
	}
	return r.out[:len(dst)], false
}

// run is the transcoding of one object. Its methods report whether it can go on.
type run struct {
	in       []byte
	at       int
	out      []byte
	depth    int
	revision int64
}

// peek returns the next byte, or 0 at the end.
func (r *run) peek() byte {
	if r.at < len(r.in) {
		return r.in[r.at]
	}
	return 0
}

func (r *run) take(c byte) bool {
	if r.peek() != c {
		return false
	}
	r.at++
	return true
}

func (r *run) takeWord(word string) bool {
	if rest := r.in[r.at:]; len(rest) < len(word) || string(rest[:len(word)]) != word {
		return false
	}
	r.at += len(word)
	return true
}

// open starts a field whose size is not known yet, and returns the place of its content for close.
func (r *run) open(tag uint64) int {
	r.varint(tag)
	r.out = append(r.out, 0)
	return len(r.out)
}

func (r *run) close(start int) {
	if size := len(r.out) - start; size < 0x80 {
		r.out[start-1] = byte(size)
	} else {
		r.widen(start, size)
	}
}

func (r *run) widen(start, size int) {
	var header [binary.MaxVarintLen64]byte
	n := binary.PutUvarint(header[:], uint64(size))
	r.out = append(r.out, header[1:n]...)
	copy(r.out[start+n-1:], r.out[start:start+size])
	copy(r.out[start-1:], header[:n])
}

func (r *run) varint(n uint64) {
	for ; n >= 0x80; n >>= 7 {
		r.out = append(r.out, byte(n)|0x80)
	}
	r.out = append(r.out, byte(n))
}

func (r *run) object(m *message) bool {
	start := r.at
	if r.depth++; r.depth > maxDepth || r.peek() != '{' || !r.members(m) {
		return false
	}
	if r.depth--; r.at == start {
		r.at++
	}
	return r.take('}')
}

// members writes a whole message from the members that follow the brace or comma at hand. It stops before the first that
// the message does not have, which for an inline struct may be its parent's.
func (r *run) members(m *message) bool {
	l := layout{message: m, start: len(r.out)}
	for next := 0; ; {
		n := m.find(r.in[r.at:], next)
		if n == nil {
			break
		}
		f := n.field
		if next = f.next; f.form != inline {
			if r.at += len(`,"`) + len(n.text); r.peek() == 'n' && r.takeWord("null") {
				continue
			}
		}
		mark := l.before(r, f)
		if !r.value(&f.value) {
			return false
		}
		l.after(r, f, mark)
	}
	if f := m.version; f != nil {
		mark := l.before(r, f)
		start := r.open(f.tag)
		r.out = strconv.AppendInt(r.out, r.revision, 10)
		r.close(start)
		l.after(r, f, mark)
	}
	r.out = append(r.out, m.zeros[m.zeroAt[l.reached]:]...)
	return true
}

// find returns the name of the member after the separator that in starts with. It looks only from one place on, so a
// member that is out of order or repeated is not found.
func (m *message) find(in []byte, from int) *name {
	if len(in) < 2 || in[1] != '"' {
		return nil
	}
	in = in[2:]
	var word uint64
	if len(in) >= 8 {
		word = binary.LittleEndian.Uint64(in)
	} else {
		var padded [8]byte
		copy(padded[:], in)
		word = binary.LittleEndian.Uint64(padded[:])
	}
	for i := from; i < len(m.names); i++ {
		n := &m.names[i]
		if word&n.mask == n.word && (len(n.text) <= 8 || len(in) >= len(n.text) && string(in[:len(n.text)]) == n.text) {
			return n
		}
	}
	return nil
}

// layout keeps a message's fields in the order of their numbers, which is mostly that of the JSON. At any time the
// output is complete for all ranks under reached, with zero values for the fields that have not come.
type layout struct {
	*message
	start, reached int
	written        uint64
	// ends has where each written field ends, from start.
	ends [maxFields]int32
}

// before comes before a field is appended, and returns where it begins.
func (l *layout) before(r *run, f *field) int {
	if f.rank > l.reached {
		r.out = append(r.out, l.zeros[l.zeroAt[l.reached]:l.zeroAt[f.rank]]...)
	}
	return len(r.out)
}

// after puts the field that begins at mark in its place.
func (l *layout) after(r *run, f *field, mark int) {
	if f.rank < l.reached {
		l.moveBack(r, f.rank, mark)
		return
	}
	l.reached = f.rank + 1
	l.written |= 1 << f.rank
	l.ends[f.rank] = int32(len(r.out) - l.start)
}

// moveBack puts a field in place of its zero value.
func (l *layout) moveBack(r *run, rank, mark int) {
	if rank < 0 {
		r.out = r.out[:mark]
		return
	}
	place := l.zeroAt[rank]
	if following := bits.Len64(l.written & (1<<rank - 1)); following > 0 {
		place += l.ends[following-1] - l.zeroAt[following]
	}
	size, zero, at := int32(len(r.out)-mark), l.zeroAt[rank+1]-l.zeroAt[rank], l.start+int(place)
	r.out = append(r.out, r.out[at+int(zero):mark]...)
	r.out = r.out[:at+copy(r.out[at:], r.out[mark:])]
	for later := l.written >> rank << rank; later != 0; later &= later - 1 {
		l.ends[bits.TrailingZeros64(later)] += size - zero
	}
	l.written |= 1 << rank
	l.ends[rank] = place + size
}
