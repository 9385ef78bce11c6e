package ownership

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/keelson-io/keelson/kind"
)

// ToScale returns the managedFields of parent's Scale: the managers of its replicas. A record that cannot be
// read counts as none.
func (t *Tracker) ToScale(parent kind.Object) []metav1.ManagedFieldsEntry {
	entries, err := t.scaleHandler(parent).ToSubresource()
	if err != nil {
		return nil
	}
	return entries
}

// FromScale returns parent's managedFields after a write that left its Scale with these entries.
func (t *Tracker) FromScale(parent kind.Object, entries []metav1.ManagedFieldsEntry) []metav1.ManagedFieldsEntry {
	merged, err := t.scaleHandler(parent).ToParent(entries)
	if err != nil {
		return parent.GetManagedFields()
	}
	return merged
}

func (t *Tracker) scaleHandler(parent kind.Object) *managedfields.ScaleHandler {
	replicas := managedfields.ResourcePathMappings{}
	for _, version := range t.versions {
		// A version without the subresource has no path, and its managers stay as they are.
		var path fieldpath.Path
		if version.Scale != nil {
			path = pathOf(cmp.Or(version.Scale.Path, "spec.replicas"))
		}
		replicas[version.APIVersion()] = path
	}
	return managedfields.NewScaleHandler(parent.GetManagedFields(), t.parent.GroupVersion, replicas)
}
