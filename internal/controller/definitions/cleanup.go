package definitions

import (
	"context"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	v1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-io/keelson/internal/controller"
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
	// A definition whose names were never granted is not served, and has no objects.
	left, err := r.DeleteAll(ctx, resource, "", pathOf(name), def.UID)
	if controller.IgnoreNotFound(err) != nil {
		return err
	}
	if len(left) > 0 {
		r.doomed.Add(name)
		return r.AwaitEmpty(ctx, resource.Path("", ""))
	}
	seen := &controller.Meta{UID: def.UID, ResourceVersion: def.ResourceVersion}
	others := slices.DeleteFunc(def.Finalizers, func(name string) bool { return name == v1.CustomResourceCleanupFinalizer })
	return controller.IgnoreNotFound(r.SetMeta(ctx, pathOf(name), seen, "finalizers", others))
}
