package transfer

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func kindOf(ref metav1.OwnerReference) schema.GroupKind {
	return schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind()
}

// ownerOf returns the owner that a reference of an object leads to, as the garbage collector would read it, if
// that is known to be in the destination.
func (r *run) ownerOf(o *object, ref metav1.OwnerReference) *arrival {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, owner := range []*arrival{r.arrived[ref.UID], r.sought[ref.UID]} {
		if owner != nil && owner.groupKind() == kindOf(ref) && owner.Meta.Name == ref.Name &&
			(owner.Meta.Namespace == "" || o.Meta.Namespace == "" || owner.Meta.Namespace == o.Meta.Namespace) {
			return owner
		}
	}
	return nil
}

// neverServed holds for a kind that the destination lacks and that no further import would bring. The garbage
// collector leaves the dependents of such a kind alone.
func (r *run) neverServed(kind schema.GroupKind) bool {
	return r.whole && r.served[kind] == nil && r.defined[kind] == nil
}

// presentOwners returns those references of an object that cannot get it deleted. An owner that is being deleted in
// the destination has settled with its dependents, and gets no new ones.
func (r *run) presentOwners(o *object) []metav1.OwnerReference {
	return slices.DeleteFunc(slices.Clone(o.Meta.Owners), func(ref metav1.OwnerReference) bool {
		if owner := r.ownerOf(o, ref); owner != nil {
			return owner.Terminating
		}
		return !r.neverServed(kindOf(ref))
	})
}

// seek looks in the destination for an owner that is not among the objects of this run.
func (r *run) seek(ctx context.Context, o *object, ref metav1.OwnerReference) error {
	versions := r.served[kindOf(ref)]
	if versions == nil || ref.Name == "" || versions[0].Namespaced && o.Meta.Namespace == "" {
		return nil
	}
	var found object
	if err := r.api.Get(ctx, versions[0].Path(o.Meta.Namespace, ref.Name), &found); apierrors.IsNotFound(err) || apierrors.IsBadRequest(err) {
		return nil
	} else if err != nil {
		return fmt.Errorf("look for the owner of %s: %w", o, err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sought[found.Meta.UID] = &arrival{&found, receipt{Terminating: found.Meta.Deletion != nil}}
	return nil
}

// link adds the references that had to wait for their owners.
func (r *run) link(ctx context.Context, a *arrival) error {
	for _, ref := range a.Meta.Owners {
		if r.ownerOf(a.object, ref) != nil || r.neverServed(kindOf(ref)) {
			continue
		}
		if err := r.seek(ctx, a.object, ref); err != nil {
			return err
		}
		if r.ownerOf(a.object, ref) == nil {
			r.Report.warn("a reference to an owner that is not there was left out, or the object would be deleted as garbage; "+
				"once the owner is imported, importing this again adds it", fmt.Sprintf("%s, owned by %s %s", a.object, ref.Kind, ref.Name))
		}
	}
	if owners := r.presentOwners(a.object); len(owners) > 0 {
		return r.patch(ctx, a, metadata{Owners: owners})
	}
	return nil
}

// terminate begins the deletion that had begun in the source.
func (r *run) terminate(ctx context.Context, a *arrival) error {
	return r.patch(ctx, a, metadata{Deletion: a.Meta.Deletion, Grace: a.Meta.Grace})
}

func (r *run) patch(ctx context.Context, a *arrival, meta metadata) error {
	meta.Name, meta.Namespace, meta.UID = a.Meta.Name, a.Meta.Namespace, a.UID
	body, err := encode(object{TypeMeta: a.TypeMeta, Meta: meta})
	if err != nil {
		return err
	}
	// The object may have gone since, with an owner whose deletion has begun.
	if err = r.do(ctx, http.MethodPatch, importPath, body, &receipt{}); err == nil || apierrors.IsNotFound(err) {
		return nil
	}
	return r.refused(a.object, err)
}
