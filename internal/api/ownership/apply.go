package ownership

import (
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/typed"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"github.com/keelson-io/keelson/kind"
)

// applyDirectly returns what the library would make of the usual apply: one that gives up no field and changes none
// that another manager has. That is a plain merge, and leaves the others' entries as they are. Most of the library's
// time goes into finding that out by decoding every entry and pruning the object. It returns nil for any other apply,
// and for any that would be refused.
func (t *Tracker) applyDirectly(f *family, live kind.Object, config map[string]any, manager string) kind.Object {
	recorded := live.GetManagedFields()
	if !t.isUsual(live, config, manager) {
		return nil
	}
	own := f.versions[t.kind.GroupVersion]
	wanted, err := own.mergeType.FromUnstructured(config)
	if err != nil {
		return nil
	}
	fields, err := wanted.ToFieldSet()
	if err != nil {
		return nil
	}
	entry := metav1.ManagedFieldsEntry{
		Manager: manager, Operation: metav1.ManagedFieldsOperationApply, APIVersion: t.apiVersion, Subresource: t.subresource,
		FieldsType: fieldsType,
	}
	owned := own.textOf(fields)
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
	if owned == "" {
		return nil
	}

	bare := withoutRecord(live)
	before, err := f.ObjectToTyped(bare, typed.AllowDuplicates)
	if err != nil {
		return nil
	}
	after, err := before.Merge(wanted)
	if err != nil {
		return nil
	}
	// Pruning empties a map that is applied again as an empty one, unless someone owns what it holds.
	if len(others) < len(recorded) && hasBlank(config) && !own.isWithin(owned, after) {
		return nil
	}
	var obj kind.Object
	if value.Equals(before.AsValue(), after.AsValue()) {
		obj = bare.DeepCopyObject().(kind.Object)
	} else {
		members, _ := after.AsValue().Unstructured().(map[string]any)
		if obj = own.New(); own.concerns(others, before, after) || fill(obj, members) != nil {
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
	return manager != "" && config["apiVersion"] == t.apiVersion && config["kind"] == t.kind.Kind && !givesRecord &&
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

// isWithin reports whether applying the whole of an object would own all these fields.
func (v version) isWithin(owned fieldSet, obj *typed.TypedValue) bool {
	all, err := obj.ToFieldSet()
	if err != nil {
		return false
	}
	rest, ok := owned.without(v.textOf(all))
	return ok && rest == ""
}

// concerns reports whether a change may touch a field of one of the entries.
func (v version) concerns(entries []metav1.ManagedFieldsEntry, before, after *typed.TypedValue) bool {
	if len(entries) == 0 {
		return false
	}
	difference, err := before.Compare(after)
	if err != nil {
		return true
	}
	touched := v.textOf(difference.Modified.Union(difference.Added).Union(difference.Removed))
	return slices.ContainsFunc(entries, func(e metav1.ManagedFieldsEntry) bool {
		return fieldSet(e.FieldsV1.GetRawString()).meets(touched)
	})
}

// textOf returns those of the fields that a manager can own.
func (v version) textOf(fields *fieldpath.Set) fieldSet {
	if fields = fields.RecursiveDifference(v.unowned).Difference(v.untracked); fields.Empty() {
		return ""
	}
	text, _ := fields.ToJSON() // It fails only for values that are not JSON, and the merge then fails too.
	return fieldSet(text)
}

// withoutRecord returns a shallow copy of an object, without its managedFields.
func withoutRecord(obj kind.Object) kind.Object {
	clone := reflect.New(reflect.TypeOf(obj).Elem())
	clone.Elem().Set(reflect.ValueOf(obj).Elem())
	bare := clone.Interface().(kind.Object)
	bare.SetManagedFields(nil)
	return bare
}
