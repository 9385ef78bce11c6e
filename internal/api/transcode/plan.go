// Package transcode turns stored JSON into the protobuf message that decoding it and calling the Go type's Marshal would
// give, byte for byte, without making the Go value. It reads only JSON as the server's encoder writes it: valid, compact,
// with members in the order of the struct and map keys sorted. It declines the rest, which is then for the libraries.
package transcode

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// maxFields is the most that a message may have, so that one word says which are written.
const maxFields = 64

// Plan transcodes the objects of one Go type.
type Plan struct {
	root *message
	// partial plans read the metadata and nothing after it.
	partial bool
}

// message is a struct.
type message struct {
	// names are those of its JSON members in order, with the members of inline structs in their place.
	names []name
	// Marshal writes the zero value of each field that cannot be nil. zeros has them all, and from zeroAt[r] on those
	// of rank r and later.
	zeros  []byte
	zeroAt []int32
	// version is the field that takes the revision. Only the metadata of the object itself has it.
	version *field
}

type name struct {
	// word is the first eight bytes of text, and mask covers as many of them as there are.
	word, mask uint64
	text       string // with its closing quote and the colon
	field      *field
}

type field struct {
	value
	// rank is the field's place among the message's numbers, or -1 if protobuf leaves it out.
	rank int
	// next is the place in names after the field's own.
	next   int
	number int
}

// value says how one JSON value becomes the fields of one number.
type value struct {
	form    form
	tag     uint64
	message *message
	item    *value
	goType  reflect.Type
	// zero is what Marshal writes in place of a null, or of a member that is not there.
	zero []byte
}

type form uint8

const (
	text form = iota
	boolean
	integer
	float
	data
	nested
	inline
	list
	wrapped // a named slice, which is a message that holds the list
	dictionary
	instant
	microInstant
	quantity
	intOrString
	fieldSet
	opaque // has its own JSON, and goes through its own methods
)

type marshaler interface{ Marshal() ([]byte, error) }

// Compile returns the plan for a struct that has ObjectMeta and generated protobuf methods.
func Compile(t reflect.Type) (*Plan, error) {
	c := compiler{messages: map[reflect.Type]*message{}}
	root := c.message(t)
	at := slices.IndexFunc(root.names, func(n name) bool { return n.text == `metadata":` })
	if c.err == nil && (at < 0 || root.names[at].field.goType != reflect.TypeFor[metav1.ObjectMeta]()) {
		c.err = fmt.Errorf("%s has no ObjectMeta", t)
	}
	if c.err != nil {
		return nil, c.err
	}
	// The templates within an object have ObjectMeta too, and no revision.
	own := *root.names[at].field.message
	version := slices.IndexFunc(own.names, func(n name) bool { return n.text == `resourceVersion":` })
	own.version, own.names = own.names[version].field, slices.Clone(own.names)
	own.names[version].mask = 0 // It matches nothing now: a stored object has no such member.
	root.names[at].field.message = &own
	return &Plan{root: root, partial: t == reflect.TypeFor[metav1.PartialObjectMetadata]()}, nil
}

type compiler struct {
	messages map[reflect.Type]*message
	err      error
}

func (c *compiler) message(t reflect.Type) *message {
	if m := c.messages[t]; m != nil {
		return m
	}
	m := &message{}
	c.messages[t] = m
	var numbered []*field
	for member := range t.Fields() {
		jsonName, _, _ := strings.Cut(member.Tag.Get("json"), ",")
		f := &field{rank: -1, number: numberOf(member)}
		f.value = c.value(member.Type, max(f.number, 1))
		switch {
		case jsonName == "" && member.Anonymous && member.Type.Kind() == reflect.Struct && f.form == nested:
			f.form = inline
			for _, n := range f.message.names {
				m.names = append(m.names, name{n.word, n.mask, n.text, f})
			}
		case jsonName == "" || jsonName == "-":
			c.err = fmt.Errorf("%s.%s has no name in JSON", t, member.Name)
		default:
			m.names = append(m.names, newName(jsonName, f))
		}
		if f.next = len(m.names); f.number > 0 {
			numbered = append(numbered, f)
		}
	}
	if len(numbered) > maxFields {
		c.err = fmt.Errorf("%s has more than %d fields", t, maxFields)
	}
	slices.SortFunc(numbered, func(a, b *field) int { return a.number - b.number })
	m.zeroAt = []int32{0}
	for rank, f := range numbered {
		m.zeros = append(m.zeros, f.zero...)
		m.zeroAt = append(m.zeroAt, int32(len(m.zeros)))
		f.rank = rank
	}
	return m
}

// numberOf returns a field's number in protobuf, or 0. The rest of its tag is often wrong, and the generator ignores it.
func numberOf(member reflect.StructField) int {
	_, rest, _ := strings.Cut(member.Tag.Get("protobuf"), ",")
	digits, _, _ := strings.Cut(rest, ",")
	number, _ := strconv.Atoi(digits)
	return number
}

func newName(jsonName string, f *field) name {
	n := name{text: jsonName + `":`, field: f}
	var word [8]byte
	n.mask = ^uint64(0) >> (64 - 8*copy(word[:], n.text))
	n.word = binary.LittleEndian.Uint64(word[:])
	return n
}

func (c *compiler) value(t reflect.Type, number int) value {
	optional := t.Kind() == reflect.Pointer
	if optional {
		t = t.Elem()
	}
	v, wireType := value{form: c.formOf(t), goType: t}, protowire.BytesType
	switch v.form {
	case boolean, integer:
		wireType = protowire.VarintType
	case float:
		wireType = protowire.Fixed64Type
	case nested:
		v.message = c.message(t)
	case list:
		v.item = new(c.value(t.Elem(), number))
	case wrapped:
		v.item = new(c.value(t.Elem(), 1))
	case dictionary:
		v.item = new(c.value(t.Elem(), 2))
	}
	if v.tag = protowire.EncodeTag(protowire.Number(number), wireType); !optional {
		v.zero = c.zero(&v)
	}
	return v
}

func (c *compiler) formOf(t reflect.Type) form {
	switch t {
	case reflect.TypeFor[metav1.Time]():
		return instant
	case reflect.TypeFor[metav1.MicroTime]():
		return microInstant
	case reflect.TypeFor[resource.Quantity]():
		return quantity
	case reflect.TypeFor[intstr.IntOrString]():
		return intOrString
	case reflect.TypeFor[metav1.FieldsV1]():
		return fieldSet
	}
	_, isMessage := reflect.New(t).Interface().(marshaler)
	_, ownJSON := reflect.New(t).Interface().(json.Unmarshaler)
	switch kind := t.Kind(); {
	case ownJSON && isMessage:
		return opaque
	case ownJSON:
	case kind == reflect.String:
		return text
	case kind == reflect.Bool:
		return boolean
	case kind == reflect.Int32 || kind == reflect.Int64:
		return integer
	case kind == reflect.Float64:
		return float
	case kind == reflect.Struct && isMessage:
		return nested
	case kind == reflect.Slice && isMessage:
		return wrapped
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return data
	case kind == reflect.Slice:
		return list
	case kind == reflect.Map && t.Key().Kind() == reflect.String:
		return dictionary
	}
	c.err = fmt.Errorf("the type %s cannot be transcoded", t)
	return text
}

func (c *compiler) zero(v *value) []byte {
	if v.form == data || v.form == list || v.form == dictionary {
		return nil
	}
	tag := protowire.AppendVarint(nil, v.tag)
	switch v.form {
	case text, boolean, integer:
		return append(tag, 0)
	case float:
		return protowire.AppendFixed64(tag, 0)
	}
	empty, err := reflect.New(v.goType).Interface().(marshaler).Marshal()
	if err != nil {
		c.err = err
	}
	return protowire.AppendBytes(tag, empty)
}
