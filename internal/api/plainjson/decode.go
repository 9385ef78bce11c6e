package plainjson

import (
	"encoding/base64"
	"encoding/json"
	"reflect"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Decode fills the empty value that into points to, which then shares nothing with data. Where the type leaves it
// open, an integer is an int64. If it declines, the value is left half filled.
func Decode(data []byte, into any) bool { return DecodeUnless(data, into, nil) }

// DecodeUnless also declines rather than hand what is harmful to the UnmarshalJSON of a type that parses it.
func DecodeUnless(data []byte, into any, harmful func(value []byte) bool) bool {
	v := reflect.ValueOf(into).Elem()
	r := reader{data: data, harmful: harmful}
	r.value(planOf(v.Type()), v)
	return r.done()
}

func (r *reader) check(err error) {
	if err != nil {
		r.fail()
	}
}

func (r *reader) value(p *plan, v reflect.Value) {
	if r.peek() == 'n' && p.form != own && p.form != embedded && p.form != declined {
		r.word("null")
		return
	}
	switch p.form {
	case text:
		v.SetString(string(r.text()))
	case boolean:
		v.SetBool(r.boolean())
	case signed:
		v.SetInt(r.integer(v.Type().Bits()))
	case unsigned:
		n, err := strconv.ParseUint(string(r.number()), 10, v.Type().Bits())
		r.check(err)
		v.SetUint(n)
	case float:
		n, err := strconv.ParseFloat(string(r.number()), 64)
		r.check(err)
		v.SetFloat(n)
	case binary:
		content, err := base64.StdEncoding.AppendDecode([]byte{}, r.text())
		r.check(err)
		v.SetBytes(content)
	case pointer:
		v.Set(reflect.New(v.Type().Elem()))
		r.value(p.elem, v.Elem())
	case slice:
		r.slice(p.elem, v)
	case dictionary, resources:
		r.dictionary(p.elem, v)
	case record:
		r.record(p.layout(), v)
	case dynamic:
		*addressOf[*any](v) = r.tree()
	case own, embedded:
		r.own(addressOf[json.Unmarshaler](v))
	case textMap:
		*addressOf[*map[string]string](v) = readMap(r, func(string) string { return string(r.text()) })
	case anyMap:
		*addressOf[*map[string]any](v) = readMap(r, func(string) any { return r.tree() })
	case seconds:
		addressOf[*metav1.Time](v).Time = r.time(time.RFC3339)
	case microseconds:
		addressOf[*metav1.MicroTime](v).Time = r.time(metav1.RFC3339Micro)
	case intOrString:
		if either := addressOf[*intstr.IntOrString](v); r.peek() == '"' {
			*either = intstr.FromString(string(r.text()))
		} else {
			*either = intstr.FromInt32(int32(r.integer(32)))
		}
	default:
		r.fail()
	}
}

func (r *reader) own(value json.Unmarshaler) {
	raw := r.raw()
	_, onlyCopies := value.(*metav1.FieldsV1)
	if r.failed || !onlyCopies && r.harmful != nil && r.harmful(raw) || value.UnmarshalJSON(raw) != nil {
		r.fail()
	}
}

func (r *reader) integer(bits int) int64 {
	n, err := strconv.ParseInt(string(r.number()), 10, bits)
	r.check(err)
	return n
}

func (r *reader) time(layout string) time.Time {
	t, err := time.Parse(layout, string(r.text()))
	r.check(err)
	return t.Local()
}

func (r *reader) record(l *layout, v reflect.Value) {
	if l == nil {
		r.fail()
		return
	}
	var seen [maxFields]bool
	for more := r.enter('{'); more; more = r.more('}') {
		i := l.find(r.name())
		if i < 0 || seen[i] {
			r.fail()
			return
		}
		seen[i] = true
		r.value(l.fields[i].plan, l.fields[i].in(v))
	}
}

func (r *reader) slice(item *plan, v reflect.Value) {
	n := 0
	for more := r.enter('['); more; more = r.more(']') {
		v.Grow(1)
		v.SetLen(n + 1)
		r.value(item, v.Index(n))
		n++
	}
	if n == 0 {
		v.Set(reflect.MakeSlice(v.Type(), 0, 0))
	}
}

func (r *reader) dictionary(item *plan, v reflect.Value) {
	v.Set(reflect.MakeMap(v.Type()))
	name, member := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
	for more := r.enter('{'); more; more = r.more('}') {
		before := v.Len()
		name.SetString(string(r.name()))
		member.SetZero()
		r.value(item, member)
		if v.SetMapIndex(name, member); v.Len() == before {
			r.fail()
		}
	}
}

func readMap[T any](r *reader, value func(name string) T) map[string]T {
	members := map[string]T{}
	for more := r.enter('{'); more; more = r.more('}') {
		before, name := len(members), string(r.name())
		if members[name] = value(name); len(members) == before {
			r.fail()
		}
	}
	return members
}
