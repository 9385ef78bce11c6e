// Package plainjson reads and writes the JSON that needs no judgement, which is nearly all, at a fraction of the
// libraries' cost. It has no errors: at anything irregular, such as an unknown or repeated field, a value of the
// wrong type, or a Go type that uses a rare feature, it declines, and the caller asks a library. Whatever it does not
// decline comes out as from sigs.k8s.io/json, or from encoding/json with no escapes for HTML.
package plainjson

import (
	"bytes"
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const (
	// maxDepth is how deep values may nest. It also ends the walk of a value that holds itself.
	maxDepth = 200
	// maxFields is the most fields of one struct.
	maxFields = 128
)

// plan is what reflection has to say about a Go type, asked once.
type plan struct {
	form form
	// elem is for what a pointer, slice or map holds.
	elem *plan
	// layout is a struct's. It is made on first use, since most types within a kind never appear.
	layout func() *layout
}

type form uint8

const (
	declined form = iota
	text
	boolean
	signed
	unsigned
	float
	binary
	pointer
	slice
	dictionary
	record
	dynamic
	// A type that has its own methods for JSON. An embedded one is only read.
	own
	embedded
	// The rest are common enough to be known by name.
	textMap
	anyMap
	resources
	seconds
	microseconds
	intOrString
)

// layout has the fields that JSON shows. It is nil for a struct that is declined.
type layout struct {
	fields []field
	// marks has a byte for each, made from its name.
	marks []byte
}

type field struct {
	*plan
	// label is the quoted name and a colon.
	label string
	// index is the field's in the struct that declares it, and inlined leads there.
	inlined             []int
	index               int32
	omitEmpty, omitZero bool
}

func (f *field) in(parent reflect.Value) reflect.Value {
	for _, i := range f.inlined {
		parent = parent.Field(i)
	}
	return parent.Field(int(f.index))
}

func markOf(name []byte) byte {
	if len(name) == 0 {
		return 0
	}
	return byte(len(name))*37 + name[0]*5 + name[len(name)-1]
}

// find returns the index of a field, or -1.
func (l *layout) find(name []byte) int {
	for i, mark := 0, markOf(name); ; i++ {
		skipped := bytes.IndexByte(l.marks[i:], mark)
		if skipped < 0 {
			return -1
		}
		i += skipped
		if label := l.fields[i].label; label[len(`"`):len(label)-len(`":`)] == string(name) {
			return i
		}
	}
}

// plans only remembers: a plan follows from its type alone.
var plans sync.Map

func planOf(t reflect.Type) *plan { return planWithin(t, 0) }

func planWithin(t reflect.Type, depth int) *plan {
	if known, ok := plans.Load(t); ok {
		return known.(*plan)
	}
	if depth > maxDepth {
		return &plan{} // as in: type T []T
	}
	p := &plan{form: formOf(t)}
	switch p.form {
	case pointer, slice, dictionary, resources:
		p.elem = planWithin(t.Elem(), depth+1)
	case record:
		p.layout = sync.OnceValue(func() *layout { return layoutOf(t) })
	default:
	}
	plans.Store(t, p)
	return p
}

func formOf(t reflect.Type) form {
	switch t {
	case reflect.TypeFor[map[string]string]():
		return textMap
	case reflect.TypeFor[map[string]any]():
		return anyMap
	case reflect.TypeFor[corev1.ResourceList]():
		return resources
	case reflect.TypeFor[metav1.Time]():
		return seconds
	case reflect.TypeFor[metav1.MicroTime]():
		return microseconds
	case reflect.TypeFor[intstr.IntOrString]():
		return intOrString
	case reflect.TypeFor[runtime.RawExtension]():
		return embedded
	case reflect.TypeFor[json.Number]():
		return declined
	}
	if hasMethods(t) {
		if t.Name() != "" && t.Implements(reflect.TypeFor[json.Marshaler]()) && has[json.Unmarshaler](t) {
			return own
		}
		return declined
	}
	switch t.Kind() {
	case reflect.String:
		return text
	case reflect.Bool:
		return boolean
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		return signed
	case reflect.Uint, reflect.Uint16, reflect.Uint32, reflect.Uint64:
		return unsigned
	case reflect.Float64:
		return float
	case reflect.Pointer:
		return pointer
	case reflect.Struct:
		return record
	case reflect.Interface:
		return when(t.NumMethod() == 0, dynamic)
	case reflect.Map:
		return when(formOf(t.Key()) == text, dictionary)
	case reflect.Slice:
		if t.Elem().Kind() == reflect.Uint8 {
			return when(!hasMethods(t.Elem()), binary)
		}
		return slice
	default:
		return declined
	}
}

func when(possible bool, f form) form {
	if possible {
		return f
	}
	return declined
}

func has[Interface any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[Interface]())
}

func hasMethods(t reflect.Type) bool {
	return has[json.Marshaler](t) || has[json.Unmarshaler](t) || has[encoding.TextMarshaler](t) || has[encoding.TextUnmarshaler](t)
}

type zeroer interface{ IsZero() bool }

func layoutOf(t reflect.Type) *layout {
	l := &layout{}
	if !l.add(t, nil) {
		return nil
	}
	return l
}

// add takes in the fields of a struct and of those that it inlines. at is where the struct lies in the outermost.
func (l *layout) add(t reflect.Type, at []int) bool {
	for i := range t.NumField() {
		member := t.Field(i)
		tag := member.Tag.Get("json")
		name, options, _ := strings.Cut(tag, ",")
		switch {
		case tag == "-" || !member.IsExported() && !member.Anonymous:
			continue
		case !member.IsExported():
			return false
		case member.Anonymous && name == "":
			if formOf(member.Type) != record || !l.add(member.Type, append(slices.Clip(at), i)) {
				return false
			}
			continue
		case name == "":
			name = member.Name
		}
		f := field{plan: planOf(member.Type), label: `"` + name + `":`, inlined: at, index: int32(i)}
		if !f.takeOptions(options, member.Type) || !isSimpleName(name) || l.find([]byte(name)) >= 0 || len(l.fields) == maxFields {
			return false
		}
		l.marks, l.fields = append(l.marks, markOf([]byte(name))), append(l.fields, f)
	}
	return true
}

func (f *field) takeOptions(options string, t reflect.Type) bool {
	for option := range strings.SplitSeq(options, ",") {
		switch option {
		case "":
		case "omitempty":
			f.omitEmpty = true
		case "omitzero":
			f.omitZero = true
		default:
			return false
		}
	}
	judgesItself := has[zeroer](t) || t.Implements(reflect.TypeFor[zeroer]())
	return !f.omitZero || !judgesItself || f.form == seconds || f.form == microseconds
}

func isSimpleName(name string) bool {
	return !strings.ContainsFunc(name, func(c rune) bool {
		return (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9') && !strings.ContainsRune("$-_./", c)
	})
}

// addressOf returns a pointer to an addressable value, as one of the types or interfaces that it is known to be.
func addressOf[P any](v reflect.Value) P {
	p, _ := reflect.TypeAssert[P](v.Addr())
	return p
}
