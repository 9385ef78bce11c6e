package transcode

import (
	"github.com/go-json-experiment/json/jsontext"

	"github.com/keelson-io/keelson/internal/skim"
)

// After a backslash, each byte of escapes stands for the one in its place in unescaped.
const escapes, unescaped = `n"\trbf/`, "\n\"\\\t\r\b\f/"

func (r *run) text(tag uint64) bool {
	if !r.take('"') {
		return false
	}
	in := r.in[r.at:]
	n := skim.Plain(in)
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
	for ; n+1 < len(in) && in[n] == '\\'; n = skim.Plain(in) {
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
	case '{', '[':
		n = skim.Container(in)
	case '"':
		n = skim.String(in)
	default:
		for n < len(in) && in[n] > ' ' && in[n] != ',' && in[n] != '}' && in[n] != ']' {
			n++
		}
	}
	r.at += n
	return in[:n]
}
