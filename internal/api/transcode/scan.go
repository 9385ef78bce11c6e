package transcode

import (
	"cmp"
	"encoding/binary"
	"math/bits"

	"github.com/go-json-experiment/json/jsontext"
)

// Text is scanned eight bytes at a time. A mark is the highest bit of a byte within such a word.
const (
	ones  = 0x0101010101010101
	marks = 0x80 * ones
)

// equal marks the bytes of a word that are c.
func equal(word uint64, c byte) uint64 {
	x := word ^ uint64(c)*ones
	return ^(x&^marks + ^uint64(marks) | x) & marks
}

// plainLength returns how many bytes of in come before a quote, a backslash, or a character outside ASCII.
func plainLength(in []byte) (n int) {
	for ; n+8 <= len(in); n += 8 {
		word := binary.LittleEndian.Uint64(in[n:])
		// A borrow may mark too much, but only after the first true mark.
		if found := (word | (word ^ '"'*ones - ones) | (word ^ '\\'*ones - ones)) & marks; found != 0 {
			return n + bits.TrailingZeros64(found)/8
		}
	}
	for n < len(in) && in[n] != '"' && in[n] != '\\' && in[n] < 0x80 {
		n++
	}
	return n
}

// After a backslash, each byte of escapes stands for the one in its place in unescaped.
const escapes, unescaped = `n"\trbf/`, "\n\"\\\t\r\b\f/"

func (r *run) text(tag uint64) bool {
	if !r.take('"') {
		return false
	}
	in := r.in[r.at:]
	n := plainLength(in)
	if n == len(in) || in[n] != '"' {
		return r.escapedText(tag, in, n)
	}
	r.varint(tag)
	r.varint(uint64(n))
	r.out = append(r.out, in[:n]...)
	r.at += n + 1
	return true
}

// escapedText is text for the content in, of which n bytes are plain.
func (r *run) escapedText(tag uint64, in []byte, n int) bool {
	start := r.open(tag)
	for ; n+1 < len(in) && in[n] == '\\'; n = plainLength(in) {
		i := 0
		for i < len(escapes) && escapes[i] != in[n+1] {
			i++
		}
		if i == len(escapes) {
			break
		}
		r.out = append(append(r.out, in[:n]...), unescaped[i])
		in = in[n+2:]
	}
	var err error
	if n < len(in) && in[n] == '"' {
		r.out = append(r.out, in[:n]...)
		r.at = len(r.in) - len(in) + n + 1
	} else {
		r.at--
		r.out, err = jsontext.AppendUnquote(r.out[:start], r.skip())
	}
	r.close(start)
	return err == nil
}

// skip passes over the value at hand and returns it. It is empty if the value does not end.
func (r *run) skip() []byte {
	in, n := r.in[r.at:], 0
	switch r.peek() {
	case '{':
		n = containerLength(in, '{', '}')
	case '[':
		n = containerLength(in, '[', ']')
	case '"':
		n = stringLength(in)
	default:
		for n < len(in) && in[n] > ' ' && in[n] != ',' && in[n] != '}' && in[n] != ']' {
			n++
		}
	}
	r.at += n
	return in[:n]
}

func stringLength(in []byte) int {
	for n := 1; n < len(in); n++ {
		if n += plainLength(in[n:]); n < len(in) && in[n] == '"' {
			return n + 1
		} else if n < len(in) && in[n] == '\\' {
			n++
		}
	}
	return 0
}

// ObjectLength returns the length of the JSON object that in starts with, or all of in if that does not end.
func ObjectLength(in []byte) int { return cmp.Or(containerLength(in, '{', '}'), len(in)) }

// containerLength returns the length of the object or array that in starts with, or 0. Field sets are a third of
// a Pod and nearly all punctuation, so it takes whole words wherever one has no escape and cannot hold the end.
func containerLength(in []byte, opener, closer byte) int {
	depth := 0
	var quoted uint64 // all marks within a string, and otherwise none
	for n := 0; n < len(in); {
		if n+8 <= len(in) {
			word := binary.LittleEndian.Uint64(in[n:])
			// The product has in each byte the number of quotes up to it.
			within := (equal(word, '"')>>7*ones)<<7&marks ^ quoted
			closed := count(equal(word, closer) &^ within)
			if equal(word, '\\') == 0 && closed < depth {
				depth += count(equal(word, opener)&^within) - closed
				quoted = uint64(int64(within)>>63) & marks
				n += 8
				continue
			}
		}
		for end := min(n+8, len(in)); n < end; n++ {
			switch c := in[n]; {
			case c == '"':
				quoted ^= marks
			case c == '\\':
				n++
			case quoted != 0:
			case c == opener:
				depth++
			case c == closer:
				if depth--; depth == 0 {
					return n + 1
				}
			}
		}
	}
	return 0
}

func count(marked uint64) int { return int(marked >> 7 * ones >> 56) }
