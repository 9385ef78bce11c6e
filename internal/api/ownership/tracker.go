// Package ownership keeps metadata.managedFields, the record of which manager set which field, and merges
// server-side applies by it.
package ownership

import (
	"errors"
	"fmt"
	"strings"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/keelson-io/keelson/kind"
)

// Tracker tracks the writes to one kind through one subresource. It is safe for concurrent use.
type Tracker struct {
	// kind is what Update and Apply take. For the scale subresource it is Scale, and parent the kind scaled.
	kind, parent *kind.Kind
	versions     []*kind.Kind
	library      *managedfields.FieldManager
}

// New returns the tracker for writes to k through a subresource: "", the name of one of its parts, or "scale".
// versions are all the kinds that show the same objects, k included.
func New(k *kind.Kind, subresource string, versions []*kind.Kind) (*Tracker, error) {
	t := &Tracker{kind: k, parent: k, versions: versions}
	if subresource == "scale" {
		names := kind.Names{GroupVersion: autoscalingv1.SchemeGroupVersion, Kind: "Scale"}
		t.kind = kind.Stored(names, kind.Rules[*autoscalingv1.Scale]{})
		versions = []*kind.Kind{t.kind}
	}
	types, err := newFamily(versions)
	if err != nil {
		return nil, fmt.Errorf("track the fields of %s: %w", k.GroupResource(), err)
	}
	filters := map[fieldpath.APIVersion]fieldpath.Filter{}
	for _, version := range versions {
		filters[fieldpath.APIVersion(version.GroupVersion.String())] = fieldpath.NewExcludeSetFilter(unowned(version, subresource))
	}
	t.library, err = managedfields.NewDefaultFieldManager(
		types, types, types, types, t.kind.GroupVersionKind(), t.kind.GroupVersion, subresource, filters)
	if err != nil {
		return nil, fmt.Errorf("track the fields of %s: %w", k.GroupResource(), err)
	}
	return t, nil
}

// unowned returns the fields that a write through a subresource cannot change, and so does not come to own.
func unowned(k *kind.Kind, subresource string) *fieldpath.Set {
	var dotted []string
	if part := k.Part(subresource); part != nil {
		dotted = append(dotted, part.Unowned...)
	}
	switch {
	case subresource == "status":
		dotted = append(dotted, "spec")
	case subresource == "" && k.Part("status") != nil:
		dotted = append(dotted, "status")
	}
	set := fieldpath.NewSet()
	for _, text := range dotted {
		var path fieldpath.Path
		for name := range strings.SplitSeq(text, ".") {
			path = append(path, fieldpath.PathElement{FieldName: &name})
		}
		set.Insert(path)
	}
	return set
}

// Update sets obj's managedFields for a write, other than an apply, that turns live into obj. On a create live
// is nil. Both have their apiVersion and kind set. A write never fails for its bookkeeping: if the fields cannot
// be tracked, the record stays as it was.
func (t *Tracker) Update(live, obj kind.Object, manager string) {
	if live == nil {
		live = empty(t.kind)
	}
	tracked, err := t.library.Update(live, obj, manager)
	if err != nil {
		obj.SetManagedFields(live.GetManagedFields())
		return
	}
	obj.SetManagedFields(tracked.(kind.Object).GetManagedFields())
}

// Apply merges a manager's configuration into live, which is nil on a create, and returns a new, defaulted
// object. It may change config, whose integers must be int64. An error is an API status.
func (t *Tracker) Apply(live kind.Object, config map[string]any, manager string, force bool) (kind.Object, error) {
	if live == nil {
		live = empty(t.kind)
	}
	merged, err := t.library.Apply(live, &unstructured.Unstructured{Object: config}, manager, force)
	if status := (*apierrors.StatusError)(nil); errors.As(err, &status) {
		return nil, status
	}
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	return merged.(kind.Object), nil
}

// empty returns the object that a create starts from.
func empty(k *kind.Kind) kind.Object {
	obj := k.New()
	obj.GetObjectKind().SetGroupVersionKind(k.GroupVersionKind())
	return obj
}
