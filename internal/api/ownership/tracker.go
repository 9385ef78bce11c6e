// Package ownership keeps metadata.managedFields, the record of which manager set which field, and merges
// server-side applies by it.
//
// Apimachinery's field manager, "the library", defines the behaviour. It would be most of the cost of a write, so
// the usual ones are tracked directly: compare.go walks the two Go structs of an update and writes what differs as
// fieldsV1, custom.go does so for JSON values, apply.go and merge.go merge without pruning, and fieldset.go edits the
// entries as text. Tests hold the result equal to the library's, byte for byte.
package ownership

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/keelson-io/keelson/internal/api/schema"
	"github.com/keelson-io/keelson/kind"
)

// Tracker tracks the writes to one kind through one subresource. It is safe for concurrent use.
type Tracker struct {
	// kind is what Update and Apply take. For the scale subresource it is Scale, and parent the kind scaled.
	kind, parent            *kind.Kind
	versions                []*kind.Kind
	apiVersion, subresource string
	// blank is the object that a create starts from.
	blank kind.Object
	// shape is nil for a custom kind, and if all updates need the library.
	shape  *shape
	walks  sync.Pool
	family func() (*family, error)
}

// New returns the tracker for writes to k through a subresource: "", the name of one of its parts, or "scale".
// versions are all the kinds that show the same objects, k included.
func New(k *kind.Kind, subresource string, versions []*kind.Kind) (*Tracker, error) {
	t := &Tracker{kind: k, parent: k, versions: versions, subresource: subresource}
	if subresource == "scale" {
		names := kind.Names{GroupVersion: autoscalingv1.SchemeGroupVersion, Kind: "Scale"}
		t.kind = kind.Stored(names, kind.Rules[*autoscalingv1.Scale]{})
		versions = []*kind.Kind{t.kind}
	}
	t.apiVersion, t.blank = t.kind.APIVersion(), empty(t.kind)
	// The merge types are read again if the library is needed, so that most trackers do not keep them.
	t.family = sync.OnceValues(func() (*family, error) { return newFamily(versions, subresource) })
	if t.kind.Definition != nil {
		return t, nil
	}
	mergeType, err := schema.MergeType(t.blank)
	if err != nil {
		return nil, fmt.Errorf("track the fields of %s: %w", k.GroupResource(), err)
	}
	t.walks.New = func() any { return &walk{} }
	t.shape = compile(reflect.TypeOf(t.blank), mergeType, unowned(t.kind, subresource).Union(untracked()))
	return t, nil
}

// MergeTypes returns what converts the tracked kind's objects, in any version, to values that can be merged.
func (t *Tracker) MergeTypes() (managedfields.TypeConverter, error) { return t.family() }

// library returns the field manager for one write, whose conversions end with ctx.
func (t *Tracker) library(ctx context.Context) (*library, error) {
	f, err := t.family()
	if err != nil {
		return nil, err
	}
	s := &scheme{family: f, ctx: ctx}
	if definition := t.kind.Definition; definition != nil && !definition.Remote {
		s.shared = new(f.versions[t.kind.GroupVersion])
	}
	manager, err := managedfields.NewDefaultFieldManager(s, s, s, s, t.kind.GroupVersionKind(), t.kind.GroupVersion,
		t.subresource, f.filters)
	return &library{manager, s}, err
}

type library struct {
	*managedfields.FieldManager
	*scheme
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
	if subresource == "" {
		dotted = append(dotted, k.Unowned...)
	}
	return pathSet(dotted)
}

func pathSet(dotted []string) *fieldpath.Set {
	set := fieldpath.NewSet()
	for _, text := range dotted {
		set.Insert(pathOf(text))
	}
	return set
}

func pathOf(dotted string) (path fieldpath.Path) {
	for name := range strings.SplitSeq(dotted, ".") {
		path = append(path, fieldpath.FieldNameElement(name))
	}
	return path
}

// Update sets obj's managedFields for a write, other than an apply, that turns live into obj. On a create live
// is nil. Both have their apiVersion and kind set. A write never fails for its bookkeeping: if the fields cannot
// be tracked, the record stays as it was.
func (t *Tracker) Update(ctx context.Context, live, obj kind.Object, manager string) {
	if live == nil {
		live = t.blank
	}
	entries, err := t.update(ctx, live, obj, manager)
	if err != nil {
		entries = slices.Clone(live.GetManagedFields())
	}
	obj.SetManagedFields(entries)
}

func (t *Tracker) update(ctx context.Context, live, obj kind.Object, manager string) (_ []metav1.ManagedFieldsEntry, err error) {
	defer refuseOnPanic(&err)
	if entries, ok := t.updateDirectly(live, obj, manager); ok {
		return entries, nil
	}
	if err := checkWidth(live, obj); err != nil {
		return nil, err
	}
	library, err := t.library(ctx)
	if err != nil {
		return nil, err
	}
	tracked, err := library.Update(live, obj, manager)
	if err != nil {
		return nil, err
	}
	return tracked.(kind.Object).GetManagedFields(), nil
}

// Apply merges a manager's configuration into live, which is nil on a create, and returns a new, defaulted
// object. It may change config, whose integers must be int64. An error is an API status.
func (t *Tracker) Apply(
	ctx context.Context, live kind.Object, config map[string]any, manager string, force bool,
) (_ kind.Object, err error) {
	defer refuseOnPanic(&err)
	if live == nil {
		live = t.blank
	}
	if err := checkWidth(live, config); err != nil {
		return nil, err
	}
	if f, err := t.family(); err == nil {
		if obj := t.applyDirectly(f, live, config, manager); obj != nil {
			return obj, nil
		}
	}
	library, err := t.library(ctx)
	if err != nil {
		return nil, apierrors.NewInternalError(err)
	}
	merged, err := library.Apply(live, &unstructured.Unstructured{Object: config}, manager, force)
	if library.unconverted != nil {
		return nil, library.unconverted
	}
	if status := (*apierrors.StatusError)(nil); errors.As(err, &status) {
		return nil, status
	}
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	return merged.(kind.Object), nil
}

// refuseOnPanic is deferred around the library, which panics on embedded data that is not JSON.
func refuseOnPanic(err *error) {
	switch cause := recover().(type) {
	case nil:
	case ruleFault:
		panic(cause.any)
	default:
		*err = apierrors.NewBadRequest(fmt.Sprintf("the object's fields cannot be read: %v", cause))
	}
}

// ruleFault is the panic of a kind's own function, for which the client is not to blame.
type ruleFault struct{ any }

// blameRule is deferred around such a function.
func blameRule() {
	if cause := recover(); cause != nil {
		panic(ruleFault{cause})
	}
}

// empty returns an object with only its apiVersion and kind.
func empty(k *kind.Kind) kind.Object {
	obj := k.New()
	obj.GetObjectKind().SetGroupVersionKind(k.GroupVersionKind())
	return obj
}
