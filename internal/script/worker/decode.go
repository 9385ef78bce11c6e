package worker

import (
	"bytes"
	"math/big"
	"slices"
	"strconv"

	"github.com/dop251/goja"
	"github.com/go-json-experiment/json/jsontext"
)

// JSON.parse would round large integers, and build every part of an object although a script reads few of them. Here
// an integer that a Number cannot hold is a BigInt, and an object is read when a script first looks into it.

const maxSafeInteger = 1<<53 - 1

// decoder makes values of JSON that the server has written, and that is therefore valid.
type decoder struct {
	vm *goja.Runtime
	in jsontext.Decoder
}

// value returns null for no data.
func (d *decoder) value(data []byte) goja.Value {
	if len(data) == 0 {
		return goja.Null()
	}
	switch data[0] {
	case '{':
		return d.vm.NewDynamicObject(&record{decoder: d, unread: data})
	case '[':
		parts := d.split(data)
		items := make([]any, len(parts))
		for i, part := range parts {
			items[i] = d.value(part)
		}
		return d.vm.NewArray(items...)
	case '"':
		return d.vm.ToValue(unquote(data))
	case 't', 'f':
		return d.vm.ToValue(data[0] == 't')
	case 'n':
		return goja.Null()
	}
	return d.number(data)
}

// split returns the items of an array, or the names and values of an object.
func (d *decoder) split(data []byte) (parts [][]byte) {
	d.in.Reset(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	_, err := d.in.ReadToken()
	for err == nil && d.in.PeekKind() != '}' && d.in.PeekKind() != ']' {
		var part jsontext.Value
		part, err = d.in.ReadValue()
		end := int(d.in.InputOffset())
		parts = append(parts, data[end-len(part):end])
	}
	if err != nil {
		panic(err)
	}
	return parts
}

func unquote(quoted []byte) string {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return string(quoted[1 : len(quoted)-1])
	}
	text, _ := jsontext.AppendUnquote(nil, quoted) // What is no UTF-8 becomes U+FFFD.
	return string(text)
}

func (d *decoder) number(data []byte) goja.Value {
	text := string(data)
	if bytes.ContainsAny(data, ".eE") {
		value, _ := strconv.ParseFloat(text, 64)
		return d.vm.ToValue(value)
	}
	if value, err := strconv.ParseInt(text, 10, 64); err == nil && -maxSafeInteger <= value && value <= maxSafeInteger {
		return d.vm.ToValue(value)
	}
	value, _ := new(big.Int).SetString(text, 10)
	return d.vm.ToValue(value)
}

// record is a JSON object as a goja.DynamicObject.
type record struct {
	*decoder
	// unread is the JSON, until a script looks into it. Then members has it, in its order.
	unread  []byte
	members []member
	// places finds a member of a large record.
	places map[string]int
}

// member has its JSON until it has a value. With neither, it has been deleted.
type member struct {
	name  string
	json  []byte
	value goja.Value
}

func (m *member) deleted() bool { return m.json == nil && m.value == nil }

func (r *record) read() {
	if r.unread == nil {
		return
	}
	parts := r.split(r.unread)
	r.unread, r.members = nil, make([]member, len(parts)/2)
	for i := range r.members {
		r.members[i] = member{name: unquote(parts[2*i]), json: parts[2*i+1]}
	}
}

// find returns nil for a name that the record has never had.
func (r *record) find(name string) *member {
	const few = 32
	if r.read(); r.places == nil && len(r.members) > few {
		r.places = make(map[string]int, len(r.members))
		for i := range r.members {
			r.places[r.members[i].name] = i
		}
	}
	i, found := r.places[name]
	if r.places == nil {
		i = slices.IndexFunc(r.members, func(m member) bool { return m.name == name })
		found = i >= 0
	}
	if !found {
		return nil
	}
	return &r.members[i]
}

func (r *record) Get(name string) goja.Value {
	m := r.find(name)
	if m == nil {
		return nil
	}
	if m.json != nil {
		m.json, m.value = nil, r.value(m.json)
	}
	return m.value
}

func (r *record) Set(name string, value goja.Value) bool {
	if m := r.find(name); m != nil {
		m.json, m.value = nil, value
		return true
	}
	if r.places != nil {
		r.places[name] = len(r.members)
	}
	r.members = append(r.members, member{name: name, value: value})
	return true
}

func (r *record) Has(name string) bool {
	m := r.find(name)
	return m != nil && !m.deleted()
}

func (r *record) Delete(name string) bool {
	if m := r.find(name); m != nil {
		m.json, m.value = nil, nil
	}
	return true
}

func (r *record) Keys() (names []string) {
	r.read()
	for i := range r.members {
		if m := &r.members[i]; !m.deleted() {
			names = append(names, m.name)
		}
	}
	return names
}
