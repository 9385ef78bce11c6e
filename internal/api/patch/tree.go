// Package patch applies JSON patches, merge patches and strategic merge patches to an object's JSON.
//
// Only the parts of the object that a patch names are decoded; the rest passes through as bytes. The result
// is not checked against the kind: that, and duplicate keys in the patch, are left to the caller. Every error
// is an API status in the 400s.
package patch

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/keelson-io/keelson/internal/api/plainjson"
)

// maxDepth is how deep a result may be nested. It is also the decoder's limit for a patch.
const maxDepth = 10000

// A tree is made of map[string]any, []any, string, bool, nil, numbers, and verbatim.
type object = map[string]any

// verbatim is JSON that is passed on as it came.
type verbatim = plainjson.Verbatim

// numbers says what form numbers take in a tree.
type numbers func(text []byte) (any, error)

// literal keeps a number as it was written.
func literal(text []byte) (any, error) { return verbatim(text), nil }

type decoder struct {
	*jsontext.Decoder
	text   []byte
	number numbers
}

// decode turns JSON into a tree that shares memory with it. Wherever guide has an object, the members that it
// does not mention stay verbatim.
func decode(text []byte, number numbers, guide any) (any, error) {
	if tree, ok := (plainjson.Reading{Number: number, Wants: mentions}).Tree(text, guide); ok {
		return tree, nil
	}
	return decodeIrregular(text, number, guide)
}

// decodeIrregular also takes repeated names, bad UTF-8 and deep nesting, and words errors.
func decodeIrregular(text []byte, number numbers, guide any) (any, error) {
	options := []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}
	d := decoder{jsontext.NewDecoder(bytes.NewBuffer(text), options...), text, number}
	tree, err := d.value(guide)
	if err != nil {
		return nil, err
	}
	if _, err := d.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, errors.New("unexpected text after the JSON value")
	}
	return tree, nil
}

func (d *decoder) value(guide any) (any, error) {
	if d.PeekKind() == '0' {
		text, err := d.verbatim()
		if err != nil {
			return nil, err
		}
		return d.number(text)
	}
	token, err := d.ReadToken()
	if err != nil {
		return nil, err
	}
	switch token.Kind() {
	case '{':
		wanted, _ := guide.(object)
		return d.object(wanted)
	case '[':
		return d.list()
	case '"':
		return token.String(), nil
	case 'n':
		return nil, nil
	default:
		return token.Bool(), nil
	}
}

func (d *decoder) object(guide object) (object, error) {
	members := object{}
	for {
		token, err := d.ReadToken()
		if err != nil || token.Kind() == '}' {
			return members, err
		}
		name := token.String()
		if guide == nil || mentions(guide, name) {
			members[name], err = d.value(guide[name])
		} else {
			members[name], err = d.verbatim()
		}
		if err != nil {
			return nil, err
		}
	}
}

func (d *decoder) list() ([]any, error) {
	items := []any{}
	for d.PeekKind() != ']' {
		item, err := d.value(nil)
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	_, err := d.ReadToken()
	return items, err
}

func (d *decoder) verbatim() (verbatim, error) {
	value, err := d.ReadValue()
	end := int(d.InputOffset())
	return d.text[end-len(value) : end], err
}

// mentions reports whether a patch may read or change a member, itself or through a directive.
func mentions(patch object, name string) bool {
	_, direct := patch[name]
	return direct || patch[orderPrefix+name] != nil || patch[deletePrefix+name] != nil
}

// decodeBoth decodes a patch that must be an object, and as much of current as it needs.
func decodeBoth(current, patch []byte, number numbers) (target, changes object, err error) {
	tree, err := decode(patch, number, nil)
	if err != nil {
		return nil, nil, apierrors.NewBadRequest("the patch is not valid JSON: " + err.Error())
	}
	changes, ok := tree.(object)
	if !ok {
		return nil, nil, apierrors.NewBadRequest("the patch must be a JSON object")
	}
	target, err = decodeCurrent(current, number, changes)
	return target, changes, err
}

func decodeCurrent(current []byte, number numbers, guide any) (object, error) {
	tree, err := decode(current, number, guide)
	if err != nil {
		return nil, apierrors.NewBadRequest("the object cannot be patched; replace it instead: " + err.Error())
	}
	target, _ := tree.(object)
	return target, nil
}

// encode returns a tree's JSON, with names in order. size is a guess at its length.
func encode(tree any, size int) ([]byte, error) {
	return appendTree(make([]byte, 0, size), tree, 0)
}

func appendTree(out []byte, tree any, depth int) ([]byte, error) {
	if depth > maxDepth {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("the patch nests the object deeper than %d levels", maxDepth))
	}
	switch value := tree.(type) {
	case object:
		return appendObject(out, value, depth)
	case []any:
		return appendList(out, value, depth)
	case verbatim:
		return append(out, value...), nil
	case string:
		return jsontext.AppendQuote(out, value)
	case int64:
		return strconv.AppendInt(out, value, 10), nil
	case float64:
		return jsontext.AppendFloat(out, value, 64), nil
	case bool:
		return strconv.AppendBool(out, value), nil
	default:
		return append(out, "null"...), nil
	}
}

func appendObject(out []byte, members object, depth int) (_ []byte, err error) {
	names := make([]string, 0, 16)
	for name := range members {
		names = append(names, name)
	}
	slices.Sort(names)
	out = append(out, '{')
	for i, name := range names {
		if i > 0 {
			out = append(out, ',')
		}
		if out, err = jsontext.AppendQuote(out, name); err != nil {
			return nil, err
		}
		if out, err = appendTree(append(out, ':'), members[name], depth+1); err != nil {
			return nil, err
		}
	}
	return append(out, '}'), nil
}

func appendList(out []byte, items []any, depth int) (_ []byte, err error) {
	out = append(out, '[')
	for i, item := range items {
		if i > 0 {
			out = append(out, ',')
		}
		if out, err = appendTree(out, item, depth+1); err != nil {
			return nil, err
		}
	}
	return append(out, ']'), nil
}
