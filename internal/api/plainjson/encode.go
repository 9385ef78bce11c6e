package plainjson

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/keelson-io/keelson/internal/skim"
)

// Append appends a value's JSON to dst. If it declines, what it returns is of no use.
func Append(dst []byte, value any) (_ []byte, ok bool) {
	w := writer{out: dst}
	w.tree(value)
	return w.out, !w.failed
}

// writer ends each member and item with a comma, and leave takes the last one back.
type writer struct {
	out    []byte
	depth  int
	failed bool
}

func (w *writer) word(word string) { w.out = append(w.out, word...) }
func (w *writer) comma()           { w.out = append(w.out, ',') }

// enter reports whether to go on into an object or an array, which leave then ends.
func (w *writer) enter(opening byte, isNil bool) bool {
	if isNil {
		w.word("null")
		return false
	}
	w.out, w.depth = append(w.out, opening), w.depth+1
	w.failed = w.failed || w.depth > maxDepth
	return !w.failed
}

func (w *writer) leave(closing byte) {
	if last := len(w.out) - 1; w.out[last] == ',' {
		w.out = w.out[:last]
	}
	w.out, w.depth = append(w.out, closing), w.depth-1
}

func (w *writer) tree(value any) {
	switch value := value.(type) {
	case nil:
		w.word("null")
	case string:
		w.text(value)
	case int64:
		w.out = strconv.AppendInt(w.out, value, 10)
	case bool:
		w.out = strconv.AppendBool(w.out, value)
	case map[string]any:
		writeMap(w, value, w.tree)
	case []any:
		if w.enter('[', value == nil) {
			for _, item := range value {
				w.tree(item)
				w.comma()
			}
			w.leave(']')
		}
	default:
		v := reflect.ValueOf(value)
		if v.Kind() != reflect.Pointer {
			addressable := reflect.New(v.Type()).Elem()
			addressable.Set(v)
			v = addressable
		}
		w.value(planOf(v.Type()), v)
	}
}

// value takes a pointer, or a value that is addressable.
func (w *writer) value(p *plan, v reflect.Value) {
	switch p.form {
	case text:
		w.text(v.String())
	case boolean:
		w.out = strconv.AppendBool(w.out, v.Bool())
	case signed:
		w.out = strconv.AppendInt(w.out, v.Int(), 10)
	case unsigned:
		w.out = strconv.AppendUint(w.out, v.Uint(), 10)
	case float:
		w.out = jsontext.AppendFloat(w.out, v.Float(), 64)
		w.failed = w.failed || math.IsNaN(v.Float()) || math.IsInf(v.Float(), 0)
	case binary:
		if w.enter('"', v.IsNil()) {
			w.out = base64.StdEncoding.AppendEncode(w.out, v.Bytes())
			w.leave('"')
		}
	case pointer:
		w.pointer(p.elem, v)
	case slice:
		if w.enter('[', v.IsNil()) {
			for i := range v.Len() {
				w.value(p.elem, v.Index(i))
				w.comma()
			}
			w.leave(']')
		}
	case dictionary:
		w.dictionary(p.elem, v)
	case record:
		w.record(p.layout(), v)
	case dynamic:
		w.tree(*addressOf[*any](v))
	case own:
		w.own(addressOf[json.Marshaler](v))
	case textMap:
		writeMap(w, *addressOf[*map[string]string](v), w.text)
	case anyMap:
		writeMap(w, *addressOf[*map[string]any](v), w.tree)
	case resources:
		writeMap(w, *addressOf[*corev1.ResourceList](v), func(amount resource.Quantity) { w.text(amount.String()) })
	case seconds:
		w.time(addressOf[*metav1.Time](v).Time, time.RFC3339)
	case microseconds:
		w.time(addressOf[*metav1.MicroTime](v).Time, metav1.RFC3339Micro)
	case intOrString:
		if either := addressOf[*intstr.IntOrString](v); either.Type == intstr.Int {
			w.out = strconv.AppendInt(w.out, int64(either.IntVal), 10)
		} else if either.Type == intstr.String && isSimpleName(either.StrVal) {
			w.text(either.StrVal)
		} else {
			w.own(either)
		}
	default:
		w.failed = true
	}
}

func (w *writer) pointer(target *plan, v reflect.Value) {
	if w.depth++; w.depth > maxDepth {
		w.failed = true
	} else if v.IsNil() {
		w.word("null")
	} else {
		w.value(target, v.Elem())
	}
	w.depth--
}

// JavaScript takes these for the ends of lines, so encoding/json escapes them.
const lineSeparator, paragraphSeparator = "\u2028", "\u2029"

// text itself writes what a file or a command line usually has: ASCII, with line ends and quotes.
func (w *writer) text(text string) {
	start := len(w.out)
	w.out = append(w.out, '"')
	for rest := text; ; {
		n := skim.Plain(rest)
		if w.out = append(w.out, rest[:n]...); n == len(rest) {
			w.out = append(w.out, '"')
			return
		}
		escape := strings.IndexByte("\n\"\\\t", rest[n])
		if escape < 0 {
			break
		}
		w.out, rest = append(w.out, '\\', `n"\t`[escape]), rest[n+1:]
	}
	var err error
	w.out, err = jsontext.AppendQuote(w.out[:start], text)
	w.failed = w.failed || err != nil || strings.Contains(text, lineSeparator) || strings.Contains(text, paragraphSeparator)
}

// time declines one that could not be read back.
func (w *writer) time(t time.Time, layout string) {
	if t = t.UTC(); w.enter('"', t.IsZero()) {
		w.out = t.AppendFormat(w.out, layout)
		w.leave('"')
		w.failed = w.failed || t.Year() < 0 || t.Year() > 9999
	}
}

// own takes what a type makes of itself, if a library would pass that on unchanged.
func (w *writer) own(value json.Marshaler) {
	data, err := value.MarshalJSON()
	r := reader{data: data, depth: w.depth}
	r.raw()
	w.out = append(w.out, data...)
	w.failed = w.failed || err != nil || !r.done() || r.spaced || !utf8.Valid(data) ||
		bytes.Contains(data, []byte(lineSeparator)) || bytes.Contains(data, []byte(paragraphSeparator))
}

func (w *writer) record(l *layout, v reflect.Value) {
	if w.failed = w.failed || l == nil; !w.enter('{', false) {
		return
	}
	for i := range l.fields {
		f := &l.fields[i]
		if member := f.in(v); (!f.omitEmpty || !isEmpty(member)) && (!f.omitZero || !f.isZero(member)) {
			w.word(f.label)
			w.value(f.plan, member)
			w.comma()
		}
	}
	w.leave('}')
}

func isEmpty(v reflect.Value) bool {
	switch v.Kind() {
	case reflect.Pointer:
		return v.IsNil()
	case reflect.String, reflect.Slice, reflect.Map, reflect.Array:
		return v.Len() == 0
	case reflect.Struct:
		return false
	default:
		return v.IsZero()
	}
}

func (p *plan) isZero(v reflect.Value) bool {
	if p.form == seconds || p.form == microseconds {
		return addressOf[zeroer](v).IsZero()
	}
	return v.IsZero()
}

func (w *writer) name(name string) {
	w.text(name)
	w.out = append(w.out, ':')
}

func writeMap[Name ~string, T any](w *writer, members map[Name]T, value func(T)) {
	if !w.enter('{', members == nil) {
		return
	}
	names := make([]Name, 0, 16)
	for name := range members {
		names = append(names, name)
	}
	slices.Sort(names)
	for _, name := range names {
		w.name(string(name))
		value(members[name])
		w.comma()
	}
	w.leave('}')
}

func (w *writer) dictionary(item *plan, v reflect.Value) {
	if !w.enter('{', v.IsNil()) {
		return
	}
	names := v.MapKeys()
	slices.SortFunc(names, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
	member := reflect.New(v.Type().Elem()).Elem()
	for _, name := range names {
		w.name(name.String())
		member.Set(v.MapIndex(name))
		w.value(item, member)
		w.comma()
	}
	w.leave('}')
}
