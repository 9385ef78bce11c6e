package worker

import (
	"errors"
	"fmt"
	"io"
	"math"
	"reflect"
	"strconv"
	"strings"

	"github.com/dop251/goja"
	"github.com/go-json-experiment/json/jsontext"
)

// JSON.stringify would refuse a BigInt, and quietly turn mistakes such as NaN into null. Here what JSON cannot hold is
// an error, and what a script has not looked at keeps its bytes.

// The server takes no object that is larger or deeper.
const maxObjectBytes, maxObjectDepth = 3 << 20, 10_000

// encode must run within Runtime.Try, because a member may be a getter that throws.
func encode(value goja.Value, sizeHint int) ([]byte, error) {
	e := encoder{out: make([]byte, 0, sizeHint+sizeHint/4)}
	err := e.value(value)
	if errors.Is(err, io.ErrShortBuffer) || len(e.out) > max(maxObjectBytes, sizeHint) {
		return nil, fmt.Errorf("the object has grown past %d MiB or %d levels; does it contain itself?", maxObjectBytes>>20, maxObjectDepth)
	} else if err != nil {
		return nil, fmt.Errorf("object%s %w", e.path(), err)
	}
	return e.out, nil
}

type encoder struct {
	out []byte
	// steps lead to the value that is being written. Each is a name or an index.
	steps []step
}

type step struct {
	name  string
	index int64
}

func (e *encoder) path() string {
	var path strings.Builder
	for _, s := range e.steps {
		if s.index < 0 {
			path.WriteString("." + s.name)
		} else {
			fmt.Fprintf(&path, "[%d]", s.index)
		}
	}
	return path.String()
}

func (e *encoder) value(value goja.Value) error {
	if len(e.out) > maxObjectBytes || len(e.steps) > maxObjectDepth {
		return io.ErrShortBuffer
	}
	if value == nil || goja.IsNull(value) || goja.IsUndefined(value) {
		e.out = append(e.out, "null"...)
		return nil
	}
	switch v := value.(type) {
	case *goja.Object:
		return e.composite(v)
	case *goja.Symbol:
		return errors.New("is a symbol, which JSON cannot hold")
	case goja.String:
		e.text(v.String())
		return nil
	}
	if goja.IsNaN(value) || goja.IsInfinity(value) {
		return fmt.Errorf("is %s, which JSON cannot hold", value)
	}
	if number, isFloat := value.Export().(float64); isFloat && number == math.Trunc(number) && math.Abs(number) < 1<<63 {
		e.out = strconv.AppendInt(e.out, int64(number), 10) // JavaScript would print 2**60 with zeros at its end.
	} else {
		e.out = append(e.out, value.String()...)
	}
	return nil
}

func (e *encoder) text(text string) {
	e.out, _ = jsontext.AppendQuote(e.out, text) // Half a surrogate pair becomes U+FFFD.
}

func (e *encoder) composite(object *goja.Object) error {
	switch class, goType := object.ClassName(), object.ExportType(); {
	case goType == reflect.TypeFor[*record]():
		r := object.Export().(*record)
		if r.unread == nil {
			return e.object(r.members)
		}
		e.out = append(e.out, r.unread...)
		return nil
	case class == "Array":
		return e.array(object)
	case class == "Date":
		return errors.New("is a Date; store its toISOString()")
	case class != "Object" || goType != reflect.TypeFor[map[string]any]():
		return errors.New("is neither a plain object nor an array, which are all that JSON can hold")
	}
	var members []member
	for _, name := range object.Keys() {
		members = append(members, member{name: name, value: object.Get(name)})
	}
	return e.object(members)
}

func (e *encoder) object(members []member) error {
	e.out = append(e.out, '{')
	for _, m := range members {
		if m.deleted() || goja.IsUndefined(m.value) {
			continue
		}
		e.separate()
		e.text(m.name)
		if e.out = append(append(e.out, ':'), m.json...); m.json != nil {
			continue
		}
		if err := e.member(step{m.name, -1}, m.value); err != nil {
			return err
		}
	}
	e.out = append(e.out, '}')
	return nil
}

func (e *encoder) array(array *goja.Object) error {
	e.out = append(e.out, '[')
	for i := range array.Get("length").ToInteger() {
		e.separate()
		if err := e.member(step{index: i}, array.Get(strconv.FormatInt(i, 10))); err != nil {
			return err
		}
	}
	e.out = append(e.out, ']')
	return nil
}

func (e *encoder) separate() {
	if last := e.out[len(e.out)-1]; last != '{' && last != '[' {
		e.out = append(e.out, ',')
	}
}

// member leaves its step in place if it fails.
func (e *encoder) member(s step, value goja.Value) error {
	e.steps = append(e.steps, s)
	if err := e.value(value); err != nil {
		return err
	}
	e.steps = e.steps[:len(e.steps)-1]
	return nil
}

func isPromise(object *goja.Object) bool {
	return object.ExportType() == reflect.TypeFor[*goja.Promise]()
}
