package worker

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"math/big"
	"reflect"
	"strconv"
	"strings"

	"github.com/dop251/goja"
	"github.com/go-json-experiment/json/jsontext"
)

// JSON.parse and JSON.stringify would round large integers, and quietly turn mistakes such as NaN into null. So objects
// cross in this file's way: an integer that a Number cannot hold is a BigInt, and what JSON cannot hold is an error.

const (
	maxSafeInteger = 1<<53 - 1
	// The server takes no object that is larger or deeper.
	maxObjectBytes = 3 << 20
	maxObjectDepth = 10_000
)

// decode returns null for no data.
func decode(vm *goja.Runtime, data []byte) (goja.Value, error) {
	if len(data) == 0 {
		return goja.Null(), nil
	}
	d := decoder{vm, jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))}
	return d.value()
}

type decoder struct {
	vm *goja.Runtime
	in *jsontext.Decoder
}

func (d decoder) value() (goja.Value, error) {
	token, err := d.in.ReadToken()
	if err != nil {
		return nil, err
	}
	switch token.Kind() {
	case '{':
		return d.object()
	case '[':
		return d.array()
	case '"':
		return d.vm.ToValue(token.String()), nil
	case '0':
		return d.number(token.String()), nil
	case 't', 'f':
		return d.vm.ToValue(token.Bool()), nil
	}
	return goja.Null(), nil
}

func (d decoder) object() (goja.Value, error) {
	object := d.vm.NewObject()
	for {
		token, err := d.in.ReadToken()
		if err != nil || token.Kind() == '}' {
			return object, err
		}
		name := token.String()
		member, err := d.value()
		if err != nil {
			return nil, err
		}
		// Assigning would give "__proto__" its other meaning.
		if err := object.DefineDataProperty(name, member, goja.FLAG_TRUE, goja.FLAG_TRUE, goja.FLAG_TRUE); err != nil {
			return nil, err
		}
	}
}

func (d decoder) array() (goja.Value, error) {
	var items []any
	for d.in.PeekKind() != ']' {
		item, err := d.value()
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	_, err := d.in.ReadToken()
	return d.vm.NewArray(items...), err
}

func (d decoder) number(text string) goja.Value {
	if strings.ContainsAny(text, ".eE") {
		value, _ := strconv.ParseFloat(text, 64) // The server has read it as one before.
		return d.vm.ToValue(value)
	}
	if value, err := strconv.ParseInt(text, 10, 64); err == nil && -maxSafeInteger <= value && value <= maxSafeInteger {
		return d.vm.ToValue(value)
	}
	value, _ := new(big.Int).SetString(text, 10)
	return d.vm.ToValue(value)
}

// encode must run within Runtime.Try, because a member may be a getter that throws.
func encode(value goja.Value, sizeHint int) ([]byte, error) {
	e := encoder{out: make([]byte, 0, sizeHint+sizeHint/4)}
	err := e.value(value)
	if errors.Is(err, io.ErrShortBuffer) {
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
	switch class := object.ClassName(); {
	case class == "Array":
		return e.array(object)
	case class == "Date":
		return errors.New("is a Date; store its toISOString()")
	case class != "Object" || object.ExportType() != reflect.TypeFor[map[string]any]():
		return errors.New("is neither a plain object nor an array, which are all that JSON can hold")
	}
	e.out = append(e.out, '{')
	for _, name := range object.Keys() {
		member := object.Get(name)
		if member == nil || goja.IsUndefined(member) {
			continue
		}
		e.separate()
		e.text(name)
		e.out = append(e.out, ':')
		if err := e.member(step{name, -1}, member); err != nil {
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
