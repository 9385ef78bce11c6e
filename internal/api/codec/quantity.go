package codec

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"unicode"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/keelson-io/keelson/internal/skim"
)

// Parsing or comparing a quantity such as 1e2000000000 takes minutes and gigabytes.
const (
	maxQuantityDigits = 100
	maxExponentDigits = 3
)

// CheckQuantities refuses input that has an extreme number where the type has a quantity, without parsing it.
// The same text is fine anywhere else, so it is the decoder that tells: it gets a copy in which every extreme
// number is spoilt, and fails only if it takes one of them for a quantity.
func (in Input) CheckQuantities(like runtime.Object) error {
	var spoilt []byte
	spoil := func(at int, with string) {
		if spoilt == nil {
			spoilt = bytes.Clone(in.Data)
		}
		copy(spoilt[at:], with)
	}
	if !in.Binary {
		spoilJSON(in.Data, spoil)
	} else if hasQuantities(reflect.TypeOf(like)) {
		spoilProtobuf(in.Data, spoil)
	}
	if spoilt == nil {
		return nil
	}
	_, err := Input{Data: spoilt, Binary: in.Binary}.decode(reflect.New(reflect.TypeOf(like).Elem()).Interface().(runtime.Object))
	if errors.Is(err, resource.ErrFormatWrong) {
		return fmt.Errorf("a quantity is malformed, or has more than %d digits or more than %d in its exponent",
			maxQuantityDigits, maxExponentDigits)
	}
	return nil
}

// quantityHolders only remembers: the answer follows from the type alone.
var quantityHolders sync.Map

// hasQuantities reports whether a value of a type can hold one.
func hasQuantities(t reflect.Type) bool {
	known, ok := quantityHolders.Load(t)
	if !ok {
		known = reachesQuantity(t, map[reflect.Type]bool{})
		quantityHolders.Store(t, known)
	}
	return known.(bool)
}

func reachesQuantity(t reflect.Type, seen map[reflect.Type]bool) bool {
	if seen[t] {
		return false
	}
	switch seen[t] = true; t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return reachesQuantity(t.Elem(), seen)
	case reflect.Struct:
		found := t == reflect.TypeFor[resource.Quantity]()
		for i := 0; !found && i < t.NumField(); i++ {
			found = reachesQuantity(t.Field(i).Type, seen)
		}
		return found
	default:
		return false
	}
}

// hasExtreme reports whether a JSON value holds an extreme number, bare or as a string.
func hasExtreme(value []byte) (found bool) {
	spoilJSON(value, func(int, string) { found = true })
	return found
}

func spoilJSON(data []byte, spoil func(at int, with string)) {
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '"':
			end := skim.ClosingQuote(data, i)
			if isExtreme(data[i+1 : end]) {
				spoil(end-len(bytes.TrimLeftFunc(data[i+1:end], unicode.IsSpace)), "x")
			}
			i = end
		case c == '-' || isDigit(c):
			n := numberLength(data[i:])
			if isExtreme(data[i : i+n]) {
				spoil(i, `"x`)
				spoil(i+n-1, `"`)
			}
			i += n - 1
		}
	}
}

// spoilProtobuf looks at everything that could be a Quantity message: a string as field 1.
func spoilProtobuf(data []byte, spoil func(at int, with string)) {
	const stringField1 = 0x0a
	for i, c := range data {
		if c != stringField1 {
			continue
		}
		length, n := binary.Uvarint(data[i+1:])
		if start := i + 1 + n; n > 0 && length <= uint64(len(data)-start) && isExtreme(data[start:start+int(length)]) {
			spoil(start, "x")
		}
	}
}

func isExtreme(text []byte) bool {
	// Most strings start with a letter, which is neither space nor part of a number.
	if len(text) <= maxExponentDigits+1 || 'A' <= text[0] && text[0] <= 'z' && !inNumber(text[0]) {
		return false
	}
	text = bytes.TrimSpace(text)
	number := text[:numberLength(text)]
	if len(number) > maxQuantityDigits {
		return true
	}
	e := bytes.IndexAny(number, "eE")
	return e >= 0 && len(number) == len(text) && len(bytes.TrimLeft(number[e+1:], "+-0")) > maxExponentDigits
}

func numberLength(text []byte) (n int) {
	for n < len(text) && inNumber(text[n]) {
		n++
	}
	return n
}

func inNumber(c byte) bool {
	return isDigit(c) || c == '.' || c == '+' || c == '-' || c == 'e' || c == 'E'
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }
