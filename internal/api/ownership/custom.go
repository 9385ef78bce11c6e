package ownership

import (
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	smd "sigs.k8s.io/structured-merge-diff/v6/schema"

	"github.com/keelson-io/keelson/kind"
)

// compareCustom is walk.compare for a kind that has no Go type. It fails where a merger does, and at a value that turns
// into another sort of value, such as a map into null.
func (t *Tracker) compareCustom(live, obj kind.Object) (changed, removed fieldSet, ok bool) {
	f, err := t.family()
	if err != nil {
		return "", "", false
	}
	own := f.versions[t.kind.GroupVersion]
	root := own.mergeType.TypeRef
	m := merger{walk: walk{out: make([]byte, 0, 512), withChanges: true}, schema: own.mergeType.Schema}
	before, oldOK := treeOf(withoutRecord(live))
	after, newOK := treeOf(withoutRecord(obj))
	m.check(root, before)
	m.check(root, after)
	rules := m.resolve(root).Map
	if !oldOK || !newOK || m.failed || rules.ElementRelationship == smd.Atomic || !m.isCurrent(root, live.GetManagedFields()) {
		return "", "", false
	}
	changed = m.set(func() { m.compareMembers(rules, before, after, own.unowned) })
	if m.sawRemoval {
		m.withChanges = false
		removed = m.set(func() { m.compareMembers(rules, after, before, own.unowned) })
	}
	return changed, removed, !m.failed
}

// compareMembers is walk.dictionary for a JSON value.
func (m *merger) compareMembers(rules *smd.Map, before, after map[string]any, skip *fieldpath.Set) {
	unmatched := len(before)
	for _, name := range sortedNames(make([]string, 0, 16), after) {
		old, had := before[name]
		if had {
			unmatched--
		} else {
			old = absent{}
		}
		if below, skipped := within(skip, name); !skipped {
			start := len(m.out)
			ref, _ := memberType(rules, name)
			m.anyName(name)
			m.compareValues(start, ref, old, after[name], below)
		}
	}
	m.sawRemoval = m.sawRemoval || unmatched > 0
}

// compareItems is walk.list for a JSON value.
func (m *merger) compareItems(rules *smd.List, before, after []any) {
	keys := m.keysOf(rules)
	olds, unmatched := m.inOrder(keys, before), len(before)
	for _, item := range m.inOrder(keys, after) {
		var old any = absent{}
		if i, found := slices.BinarySearchFunc(olds, item, keys.compare); found {
			old = olds[i]
			unmatched--
		}
		start := len(m.out)
		m.writeKey(keys, item)
		m.compareValues(start, rules.ElementType, old, item, nil)
	}
	m.sawRemoval = m.sawRemoval || unmatched > 0
}

// compareValues completes the member whose key was written from start on, or takes the key back.
func (m *merger) compareValues(start int, ref smd.TypeRef, before, after any, skip *fieldpath.Set) {
	atom, owned := m.resolve(ref), before == absent{}
	oldMembers, wasMap := before.(map[string]any)
	oldItems, wasList := before.([]any)
	members, isMap := after.(map[string]any)
	items, isList := after.([]any)
	m.failed = m.failed || !owned && (wasMap != isMap || wasList != isList)

	value := len(m.out)
	if m.out = append(m.out, ":{"...); owned {
		m.out = append(m.out, self+":{},"...)
	}
	first := len(m.out)
	switch {
	case isMap && atom.Map.ElementRelationship != smd.Atomic:
		m.compareMembers(atom.Map, oldMembers, members, skip)
	case isList && atom.List.ElementRelationship != smd.Atomic:
		m.compareItems(atom.List, oldItems, items)
	default:
		owned = owned || m.withChanges && !sameJSON(before, after)
	}
	switch {
	case len(m.out) > first:
		m.out = append(m.out[:len(m.out)-1], "},"...)
	case owned:
		m.out = append(m.out[:value], ":{},"...)
	default:
		m.out = m.out[:start]
	}
}

// isCurrent is false if an entry has fields within a value that the schema has since made atomic. The library rewrites such an entry.
func (m *merger) isCurrent(root smd.TypeRef, entries []metav1.ManagedFieldsEntry) bool {
	return !slices.ContainsFunc(entries, func(e metav1.ManagedFieldsEntry) bool {
		return !m.allows(root, fieldSet(e.FieldsV1.GetRawString()))
	})
}

// allows reports whether a type has room for a set of fields within it.
func (m *merger) allows(ref smd.TypeRef, set fieldSet) bool {
	if set == "{}" {
		return true
	}
	defer m.ascend()
	if !m.descend() {
		return false
	}
	atom, _ := m.schema.Resolve(ref)
	members := set.split()
	return members != nil && !slices.ContainsFunc(members, func(inner member) bool {
		switch {
		case inner.key == self:
			return false
		case !strings.HasPrefix(inner.key, `"f:`):
			return atom.List == nil || atom.List.ElementRelationship == smd.Atomic || !m.allows(atom.List.ElementType, inner.set)
		case atom.Map == nil || atom.Map.ElementRelationship == smd.Atomic:
			return true
		}
		name := inner.key[len(`"`) : len(inner.key)-len(`"`)]
		if strings.Contains(name, `\`) {
			unquoted, _ := jsontext.AppendUnquote(nil, inner.key)
			name = string(unquoted)
		}
		ref, _ := memberType(atom.Map, strings.TrimPrefix(name, "f:"))
		return !m.allows(ref, inner.set)
	})
}
