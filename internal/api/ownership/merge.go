package ownership

import (
	"cmp"
	"reflect"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	smd "sigs.k8s.io/structured-merge-diff/v6/schema"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"github.com/keelson-io/keelson/internal/untyped"
)

// merger does with JSON values what an apply needs, or the update of a custom object, and writes sets of fields as a walk does.
// It fails at what the library would refuse, and at what is rare: a key that is missing, repeated, or neither a string nor
// an integer, items that change places, and great depth. A value goes through check before anything else.
//
// Each skip holds the fields to leave out of the set, with all that is within them, and may be nil.
type merger struct {
	walk
	schema  *smd.Schema
	changed bool
	depth   int
}

// mergerDepth is how deep a merger goes. Each level of a fieldSet reads all that is below it again, which the library does not.
const mergerDepth = 32

// descend reports whether there is room for one more level. ascend must follow in both cases.
func (m *merger) descend() bool {
	m.depth++
	m.failed = m.failed || m.depth > mergerDepth
	return !m.failed
}

func (m *merger) ascend() { m.depth-- }

func (m *merger) resolve(ref smd.TypeRef) smd.Atom {
	atom, known := m.schema.Resolve(ref)
	m.failed = m.failed || !known || atom == smd.Atom{}
	return atom
}

func memberType(rules *smd.Map, name string) (_ smd.TypeRef, declared bool) {
	if f, ok := rules.FindField(name); ok {
		return f.Type, true
	}
	return rules.ElementType, false
}

// check fails unless a value has its type.
func (m *merger) check(ref smd.TypeRef, v any) {
	defer m.ascend()
	if !m.descend() {
		return
	}
	atom := m.resolve(ref)
	is := func(s smd.Scalar) bool {
		return atom.Scalar != nil && (*atom.Scalar == s || *atom.Scalar == smd.Untyped)
	}
	fits := v == nil
	switch v := v.(type) {
	case string:
		fits = is(smd.String)
	case bool:
		fits = is(smd.Boolean)
	case int64, float64:
		fits = is(smd.Numeric)
	case map[string]any:
		if fits = atom.Map != nil; fits {
			for name, member := range v {
				ref, _ := memberType(atom.Map, name)
				m.check(ref, member)
			}
		}
	case []any:
		if fits = atom.List != nil; fits {
			m.checkItems(atom.List, v)
		}
	}
	m.failed = m.failed || !fits
}

func (m *merger) checkItems(rules *smd.List, items []any) {
	for _, item := range items {
		m.check(rules.ElementType, item)
	}
	if m.failed || rules.ElementRelationship == smd.Atomic {
		return
	}
	m.failed = rules.ElementRelationship != smd.Associative
	keys := m.keysOf(rules)
	for _, item := range items {
		for i := range keys.count() {
			// Within one list a key has one type, so that its order is plain.
			key := keys.of(item, i)
			m.failed = m.failed || !isKey(key) || reflect.TypeOf(key) != reflect.TypeOf(keys.of(items[0], i))
		}
	}
	// A repeated key is refused also within an atomic value, which nothing else enters.
	if !m.failed {
		m.inOrder(keys, items)
	}
}

// isKey is false for an integer that the library rounds, as it reads keys back as floats.
func isKey(v any) bool {
	const exact = 1 << 53
	_, isText := v.(string)
	n, isInteger := v.(int64)
	return isText || isInteger && -exact <= n && n <= exact
}

// itemKeys identifies the items of a list. Those of a set have no names, and are their own one key.
type itemKeys struct {
	names []string
	item  *smd.Map
}

func (m *merger) keysOf(rules *smd.List) itemKeys {
	names := rules.Keys
	if !slices.IsSorted(names) {
		names = slices.Sorted(slices.Values(names))
	}
	return itemKeys{names, m.resolve(rules.ElementType).Map}
}

func (k itemKeys) count() int { return max(len(k.names), 1) }

func (k itemKeys) of(item any, i int) any {
	if len(k.names) == 0 {
		return item
	}
	members, isMap := item.(map[string]any)
	if key, given := members[k.names[i]]; given || !isMap {
		return key
	}
	f, _ := k.item.FindField(k.names[i])
	return f.Default
}

func (k itemKeys) compare(a, b any) (order int) {
	for i := 0; order == 0 && i < k.count(); i++ {
		x, y := k.of(a, i), k.of(b, i)
		order = cmp.Or(compareAs[string](x, y), compareAs[int64](x, y))
	}
	return order
}

// compareAs puts a value of another type before those of T.
func compareAs[T cmp.Ordered](a, b any) int {
	x, aIs := a.(T)
	y, bIs := b.(T)
	switch {
	case aIs == bIs:
		return cmp.Compare(x, y)
	case aIs:
		return 1
	}
	return -1
}

// inOrder returns items in the order of their keys, and fails if two share one.
func (m *merger) inOrder(keys itemKeys, items []any) []any {
	if !slices.IsSortedFunc(items, keys.compare) {
		items = slices.Clone(items)
		slices.SortFunc(items, keys.compare)
	}
	for i := 1; i < len(items); i++ {
		m.failed = m.failed || keys.compare(items[i-1], items[i]) == 0
	}
	return items
}

// writeKey is walk.itemKey for a JSON value.
func (m *merger) writeKey(keys itemKeys, item any) {
	start, plain := len(m.out), true
	scalar := func(v any) {
		if text, isText := v.(string); isText {
			plain = plain && isPlain(text)
			m.out = append(append(append(m.out, `\"`...), text...), `\"`...)
		} else {
			m.out = strconv.AppendInt(m.out, v.(int64), 10)
		}
	}
	if len(keys.names) == 0 {
		m.out = append(m.out, `"v:`...)
		scalar(item)
	} else {
		m.out = append(m.out, `"k:{`...)
		for i, name := range keys.names {
			scalar(name)
			m.out = append(m.out, ':')
			scalar(keys.of(item, i))
			m.out = append(m.out, ',')
		}
		m.out[len(m.out)-1] = '}'
	}
	if m.out = append(m.out, '"'); !plain {
		m.out = m.out[:start]
		m.element(keys.element(item))
	}
}

func (k itemKeys) element(item any) fieldpath.PathElement {
	if len(k.names) == 0 {
		return fieldpath.ValueElement(value.NewValueInterface(item))
	}
	fields := make([]value.Field, len(k.names))
	for i, name := range k.names {
		fields[i] = value.Field{Name: name, Value: value.NewValueInterface(k.of(item, i))}
	}
	return fieldpath.KeyElement(fields...)
}

func sortedNames(names []string, members map[string]any) []string {
	for name := range members {
		names = append(names, name)
	}
	slices.Sort(names)
	return names
}

// ownMembers writes the fields that applying a map owns.
func (m *merger) ownMembers(rules *smd.Map, members map[string]any, skip *fieldpath.Set) {
	for _, name := range sortedNames(make([]string, 0, 16), members) {
		start := len(m.out)
		ref, declared := memberType(rules, name)
		below, skipped := within(skip, name)
		inner, isMap := members[name].(map[string]any)
		m.anyName(name)
		if !m.own(ref, members[name], below, !declared || isMap && len(inner) == 0) || skipped {
			m.out = m.out[:start]
		}
	}
}

// own completes a member of the set, and reports whether there is one. itself is set if the value is owned even
// though it is a container.
func (m *merger) own(ref smd.TypeRef, v any, skip *fieldpath.Set, itself bool) bool {
	start := len(m.out)
	if m.out = append(m.out, ":{"...); itself {
		m.out = append(m.out, self+":{},"...)
	}
	first, atom := len(m.out), m.resolve(ref)
	if members, ok := v.(map[string]any); ok && atom.Map.ElementRelationship != smd.Atomic {
		m.ownMembers(atom.Map, members, skip)
	} else if items, ok := v.([]any); ok && atom.List.ElementRelationship != smd.Atomic {
		keys := m.keysOf(atom.List)
		for _, item := range m.inOrder(keys, items) {
			m.writeKey(keys, item)
			m.own(atom.List.ElementType, item, nil, true)
		}
	} else {
		itself = true
	}
	if len(m.out) == first {
		m.out = append(m.out[:start], ":{},"...)
		return itself
	}
	m.out = append(m.out[:len(m.out)-1], "},"...)
	return true
}

// absent stands for the live value of a field that is new.
type absent struct{}

// mergeMembers returns a map that shares values with given but none with live, and writes, in no order, the fields
// at or within which it differs from live.
func (m *merger) mergeMembers(rules *smd.Map, live, given map[string]any, skip *fieldpath.Set) map[string]any {
	merged := make(map[string]any, max(len(live), len(given)))
	for name, member := range given {
		old, had := live[name]
		if !had {
			old = absent{}
		}
		start := len(m.out)
		ref, _ := memberType(rules, name)
		below, skipped := within(skip, name)
		m.anyName(name)
		if merged[name] = m.merge(start, ref, old, member, below); skipped {
			m.out = m.out[:start]
		}
	}
	for name, member := range live {
		if _, done := merged[name]; !done {
			merged[name] = runtime.DeepCopyJSONValue(member)
		}
	}
	return merged
}

// merge completes the member whose key was written from start on, or takes the key back.
func (m *merger) merge(start int, ref smd.TypeRef, live, given any, skip *fieldpath.Set) (merged any) {
	atom := m.resolve(ref)
	oldMembers, _ := live.(map[string]any)
	oldItems, _ := live.([]any)
	members, isMap := given.(map[string]any)
	items, isList := given.([]any)

	m.out = append(m.out, ":{"...)
	first := len(m.out)
	// Beside a container that holds something, null is an empty one.
	switch {
	case len(oldMembers) > 0 && (isMap || given == nil) && atom.Map.ElementRelationship != smd.Atomic:
		merged = m.mergeMembers(atom.Map, oldMembers, members, skip)
	case len(oldItems) > 0 && (isList || given == nil && atom == smd.Atom{List: atom.List}) && atom.List.ElementRelationship != smd.Atomic:
		merged = m.mergeItems(atom.List, oldItems, items)
	case live == absent{} || !sameJSON(live, given):
		m.out, m.changed = append(m.out, "},"...), true
		return given
	default:
		merged = given
	}
	if len(m.out) == first {
		m.out = m.out[:start]
	} else {
		m.out = append(m.out[:len(m.out)-1], "},"...)
	}
	return merged
}

// mergeItems keeps the order of both lists. Between two items that they share, live's come first.
func (m *merger) mergeItems(rules *smd.List, live, given []any) []any {
	keys := m.keysOf(rules)
	has := func(sorted []any, item any) bool {
		_, found := slices.BinarySearchFunc(sorted, item, keys.compare)
		return found
	}
	olds, news := m.inOrder(keys, live), m.inOrder(keys, given)
	merged := make([]any, 0, max(len(live), len(given)))
	for !m.failed {
		for ; len(live) > 0 && !has(news, live[0]); live = live[1:] {
			merged = append(merged, runtime.DeepCopyJSONValue(live[0]))
		}
		if len(given) == 0 {
			break
		}
		var old any = absent{}
		if has(olds, given[0]) {
			old, live = live[0], live[1:]
			m.failed = keys.compare(old, given[0]) != 0
		}
		start := len(m.out)
		m.writeKey(keys, given[0])
		merged, given = append(merged, m.merge(start, rules.ElementType, old, given[0], nil)), given[1:]
	}
	return merged
}

// sameJSON takes 1 and 1.0 for the same.
func sameJSON(a, b any) bool {
	return untyped.Equal(a, b) || value.Equals(value.NewValueInterface(a), value.NewValueInterface(b))
}
