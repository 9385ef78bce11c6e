package gokind

import (
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/internal/api/schema"
	"github.com/keelson-io/keelson/internal/fieldpath"
	"github.com/keelson-io/keelson/internal/refs"
	"github.com/keelson-io/keelson/kind"
)

// goType refuses a type whose values would not come back from the store as they went in, or could not be merged.
func (c *checker) goType(t reflect.Type) {
	embeds := func(i int, want reflect.Type, name string) bool {
		return t.Kind() == reflect.Struct && t.NumField() > i && t.Field(i).Anonymous && t.Field(i).Type == want && jsonName(t.Field(i)) == name
	}
	if !embeds(0, reflect.TypeFor[metav1.TypeMeta](), "") || !embeds(1, reflect.TypeFor[metav1.ObjectMeta](), "metadata") {
		c.refuse("%s must begin with metav1.TypeMeta `json:\",inline\"` and then metav1.ObjectMeta `json:\"metadata\"`", t)
		return
	}
	if encodesItself(t) {
		c.refuse("%s must not encode itself; give MarshalJSON to the types of its fields", t)
	}
	for f := range t.Fields() {
		if f.Index[0] > 1 && (f.Anonymous || !f.IsExported()) {
			c.refuse("%s.%s is embedded or unexported; make it an ordinary exported field", t, f.Name)
			return
		}
	}
	c.value(t.String(), t, map[reflect.Type]bool{})
}

func jsonName(f reflect.StructField) string {
	name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
	return name
}

func hasStatus(t reflect.Type) bool {
	f, ok := t.FieldByName("Status")
	return ok && jsonName(f) == "status"
}

func encodesItself(t reflect.Type) bool {
	p := reflect.PointerTo(t)
	return p.Implements(reflect.TypeFor[json.Marshaler]()) || p.Implements(reflect.TypeFor[encoding.TextMarshaler]())
}

func (c *checker) value(at string, t reflect.Type, seen map[reflect.Type]bool) {
	if seen[t] || encodesItself(t) || schema.Generated(t) != "" {
		return
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Struct:
		c.fields(at, t, seen, map[string]bool{})
	case reflect.Map:
		if t.Key().Kind() != reflect.String {
			c.refuse("%s has keys of type %s; use strings", at, t.Key())
		}
		c.value(at, t.Elem(), seen)
	case reflect.Pointer, reflect.Slice:
		c.value(at, t.Elem(), seen)
	case reflect.Interface:
		c.refuse("%s is an interface, in which large integers would be rounded; use runtime.RawExtension", at)
	case reflect.Array:
		c.refuse("%s is an array, which drops the items that do not fit; use a slice", at)
	case reflect.Uint, reflect.Uint64, reflect.Uintptr:
		c.refuse("%s is a %s, whose large values clients would round; use int64", at, t.Kind())
	case reflect.Chan, reflect.Func, reflect.Complex64, reflect.Complex128, reflect.UnsafePointer:
		c.refuse("%s is a %s, which JSON cannot hold", at, t.Kind())
	default:
	}
}

func (c *checker) fields(parent string, t reflect.Type, seen map[reflect.Type]bool, taken map[string]bool) {
	for f := range t.Fields() {
		at, name := parent+"."+f.Name, jsonName(f)
		switch {
		case name == "-" || !f.IsExported() && !f.Anonymous:
		case f.Anonymous && name == "" && (!f.IsExported() || f.Type.Kind() != reflect.Struct):
			c.refuse("%s is embedded, so it must be an exported struct and no pointer", at)
		case f.Anonymous && name == "":
			c.fields(at, f.Type, seen, taken)
		case name == "":
			c.refuse("%s needs a name in JSON, such as `json:\"%s\"`", at, strings.ToLower(f.Name[:1])+f.Name[1:])
		case taken[name]:
			c.refuse("%s has the JSON name %q, and so has another field", at, name)
		case slices.Contains(strings.Split(f.Tag.Get("json"), ",")[1:], "string"):
			c.refuse(`%s has the JSON option "string", which apply does not know; give it a type that is a string`, at)
		default:
			taken[name] = true
			c.listKeys(at, f)
			c.value(at, f.Type, seen)
		}
	}
}

func (c *checker) listKeys(at string, f reflect.StructField) {
	keys := f.Tag.Get("patchMergeKey")
	if keys == "" {
		if f.Tag.Get("patchStrategy") == "merge" && (f.Type.Kind() != reflect.Slice || !isScalar(typeAt(f.Type.Elem(), nil))) &&
			f.Type != reflect.TypeFor[[]metav1.Condition]() {
			c.refuse(`%s has the patchStrategy "merge", so it must be a slice of strings or numbers, or have a patchMergeKey`, at)
		}
		return
	}
	for key := range strings.SplitSeq(keys, ",") {
		if t := typeAt(f.Type, fieldpath.Path{{Index: fieldpath.Each}, {Member: key}}); !isScalar(t) || f.Type.Kind() != reflect.Slice {
			c.refuse("%s has the patchMergeKey %q, so it must be a slice of structs with that string or number", at, key)
		}
	}
}

func isScalar(t reflect.Type) bool {
	return t != nil && (t.Kind() == reflect.String || reflect.Bool <= t.Kind() && t.Kind() <= reflect.Float64)
}

// typeAt returns the type of the values at a path, or nil. It stops at a type that encodes itself.
func typeAt(t reflect.Type, path fieldpath.Path) reflect.Type {
	for t != nil && t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t == nil || len(path) == 0 || encodesItself(t) {
		return t
	}
	switch step := path[0]; {
	case t.Kind() == reflect.Struct:
		return typeAt(schema.Fields(t)[step.Member].Type, path[1:])
	case t.Kind() == reflect.Slice && step.Member == "", t.Kind() == reflect.Map && (step.Member != "" || step.Index == fieldpath.Each):
		return typeAt(t.Elem(), path[1:])
	}
	return nil
}

// CheckReferences returns what is wrong with the references that a kind with a Go type declares.
func CheckReferences(k *kind.Kind) []error {
	return refs.Check(k.References, func(path fieldpath.Path) refs.Shape { return shapeAt(reflect.TypeOf(k.New()), path) })
}

func shapeAt(root reflect.Type, path fieldpath.Path) refs.Shape {
	switch t := typeAt(root, path); {
	case t == nil:
		return refs.Absent
	case t.Kind() == reflect.String:
		return refs.Name
	case typeAt(t, fieldpath.Path{{Member: "name"}}) != nil:
		return refs.Named
	}
	return refs.Other
}
