package transcode

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"math"
	"reflect"
	"strconv"
	"time"
)

// The tags of the first fields of a message.
const (
	bytes1, bytes3   = 1<<3 | 2, 3<<3 | 2
	varint1, varint2 = 1 << 3, 2 << 3
)

// value transcodes the JSON value at hand, which for an inline struct is its members.
func (r *run) value(v *value) (ok bool) {
	switch v.form {
	case text:
		return r.text(v.tag)
	case boolean:
		return r.boolean(v.tag)
	case integer:
		return r.integer(v.tag, v.goType.Kind() == reflect.Int32)
	case float:
		return r.float(v.tag)
	case list:
		return r.list(v.item)
	case dictionary:
		return r.dictionary(v)
	}
	start := r.open(v.tag)
	switch v.form {
	case nested:
		ok = r.object(v.message)
	case inline:
		ok = r.members(v.message)
	case wrapped:
		ok = r.list(v.item)
	case intOrString:
		ok = r.intOrString()
	case data:
		ok = r.data()
	default:
		ok = r.whole(v)
	}
	r.close(start)
	return ok
}

func (r *run) list(item *value) bool {
	if !r.take('[') {
		return false
	}
	for more := r.peek() != ']'; more; more = r.take(',') {
		if !r.value(item) {
			return false
		}
	}
	return r.take(']')
}

func (r *run) dictionary(v *value) bool {
	if !r.take('{') {
		return false
	}
	var previous []byte
	for more := r.peek() != '}'; more; more = r.take(',') {
		start := r.open(v.tag)
		if !r.text(bytes1) || !r.take(':') {
			return false
		}
		size, n := binary.Uvarint(r.out[start+1:])
		if previous != nil && bytes.Compare(previous, r.out[start+1+n:]) >= 0 {
			return false
		}
		keyEnd := len(r.out)
		if r.takeWord("null") {
			r.out = append(r.out, v.item.zero...)
		} else if !r.value(v.item) {
			return false
		}
		// Closing may move the entry, but not the key's distance from its end.
		tail := len(r.out) - keyEnd
		r.close(start)
		previous = r.out[len(r.out)-tail-int(size) : len(r.out)-tail]
	}
	return r.take('}')
}

func (r *run) boolean(tag uint64) bool {
	r.varint(tag)
	if r.takeWord("true") {
		r.varint(1)
		return true
	}
	r.varint(0)
	return r.takeWord("false")
}

func (r *run) integer(tag uint64, narrow bool) bool {
	const mostDigits = 19 // as many as the largest int64 has, and too few to overflow an uint64
	negative := r.take('-')
	start, limit := r.at, uint64(math.MaxInt64)
	var n uint64
	for ; r.peek()-'0' <= 9; r.at++ {
		n = n*10 + uint64(r.in[r.at]-'0')
	}
	if narrow {
		limit = math.MaxInt32
	}
	fits := r.at > start && r.at-start <= mostDigits && (n <= limit || negative && n == limit+1)
	if negative {
		n = -n
	}
	r.varint(tag)
	r.varint(n)
	return fits
}

func (r *run) float(tag uint64) bool {
	f, err := strconv.ParseFloat(string(r.skip()), 64)
	r.varint(tag)
	r.out = binary.LittleEndian.AppendUint64(r.out, math.Float64bits(f))
	return err == nil
}

func (r *run) data() bool {
	if !r.take('"') {
		return false
	}
	encoded, _, closed := bytes.Cut(r.in[r.at:], []byte(`"`))
	var err error
	if r.out, err = base64.StdEncoding.AppendDecode(r.out, encoded); err != nil || !closed {
		return false
	}
	r.at += len(encoded) + 1
	return true
}

func (r *run) intOrString() bool {
	if r.peek() == '"' {
		r.out = append(r.out, varint1, 1, varint2, 0)
		return r.text(bytes3)
	}
	r.out = append(r.out, varint1, 0)
	ok := r.integer(varint2, true)
	r.out = append(r.out, bytes3, 0)
	return ok
}

// whole writes the content of a message whose type reads its own JSON. What is common has a short way.
func (r *run) whole(v *value) bool {
	raw := r.skip()
	switch {
	case len(raw) == 0:
		return false
	case v.form == fieldSet && raw[0] == '{':
		r.bytes(bytes1, raw)
		return true
	case v.form == quantity && isPlainQuantity(raw):
		r.bytes(bytes1, raw[1:len(raw)-1])
		return true
	case v.form == instant && r.time(raw, `"2006-01-02T15:04:05Z"`), v.form == microInstant && r.time(raw, `"2006-01-02T15:04:05.000000Z"`):
		return true
	}
	decoded := reflect.New(v.goType).Interface()
	if decoded.(json.Unmarshaler).UnmarshalJSON(raw) != nil {
		return false
	}
	encoded, err := decoded.(marshaler).Marshal()
	r.out = append(r.out, encoded...)
	return err == nil
}

// isPlainQuantity reports whether JSON is a quantity that parsing and printing is sure to leave as it is.
func isPlainQuantity(raw []byte) bool {
	digits := 0
	for digits+1 < len(raw) && raw[digits+1]-'0' <= 9 {
		digits++
	}
	if raw[0] != '"' || digits == 0 || digits > 3 || raw[1] == '0' {
		return string(raw) == `"0"`
	}
	switch string(raw[1+digits:]) {
	case `"`, `m"`, `k"`, `M"`, `G"`, `T"`, `Ki"`, `Mi"`, `Gi"`, `Ti"`:
		return true
	}
	return false
}

// time writes a time in UTC that has as many digits as like.
func (r *run) time(raw []byte, like string) bool {
	var t time.Time
	if len(raw) != len(like) || raw[len(raw)-2] != 'Z' || t.UnmarshalJSON(raw) != nil || t.IsZero() {
		return false
	}
	r.varint(varint1)
	r.varint(uint64(t.Unix()))
	r.varint(varint2)
	r.varint(uint64(t.Nanosecond()))
	return true
}

func (r *run) bytes(tag uint64, content []byte) {
	r.varint(tag)
	r.varint(uint64(len(content)))
	r.out = append(r.out, content...)
}
