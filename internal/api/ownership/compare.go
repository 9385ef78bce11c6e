package ownership

import (
	"cmp"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

// compare returns the fields that after adds or changes, and those that it removes. It fails if a list has
// two items with one key, or one with no key. A walk can be used again, for the sake of its buffer.
func (w *walk) compare(s *shape, before, after any) (changed, removed fieldSet, ok bool) {
	old, current := reflect.ValueOf(before).Elem(), reflect.ValueOf(after).Elem()
	*w = walk{out: w.out, withChanges: true}
	changed = w.set(func() { w.record(s, old, current) })
	if w.sawRemoval {
		w.withChanges = false
		removed = w.set(func() { w.record(s, current, old) })
	}
	return changed, removed, !w.failed
}

// walk writes, as fieldsV1, what one value has and another has not. An invalid reflect.Value is an absent one.
// Each member that it writes ends with a comma.
type walk struct {
	out []byte
	// withChanges adds the leaves that both have, with different values.
	withChanges bool

	sawRemoval, failed bool
}

// set returns the set whose top level's members write writes.
func (w *walk) set(write func()) fieldSet {
	w.out = append(w.out[:0], '{')
	if write(); len(w.out) == 1 {
		return ""
	}
	w.out[len(w.out)-1] = '}'
	return fieldSet(w.out)
}

// member completes the member whose key was written from start on, or takes the key back. A new leaf needs no value.
func (w *walk) member(start int, s *shape, before, after reflect.Value) {
	owned := !before.IsValid()
	if s.form == leaf {
		owned = owned || w.withChanges && !sameLeaf(before, after)
	} else {
		if w.children(s, before, after) {
			return
		}
		// null and an empty container differ as leaves do.
		owned = owned || w.withChanges && isNull(before) != isNull(after) && s.holdsNothing(before)
	}
	if owned {
		w.out = append(w.out, ":{},"...)
	} else {
		w.out = w.out[:start]
	}
}

// children writes the value of a container's member, unless it would hold no children.
func (w *walk) children(s *shape, before, after reflect.Value) bool {
	start := len(w.out)
	w.out = append(w.out, ":{"...)
	if !before.IsValid() {
		w.out = append(w.out, self+":{},"...)
	}
	first := len(w.out)
	switch before, after = reflect.Indirect(before), reflect.Indirect(after); s.form {
	case record:
		w.record(s, before, after)
	case dictionary:
		w.dictionary(s, before, after)
	default:
		w.list(s, before, after)
	}
	if len(w.out) == first {
		w.out = w.out[:start]
		return false
	}
	w.out = append(w.out[:len(w.out)-1], "},"...)
	return true
}

func (w *walk) record(s *shape, before, after reflect.Value) {
	for i := range s.fields {
		f := &s.fields[i]
		old, current := f.in(before), f.in(after)
		if !current.IsValid() {
			w.sawRemoval = w.sawRemoval || old.IsValid()
			continue
		}
		start := len(w.out)
		w.name(f.name)
		w.member(start, f.shape, old, current)
	}
}

func (w *walk) dictionary(s *shape, before, after reflect.Value) {
	unmatched := length(before)
	if length(after) == 0 {
		w.sawRemoval = w.sawRemoval || unmatched > 0
		return
	}
	// Reflection would allocate for every key and value that it hands out.
	key, names := reflect.New(after.Type().Key()).Elem(), make([]string, 0, 16)
	for members := after.MapRange(); members.Next(); {
		key.SetIterKey(members)
		names = append(names, key.String())
	}
	slices.Sort(names)
	for _, name := range names {
		var old, current reflect.Value
		if key.SetString(name); unmatched > 0 {
			if old = before.MapIndex(key); old.IsValid() {
				unmatched--
			}
		}
		if old.IsValid() || s.item.form != leaf {
			current = after.MapIndex(key)
		}
		start := len(w.out)
		w.anyName(name)
		w.member(start, s.item, old, current)
	}
	w.sawRemoval = w.sawRemoval || unmatched > 0
}

func (w *walk) list(s *shape, before, after reflect.Value) {
	olds, items := w.sorted(s, before), w.sorted(s, after)
	if w.failed {
		return
	}
	unmatched := len(olds)
	for _, item := range items {
		var old reflect.Value
		if i, found := slices.BinarySearchFunc(olds, item, s.compareItems); found {
			old = olds[i]
			unmatched--
		}
		start := len(w.out)
		w.itemKey(s, item)
		w.member(start, s.item, old, item)
	}
	w.sawRemoval = w.sawRemoval || unmatched > 0
}

// sorted returns a list's items in the order of their keys.
func (w *walk) sorted(s *shape, list reflect.Value) []reflect.Value {
	items := make([]reflect.Value, length(list))
	for i := range items {
		items[i] = list.Index(i)
		if slices.ContainsFunc(s.keys, func(k key) bool { return !k.of(items[i]).IsValid() }) {
			w.failed = true
			return nil
		}
	}
	slices.SortFunc(items, s.compareItems)
	for i := 1; i < len(items); i++ {
		w.failed = w.failed || s.compareItems(items[i-1], items[i]) == 0
	}
	return items
}

func (k *key) of(item reflect.Value) reflect.Value {
	if v := k.in(item); v.IsValid() {
		return reflect.Indirect(v)
	}
	return k.fallback
}

func (s *shape) compareItems(a, b reflect.Value) int {
	if s.keys == nil {
		return compareScalars(a, b)
	}
	for i := range s.keys {
		if order := compareScalars(s.keys[i].of(a), s.keys[i].of(b)); order != 0 {
			return order
		}
	}
	return 0
}

func compareScalars(a, b reflect.Value) int {
	if a.Kind() == reflect.String {
		return strings.Compare(a.String(), b.String())
	}
	return cmp.Compare(a.Int(), b.Int())
}

func (w *walk) name(plain string) {
	w.out = append(append(append(w.out, `"f:`...), plain...), '"')
}

func (w *walk) anyName(name string) {
	if isPlain(name) {
		w.name(name)
	} else {
		w.element(fieldpath.FieldNameElement(name))
	}
}

func (w *walk) itemKey(s *shape, item reflect.Value) {
	start, plain := len(w.out), true
	scalar := func(v reflect.Value) {
		if v.Kind() != reflect.String {
			w.out = strconv.AppendInt(w.out, v.Int(), 10)
			return
		}
		plain = plain && isPlain(v.String())
		w.out = append(append(append(w.out, `\"`...), v.String()...), `\"`...)
	}
	if s.keys == nil {
		w.out = append(w.out, `"v:`...)
		scalar(item)
	} else {
		w.out = append(w.out, `"k:{`...)
		for i := range s.keys {
			w.out = append(append(append(w.out, `\"`...), s.keys[i].name...), `\":`...)
			scalar(s.keys[i].of(item))
			w.out = append(w.out, ',')
		}
		w.out[len(w.out)-1] = '}'
	}
	w.out = append(w.out, '"')
	if !plain {
		w.out = w.out[:start]
		w.element(s.elementOf(item))
	}
}

func (s *shape) elementOf(item reflect.Value) fieldpath.PathElement {
	if s.keys == nil {
		return fieldpath.ValueElement(libraryValue(item))
	}
	fields := make([]value.Field, len(s.keys))
	for i, k := range s.keys {
		fields[i] = value.Field{Name: k.name, Value: libraryValue(k.of(item))}
	}
	return fieldpath.KeyElement(fields...)
}

// element has the library write a key that needs escaping.
func (w *walk) element(element fieldpath.PathElement) {
	text, err := fieldpath.NewSet(fieldpath.Path{element}).ToJSON()
	if err != nil {
		w.failed = true
		return
	}
	w.out = append(w.out, text[len("{"):len(text)-len(":{}}")]...)
}

// isPlain reports whether every JSON encoder writes text as it is.
func isPlain(text string) bool {
	for _, c := range []byte(text) {
		if c < ' ' || c > '~' || c == '"' || c == '\\' || c == '<' || c == '>' || c == '&' {
			return false
		}
	}
	return true
}

// sameLeaf reports whether two values have the same JSON.
func sameLeaf(a, b reflect.Value) bool {
	if a.Kind() == reflect.Pointer && !a.IsNil() && !b.IsNil() {
		a, b = a.Elem(), b.Elem()
	}
	switch a.Kind() {
	case reflect.String, reflect.Bool, reflect.Int32, reflect.Int64:
		return a.Equal(b)
	default:
	}
	x, y := a.Interface(), b.Interface()
	switch x := x.(type) {
	case metav1.Time:
		return sameTime(x.Time, y.(metav1.Time).Time, time.Second)
	case metav1.MicroTime:
		return sameTime(x.Time, y.(metav1.MicroTime).Time, time.Microsecond)
	}
	return reflect.DeepEqual(x, y) || value.Equals(libraryValue(a), libraryValue(b))
}

func sameTime(a, b time.Time, precision time.Duration) bool {
	return a.IsZero() == b.IsZero() && a.Truncate(precision).Equal(b.Truncate(precision))
}

// libraryValue panics, as the library does for the values within, if v cannot be turned into JSON.
func libraryValue(v reflect.Value) value.Value {
	if v.Kind() != reflect.Pointer {
		clone := reflect.New(v.Type())
		clone.Elem().Set(v)
		v = clone
	}
	if v.IsNil() {
		return value.NewValueInterface(nil)
	}
	converted, err := value.NewValueReflect(v.Interface())
	if err != nil {
		panic(err)
	}
	return converted
}

func isNull(container reflect.Value) bool {
	return container.Kind() != reflect.Struct && container.IsNil()
}

func (s *shape) holdsNothing(container reflect.Value) bool {
	container = reflect.Indirect(container)
	if s.form != record {
		return length(container) == 0
	}
	return !slices.ContainsFunc(s.fields, func(f field) bool { return f.in(container).IsValid() })
}

func length(container reflect.Value) int {
	if !container.IsValid() {
		return 0
	}
	return container.Len()
}
