package definitions

import (
	"context"
	"slices"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	v1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-io/keelson/internal/controller"
	"github.com/keelson-io/keelson/internal/kinds/crd"
)

// maxCleanUps is how many definitions can wait for their objects' finalizers at once. Each has a watch.
const maxCleanUps = 1000

// cleanUp deletes a definition's objects, waits until they have gone, and lets the definition go.
// The server refuses new objects from the moment that its deletion begins.
func (r *registrar) cleanUp(ctx context.Context, name string) error {
	def, err := r.read(ctx, name)
	if err != nil || def.DeletionTimestamp == nil || !slices.Contains(def.Finalizers, v1.CustomResourceCleanupFinalizer) {
		return controller.IgnoreNotFound(err)
	}
	version, err := apihelpers.GetCRDStorageVersion(def)
	if err != nil {
		return err
	}
	resource := &controller.Resource{
		GroupResource: schema.GroupResource{Group: def.Spec.Group, Resource: def.Spec.Names.Plural},
		Version:       version, Namespaced: def.Spec.Scope == v1.NamespaceScoped,
	}
	left, err := r.DeleteAll(ctx, resource, "", pathOf(name), def.UID)
	// If the converter has gone first, each object can still be deleted in the version that it is stored in.
	for _, stored := range def.Status.StoredVersions {
		if controller.IgnoreNotFound(err) != nil && stored != version {
			resource.Version = stored
			left, err = r.DeleteAll(ctx, resource, "", pathOf(name), def.UID)
		}
	}
	// A definition whose names were never granted is not served, and has no objects.
	if controller.IgnoreNotFound(err) != nil {
		return err
	}
	if len(left) > 0 {
		r.doomed.Add(name)
		if status, changed := crd.Waiting(def, time.Now()); changed {
			if err := r.SetStatus(ctx, pathOf(name), def.ResourceVersion, status); !controller.IsFull(err) {
				return controller.IgnoreNotFound(err)
			}
		}
		return r.AwaitEmpty(ctx, resource.Path("", ""))
	}
	seen := &controller.Meta{UID: def.UID, ResourceVersion: def.ResourceVersion}
	others := slices.DeleteFunc(def.Finalizers, func(name string) bool { return name == v1.CustomResourceCleanupFinalizer })
	return controller.IgnoreNotFound(r.SetMeta(ctx, pathOf(name), seen, "finalizers", others))
}
