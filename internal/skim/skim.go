// Package skim finds where a JSON value ends, without checking it. It reads eight bytes at a time.
package skim

import (
	"bytes"
	"cmp"
	"math/bits"
	"unicode/utf8"
)

// Text is JSON, or its beginning.
type Text interface{ string | []byte }

// A mark is the highest bit of a byte within a word.
const (
	ones  = 0x0101010101010101
	marks = 0x80 * ones
)

func wordOf[T Text](b T) uint64 {
	return uint64(b[0]) | uint64(b[1])<<8 | uint64(b[2])<<16 | uint64(b[3])<<24 |
		uint64(b[4])<<32 | uint64(b[5])<<40 | uint64(b[6])<<48 | uint64(b[7])<<56
}

// equal marks the bytes of a word that are c.
func equal(word uint64, c byte) uint64 {
	x := word ^ uint64(c)*ones
	return ^(x&^marks + ^uint64(marks) | x) & marks
}

func count(marked uint64) int { return int(marked >> 7 * ones >> 56) }

// Plain returns how many bytes at the start of text are ASCII, and stand for themselves in a string.
func Plain[T Text](text T) (n int) {
	for ; n+8 <= len(text); n += 8 {
		word := wordOf(text[n : n+8])
		// A subtraction marks a byte that was too small. What it borrows spoils only later bytes.
		if odd := (word | (word - ' '*ones) | (word ^ '"'*ones - ones) | (word ^ '\\'*ones - ones)) & marks; odd != 0 {
			return n + bits.TrailingZeros64(odd)/8
		}
	}
	for n < len(text) && ' ' <= text[n] && text[n] < utf8.RuneSelf && text[n] != '"' && text[n] != '\\' {
		n++
	}
	return n
}

// String returns the length of the string that text starts with, with its quotes. It is 0 if there is none, or it does not end.
func String[T Text](text T) int {
	if len(text) == 0 || text[0] != '"' {
		return 0
	}
	for n := 1; n < len(text); n++ {
		if n += Plain(text[n:]); n < len(text) && text[n] == '"' {
			return n + 1
		} else if n < len(text) && text[n] == '\\' {
			n++
		}
	}
	return 0
}

// ClosingQuote returns the index of the quote that ends the string at start, or the length of text.
func ClosingQuote(text []byte, start int) int {
	return start + cmp.Or(String(text[start:]), len(text)-start+1) - 1
}

// Container is String for an object or an array. Field sets are a third of a Pod and nearly all punctuation, so it
// takes whole words wherever one has no escape and cannot hold the end.
func Container[T Text](text T) int {
	if len(text) == 0 || text[0] != '{' && text[0] != '[' {
		return 0
	}
	opener, closer, depth := text[0], text[0]+'}'-'{', 0
	var quoted uint64 // all marks within a string, and otherwise none
	for n := 0; n < len(text); {
		if n+8 <= len(text) {
			word := wordOf(text[n : n+8])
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
		for end := min(n+8, len(text)); n < end; n++ {
			switch c := text[n]; {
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

// Members calls visit with the name and the value of each member of an object that has no space between its tokens. The name
// is as it is written between its quotes. It reports whether text was such an object, and visit agreed to every member.
func Members(text []byte, visit func(name, value []byte) bool) bool {
	if string(text) == "{}" {
		return true
	}
	for before := byte('{'); len(text) > 0 && text[0] == before; before = ',' {
		colon := 1 + String(text[1:])
		if colon == 1 || colon == len(text) || text[colon] != ':' {
			return false
		}
		rest := text[colon+1:]
		n := cmp.Or(String(rest), Container(rest))
		if n == 0 {
			n = bytes.IndexAny(rest, `,}"{[ `)
		}
		if n <= 0 || !visit(text[2:colon-1], rest[:n]) {
			return false
		}
		if text = rest[n:]; string(text) == "}" {
			return true
		}
	}
	return false
}
