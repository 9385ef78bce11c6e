// Package snapshot is a kind.Reader for tests that need what a server will not give: an old revision on
// demand, or objects with a chosen uid and deletion time.
package snapshot

import (
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-io/keelson/kind"
)

// Cluster never changes; With and Without return the next one. The zero value is empty.
type Cluster struct {
	revision  int64
	resources map[string]collection
}

type collection struct {
	revision int64
	objects  map[key]kind.Object
}

type key struct{ namespace, name string }

// With returns the cluster after objects of one resource have been written.
func (c *Cluster) With(resource string, objects ...kind.Object) *Cluster {
	next := c.change(resource)
	for _, obj := range objects {
		next.resources[resource].objects[key{obj.GetNamespace(), obj.GetName()}] = obj
	}
	return next
}

// Without returns the cluster after an object has been removed.
func (c *Cluster) Without(resource, namespace, name string) *Cluster {
	next := c.change(resource)
	delete(next.resources[resource].objects, key{namespace, name})
	return next
}

func (c *Cluster) change(resource string) *Cluster {
	next := &Cluster{revision: c.revision + 1, resources: map[string]collection{}}
	maps.Copy(next.resources, c.resources)
	next.resources[resource] = collection{revision: next.revision, objects: map[key]kind.Object{}}
	maps.Copy(next.resources[resource].objects, c.resources[resource].objects)
	return next
}

// Get implements kind.Reader.
func (c *Cluster) Get(resource, namespace, name string) (kind.Object, error) {
	if obj, ok := c.resources[resource].objects[key{namespace, name}]; ok {
		return obj, nil
	}
	return nil, apierrors.NewNotFound(schema.ParseGroupResource(resource), name)
}

// List implements kind.Reader.
func (c *Cluster) List(resource, namespace string) ([]kind.Object, error) {
	var found []kind.Object
	for k, obj := range c.resources[resource].objects {
		if namespace == "" || k.namespace == namespace {
			found = append(found, obj)
		}
	}
	slices.SortFunc(found, func(a, b kind.Object) int {
		return strings.Compare(a.GetNamespace()+"/"+a.GetName(), b.GetNamespace()+"/"+b.GetName())
	})
	return found, nil
}

// Select implements kind.Reader, for fields that are named by their path.
func (c *Cluster) Select(resource, namespace, field, value string) ([]kind.Object, error) {
	all, err := c.List(resource, namespace)
	return slices.DeleteFunc(all, func(obj kind.Object) bool {
		content, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
		found, _, _ := unstructured.NestedString(content, strings.Split(field, ".")...)
		return found != value
	}), err
}

// Has implements kind.Reader.
func (c *Cluster) Has(resource, namespace, name string) bool {
	return c.resources[resource].objects[key{namespace, name}] != nil
}

// Revision implements kind.Reader.
func (c *Cluster) Revision(resource string) int64 { return c.resources[resource].revision }

// WorkspaceID implements kind.Reader. A Cluster is the root.
func (c *Cluster) WorkspaceID() int64 { return 0 }
