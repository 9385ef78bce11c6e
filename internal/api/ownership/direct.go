package ownership

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/keelson-io/keelson/kind"
)

const (
	fieldsType = "FieldsV1"
	// maxUpdaters is the number of Update entries beyond which the library folds the oldest into one.
	maxUpdaters = 10
)

// untracked returns the fields that no manager ever owns.
func untracked() *fieldpath.Set {
	return pathSet([]string{
		"apiVersion", "kind", "metadata.name", "metadata.namespace", "metadata.uid", "metadata.selfLink",
		"metadata.creationTimestamp", "metadata.generation", "metadata.resourceVersion", "metadata.managedFields",
	})
}

// updateDirectly returns the managedFields that the library would give obj, without converting either object
// and without decoding the entries that the write leaves alone. It declines what is rare: a client that edits
// the record, entries in another version, too many managers, and list items that share a key.
func (t *Tracker) updateDirectly(live, obj kind.Object, manager string) (entries []metav1.ManagedFieldsEntry, ok bool) {
	recorded, sent := live.GetManagedFields(), obj.GetManagedFields()
	edited := t.subresource == "" && sent != nil && (len(sent) == 0 || !slices.EqualFunc(sent, recorded, sameEntry))
	if t.shape == nil && t.kind.Definition == nil || manager == "" || edited || slices.ContainsFunc(recorded, t.isForeign) {
		return nil, false
	}
	if len(recorded) == 0 && live.GetUID() != "" {
		// Once the record has been cleared, only an apply starts it again.
		return nil, true
	}
	changed, removed, ok := t.compare(live, obj)
	if !ok {
		return nil, false
	}
	if entries, ok = t.reassign(recorded, manager, changed, removed); !ok {
		return nil, false
	}
	updaters := 0
	for _, e := range entries {
		if e.Operation == metav1.ManagedFieldsOperationUpdate {
			updaters++
		}
	}
	slices.SortFunc(entries, compareEntries)
	return entries, updaters <= maxUpdaters
}

func (t *Tracker) compare(live, obj kind.Object) (changed, removed fieldSet, ok bool) {
	if t.kind.Definition != nil {
		return t.compareCustom(live, obj)
	}
	w := t.walks.Get().(*walk)
	defer t.walks.Put(w)
	return w.compare(t.shape, live, obj)
}

// reassign takes the removed fields from everyone, and moves the changed ones to manager.
func (t *Tracker) reassign(
	recorded []metav1.ManagedFieldsEntry, manager string, changed, removed fieldSet,
) (entries []metav1.ManagedFieldsEntry, ok bool) {
	var kept fieldSet
	for _, e := range recorded {
		before := fieldSet(e.FieldsV1.GetRawString())
		after, ok := before.without(removed)
		if !ok || len(before) <= len("{}") {
			return nil, false
		}
		own := e.Manager == manager && e.Subresource == t.subresource && e.Operation == metav1.ManagedFieldsOperationUpdate
		if own && changed != "" {
			kept = after
			continue
		}
		if after, ok = after.without(changed); !ok {
			return nil, false
		}
		if after != before {
			e.FieldsV1 = metav1.NewFieldsV1(string(after))
		}
		if after != "" {
			entries = append(entries, e)
		}
	}
	if changed == "" {
		return entries, true
	}
	owned, ok := kept.with(changed)
	return append(entries, metav1.ManagedFieldsEntry{
		Manager: manager, Operation: metav1.ManagedFieldsOperationUpdate, APIVersion: t.apiVersion, Subresource: t.subresource,
		Time: &metav1.Time{Time: time.Now().UTC()}, FieldsType: fieldsType, FieldsV1: metav1.NewFieldsV1(string(owned)),
	}), ok
}

// isForeign reports whether an entry is anything but a usual one in the tracker's version.
func (t *Tracker) isForeign(e metav1.ManagedFieldsEntry) bool {
	known := e.Operation == metav1.ManagedFieldsOperationUpdate || e.Operation == metav1.ManagedFieldsOperationApply
	return !known || e.APIVersion != t.apiVersion || e.FieldsType != fieldsType || e.FieldsV1 == nil
}

func sameEntry(a, b metav1.ManagedFieldsEntry) bool {
	return compareEntries(a, b) == 0 && a.APIVersion == b.APIVersion && a.FieldsType == b.FieldsType &&
		a.FieldsV1 != nil && b.FieldsV1 != nil && a.FieldsV1.Equal(*b.FieldsV1)
}

// compareEntries orders the entries of one version.
func compareEntries(a, b metav1.ManagedFieldsEntry) int {
	seconds := func(t *metav1.Time) int64 {
		if t == nil {
			return 0
		}
		return t.Unix()
	}
	return cmp.Or(
		cmp.Compare(a.Operation, b.Operation), cmp.Compare(seconds(a.Time), seconds(b.Time)),
		cmp.Compare(a.Manager, b.Manager), cmp.Compare(a.Subresource, b.Subresource))
}
