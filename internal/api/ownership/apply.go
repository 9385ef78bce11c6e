package ownership

import (
	"maps"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	smd "sigs.k8s.io/structured-merge-diff/v6/schema"

	"github.com/keelson-io/keelson/internal/api/plainjson"
	"github.com/keelson-io/keelson/internal/untyped"
	"github.com/keelson-io/keelson/kind"
)

// applyDirectly returns what the library would make of the usual apply: one that gives up no field and changes none
// that another manager has. That is a plain merge, and leaves the others' entries as they are. Most of the library's
// time goes into finding that out by decoding every entry and pruning the object. It returns nil for any other apply,
// for any that would be refused, and for the few that a merger fails at.
func (t *Tracker) applyDirectly(f *family, live kind.Object, config map[string]any, manager string) kind.Object {
	recorded := live.GetManagedFields()
	if !t.isUsual(live, config, manager) {
		return nil
	}
	own := f.versions[t.kind.GroupVersion]
	m := merger{walk: walk{out: make([]byte, 0, 512)}, schema: own.mergeType.Schema}
	if m.check(own.mergeType.TypeRef, config); m.failed || t.kind.Definition != nil && !m.isCurrent(own.mergeType.TypeRef, recorded) {
		return nil
	}
	rules := m.resolve(own.mergeType.TypeRef).Map
	fieldsOf := func(members map[string]any) fieldSet {
		return m.set(func() { m.ownMembers(rules, members, own.unowned) })
	}
	entry := metav1.ManagedFieldsEntry{
		Manager: manager, Operation: metav1.ManagedFieldsOperationApply, APIVersion: t.apiVersion, Subresource: t.subresource,
		FieldsType: fieldsType,
	}
	owned := fieldsOf(config)
	others := make([]metav1.ManagedFieldsEntry, 0, len(recorded)+1)
	for _, e := range recorded {
		if e.Manager != manager || e.Operation != entry.Operation || e.Subresource != entry.Subresource {
			others = append(others, e)
		} else if givenUp, ok := fieldSet(e.FieldsV1.GetRawString()).without(owned); ok && givenUp == "" {
			entry.Time = e.Time
		} else {
			return nil
		}
	}
	if owned == "" || m.failed || rules.ElementRelationship == smd.Atomic {
		return nil
	}

	bare := withoutRecord(live)
	before, ok := treeOf(bare)
	if m.check(own.mergeType.TypeRef, before); !ok || m.failed {
		return nil
	}
	var after map[string]any
	touched := m.set(func() { after = m.mergeMembers(rules, before, config, own.unowned) })
	concerned := func(e metav1.ManagedFieldsEntry) bool { return fieldSet(e.FieldsV1.GetRawString()).meets(touched) }
	if m.failed || slices.ContainsFunc(others, concerned) {
		return nil
	}
	// Pruning empties a map that is applied again as an empty one, unless someone owns what it holds.
	if len(others) < len(recorded) && hasBlank(config) {
		if rest, ok := owned.without(fieldsOf(after)); !ok || rest != "" || m.failed {
			return nil
		}
	}
	var obj kind.Object
	if !m.changed {
		obj = bare.DeepCopyObject().(kind.Object)
	} else {
		if obj = own.New(); adopt(obj, after) != nil {
			return nil
		}
		f.Default(obj)
		entry.Time = &metav1.Time{Time: time.Now().UTC()}
	}
	entry.FieldsV1 = metav1.NewFieldsV1(string(owned))
	others = append(others, entry)
	slices.SortFunc(others, compareEntries)
	obj.SetManagedFields(others)
	return obj
}

// isUsual is false for a wrong type, for a record that is missing, given or unusual, and for kubectl's move from
// client-side apply.
func (t *Tracker) isUsual(live kind.Object, config map[string]any, manager string) bool {
	metadata, _ := config["metadata"].(map[string]any)
	annotations, _ := metadata["annotations"].(map[string]any)
	_, givesRecord := metadata["managedFields"]
	recorded := live.GetManagedFields()
	return manager != "" && config["apiVersion"] == t.apiVersion && config["kind"] == t.kind.Kind && len(metadata) > 0 && !givesRecord &&
		(len(recorded) > 0 || live == t.blank) && !slices.ContainsFunc(recorded, t.isForeign) &&
		annotations[corev1.LastAppliedConfigAnnotation] == nil && live.GetAnnotations()[corev1.LastAppliedConfigAnnotation] == ""
}

// hasBlank reports whether a JSON value holds null or an empty map.
func hasBlank(value any) bool {
	switch value := value.(type) {
	case []any:
		return slices.ContainsFunc(value, hasBlank)
	case map[string]any:
		for _, member := range value {
			if hasBlank(member) {
				return true
			}
		}
		return len(value) == 0
	}
	return value == nil
}

// treeOf returns an object as a JSON value, which shares the fields of a custom one.
func treeOf(obj kind.Object) (members map[string]any, ok bool) {
	custom, isCustom := obj.(*untyped.Object)
	if !isCustom {
		return members, recode(obj, &members)
	}
	if ok = recode(&metav1.PartialObjectMetadata{TypeMeta: custom.TypeMeta, ObjectMeta: custom.ObjectMeta}, &members); ok {
		maps.Copy(members, custom.Fields)
	}
	return members, ok
}

// adopt is fill for members that nothing else needs.
func adopt(obj kind.Object, members map[string]any) error {
	custom, isCustom := obj.(*untyped.Object)
	if !isCustom || !recode(members["metadata"], &custom.ObjectMeta) {
		return fill(obj, members)
	}
	custom.APIVersion, custom.Kind, custom.Fields = members["apiVersion"].(string), members["kind"].(string), members
	delete(members, "apiVersion")
	delete(members, "kind")
	delete(members, "metadata")
	return nil
}

func recode(from, into any) bool {
	data, ok := plainjson.Append(make([]byte, 0, 512), from)
	return ok && plainjson.Decode(data, into)
}

// withoutRecord returns a shallow copy of an object, without its managedFields.
func withoutRecord(obj kind.Object) kind.Object {
	clone := reflect.New(reflect.TypeOf(obj).Elem())
	clone.Elem().Set(reflect.ValueOf(obj).Elem())
	bare := clone.Interface().(kind.Object)
	bare.SetManagedFields(nil)
	return bare
}
