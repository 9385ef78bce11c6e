package ownership

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	smd "sigs.k8s.io/structured-merge-diff/v6/schema"
	"sigs.k8s.io/structured-merge-diff/v6/typed"
)

// shape joins a Go type to its merge type, so that objects can be compared without looking either up.
type shape struct {
	form form
	// fields are a record's, in the order of their names.
	fields []field
	// item is the shape of what a dictionary or a list holds.
	item *shape
	// keys identify the items of a list, in the order of their names. A set has none: its items are their own keys.
	keys []key
}

type form uint8

const (
	// A leaf is owned whole, whatever it holds.
	leaf form = iota
	record
	dictionary
	list
)

// field is a struct field that JSON shows.
type field struct {
	name                string
	index               []int
	omitEmpty, omitZero bool
	shape               *shape
}

// key is a string or integer field that identifies a list's items.
type key struct {
	field
	// fallback stands in for an absent field, if the schema gives one.
	fallback reflect.Value
}

// in returns the field's value in a struct. It is invalid if the struct is, or if JSON would omit the field.
func (f *field) in(parent reflect.Value) reflect.Value {
	if !parent.IsValid() {
		return parent
	}
	v := parent
	for _, i := range f.index {
		v = v.Field(i)
	}
	if f.omitEmpty && isEmpty(v) || f.omitZero && isZero(v) {
		return reflect.Value{}
	}
	return v
}

func isEmpty(v reflect.Value) bool {
	switch v.Kind() {
	case reflect.String, reflect.Slice, reflect.Map:
		return v.Len() == 0
	case reflect.Struct:
		return false
	default:
		return v.IsZero()
	}
}

func isZero(v reflect.Value) bool {
	if v.Kind() == reflect.Struct && v.CanAddr() {
		if own, ok := v.Addr().Interface().(interface{ IsZero() bool }); ok {
			return own.IsZero()
		}
	}
	return v.IsZero()
}

// compile returns the shape of a struct without the fields to skip, or nil if a shape cannot express it.
func compile(goType reflect.Type, mergeType typed.ParseableType, skip *fieldpath.Set) *shape {
	c := compiler{schema: mergeType.Schema, done: map[pairing]*shape{}}
	s := c.shape(goType, mergeType.TypeRef, skip)
	if c.failed {
		return nil
	}
	return s
}

type compiler struct {
	schema *smd.Schema
	done   map[pairing]*shape
	failed bool
}

type pairing struct {
	goType reflect.Type
	atom   smd.Atom
	skip   *fieldpath.Set
}

// shape takes nil for skip if nothing below is skipped.
func (c *compiler) shape(t reflect.Type, ref smd.TypeRef, skip *fieldpath.Set) *shape {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	atom, known := c.schema.Resolve(ref)
	if s := c.done[pairing{t, atom, skip}]; s != nil {
		return s
	}
	s := &shape{}
	c.done[pairing{t, atom, skip}] = s
	switch {
	case !known:
		c.failed = true
	case isAtomic(atom) || t == reflect.TypeFor[intstr.IntOrString]():
	case reflect.PointerTo(t).Implements(reflect.TypeFor[json.Marshaler]()):
		c.failed = true
	case t.Kind() == reflect.Struct && atom.Map != nil:
		s.form, s.fields = record, c.fields(t, atom.Map, skip)
	case skip != nil:
		c.failed = true
	case t.Kind() == reflect.Map && t.Key().Kind() == reflect.String && atom.Map != nil:
		s.form, s.item = dictionary, c.shape(t.Elem(), atom.Map.ElementType, nil)
	case t.Kind() == reflect.Slice && atom.List != nil:
		s.form, s.item, s.keys = list, c.shape(t.Elem(), atom.List.ElementType, nil), c.keys(t.Elem(), atom.List)
	default:
		c.failed = true
	}
	return s
}

func isAtomic(atom smd.Atom) bool {
	return (atom.Map == nil || atom.Map.ElementRelationship == smd.Atomic) &&
		(atom.List == nil || atom.List.ElementRelationship == smd.Atomic)
}

func (c *compiler) fields(t reflect.Type, rules *smd.Map, skip *fieldpath.Set) []field {
	var fields []field
	for _, f := range jsonFields(t, nil) {
		below, skipped := within(skip, f.name)
		if skipped {
			continue
		}
		rule, ok := rules.FindField(f.name)
		if !ok || !isPlain(f.name) {
			c.failed = true
			continue
		}
		f.shape = c.shape(t.FieldByIndex(f.index).Type, rule.Type, below)
		fields = append(fields, f)
	}
	slices.SortFunc(fields, func(a, b field) int { return strings.Compare(a.name, b.name) })
	return fields
}

// within returns what a set, which may be nil, has below a field, and whether it has the field itself.
func within(set *fieldpath.Set, name string) (below *fieldpath.Set, itself bool) {
	if set == nil {
		return nil, false
	}
	step := fieldpath.PathElement{FieldName: &name}
	below, _ = set.Children.Get(step)
	return below, set.Members.Has(step)
}

func (c *compiler) keys(item reflect.Type, rules *smd.List) []key {
	atom, _ := c.schema.Resolve(rules.ElementType)
	if len(rules.Keys) == 0 || item.Kind() != reflect.Struct || atom.Map == nil {
		c.failed = c.failed || len(rules.Keys) > 0 || !canBeKey(item)
		return nil
	}
	var keys []key
	for _, f := range jsonFields(item, nil) {
		if !slices.Contains(rules.Keys, f.name) {
			continue
		}
		t := item.FieldByIndex(f.index).Type
		if t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
		k := key{field: f}
		if rule, _ := atom.FindField(f.name); rule.Default != nil && reflect.TypeOf(rule.Default).ConvertibleTo(t) {
			k.fallback = reflect.ValueOf(rule.Default).Convert(t)
		}
		c.failed = c.failed || !canBeKey(t)
		keys = append(keys, k)
	}
	c.failed = c.failed || len(keys) != len(rules.Keys)
	slices.SortFunc(keys, func(a, b key) int { return strings.Compare(a.name, b.name) })
	return keys
}

func canBeKey(t reflect.Type) bool {
	return t.Kind() == reflect.String || t.Kind() == reflect.Int32 || t.Kind() == reflect.Int64
}

// jsonFields returns the fields of a struct and of those it inlines. at is where the struct lies in its parent.
func jsonFields(t reflect.Type, at []int) []field {
	var fields []field
	for i := range t.NumField() {
		f, index := t.Field(i), append(slices.Clip(at), i)
		tag := strings.Split(f.Tag.Get("json"), ",")
		switch name := tag[0]; {
		case name == "-" || !f.IsExported():
		case name == "" && f.Anonymous && f.Type.Kind() == reflect.Struct:
			fields = append(fields, jsonFields(f.Type, index)...)
		default:
			fields = append(fields, field{
				name: name, index: index,
				omitEmpty: slices.Contains(tag[1:], "omitempty"), omitZero: slices.Contains(tag[1:], "omitzero"),
			})
		}
	}
	return fields
}
