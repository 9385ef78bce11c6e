package plainjson

import (
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/keelson-io/keelson/internal/skim"
)

// reader takes JSON text apart. Once it has failed it stands at the end, where every further step fails too.
type reader struct {
	data      []byte
	at, depth int
	failed    bool
	// spaced is set once there has been space between tokens.
	spaced  bool
	scratch []byte
	harmful func(value []byte) bool
}

func (r *reader) fail() { r.failed, r.at = true, len(r.data) }

// done reports whether all of the text has been read, and was sound.
func (r *reader) done() bool {
	r.peek()
	return !r.failed && r.at == len(r.data)
}

// peek returns the first byte of the next token, or 0 at the end.
func (r *reader) peek() byte {
	for ; r.at < len(r.data); r.at++ {
		if c := r.data[r.at]; c > ' ' || c != ' ' && c != '\n' && c != '\t' && c != '\r' {
			return c
		}
		r.spaced = true
	}
	return 0
}

func (r *reader) expect(c byte) {
	if r.peek() == c {
		r.at++
	} else {
		r.fail()
	}
}

func (r *reader) word(word string) {
	if end := r.at + len(word); end <= len(r.data) && string(r.data[r.at:end]) == word {
		r.at = end
	} else {
		r.fail()
	}
}

// enter opens an object or an array, and reports whether it has content. Each member or item is followed by more.
func (r *reader) enter(opening byte) bool {
	r.expect(opening)
	if r.depth++; r.depth > maxDepth {
		r.fail()
	}
	if closing := opening + 2; r.peek() == closing {
		r.at, r.depth = r.at+1, r.depth-1
		return false
	}
	return !r.failed
}

func (r *reader) more(closing byte) bool {
	if r.peek() == ',' {
		r.at++
		return true
	}
	r.expect(closing)
	r.depth--
	return false
}

// quoted returns a string with its quotation marks, and whether all between them stands for itself.
func (r *reader) quoted() (_ []byte, simple bool) {
	r.expect('"')
	data, simple := r.data, true
	for i := r.at; i < len(data); i++ {
		if i += skim.Plain(data[i:]); i == len(data) {
			break
		}
		c := data[i]
		if c == '"' {
			start := r.at - 1
			r.at = i + 1
			return data[start:r.at], simple
		}
		if simple = false; c == '\\' {
			n := escapeLength(data[i+1:])
			if i += n; n == 0 {
				break
			}
		} else if c < ' ' {
			break
		}
	}
	r.fail()
	return nil, false
}

// escapeLength returns how much of what follows a backslash belongs to it, or 0 if that is no escape.
func escapeLength(rest []byte) int {
	switch {
	case len(rest) == 0:
		return 0
	case rest[0] == '"' || strings.IndexByte(`n\/bfrt`, rest[0]) >= 0:
		return 1
	case rest[0] != 'u' || len(rest) < len("u0000"):
		return 0
	}
	if _, err := strconv.ParseUint(string(rest[1:len("u0000")]), 16, 16); err != nil {
		return 0
	}
	return len("u0000")
}

// text returns the content of a string. It lasts until the next call.
func (r *reader) text() []byte {
	quoted, simple := r.quoted()
	if simple {
		return quoted[1 : len(quoted)-1]
	}
	if cap(r.scratch) < len(quoted) {
		r.scratch = make([]byte, 0, len(quoted))
	}
	content, err := jsontext.AppendUnquote(r.scratch, quoted)
	if err != nil {
		r.fail()
	}
	return content
}

// name is text for the name of a member.
func (r *reader) name() []byte {
	name := r.text()
	r.expect(':')
	return name
}

func (r *reader) boolean() bool {
	value := r.peek() == 't'
	r.word(strconv.FormatBool(value))
	return value
}

func (r *reader) number() []byte {
	r.peek()
	start := r.at
	if r.take('-'); !r.take('0') {
		r.digits()
	}
	if r.take('.') {
		r.digits()
	}
	if r.take('e') || r.take('E') {
		_ = r.take('+') || r.take('-')
		r.digits()
	}
	return r.data[start:r.at:r.at]
}

func (r *reader) take(c byte) bool {
	found := r.at < len(r.data) && r.data[r.at] == c
	if found {
		r.at++
	}
	return found
}

func (r *reader) digits() {
	start := r.at
	for r.at < len(r.data) && r.data[r.at]-'0' <= 9 {
		r.at++
	}
	if r.at == start {
		r.fail()
	}
}

// raw returns the next value as it is written. It checks the syntax, but neither the encoding nor for repeated names.
func (r *reader) raw() []byte {
	first := r.peek()
	start := r.at
	switch first {
	case '{':
		for more := r.enter('{'); more; more = r.more('}') {
			r.quoted()
			r.expect(':')
			r.raw()
		}
	case '[':
		for more := r.enter('['); more; more = r.more(']') {
			r.raw()
		}
	case '"':
		r.quoted()
	case 't', 'f':
		r.boolean()
	case 'n':
		r.word("null")
	default:
		r.number()
	}
	return r.data[start:r.at:r.at]
}
