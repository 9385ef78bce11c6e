package transfer

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// resource is one version of a resource that keeps objects.
type resource struct {
	schema.GroupVersionKind
	plural     string
	namespaced bool
}

func (r *resource) String() string {
	return schema.GroupResource{Group: r.Group, Resource: r.plural}.String()
}

func versionPath(version schema.GroupVersion) string {
	if version.Group == "" {
		return "/api/" + url.PathEscape(version.Version)
	}
	return "/apis/" + url.PathEscape(version.Group) + "/" + url.PathEscape(version.Version)
}

// path returns that of an object, or with no name that of all the objects.
func (r *resource) path(namespace, name string) string {
	path := versionPath(r.GroupVersion())
	if name == "" {
		return path + "/" + url.PathEscape(r.plural)
	}
	if r.namespaced {
		path += "/namespaces/" + url.PathEscape(namespace)
	}
	return path + "/" + url.PathEscape(r.plural) + "/" + url.PathEscape(name)
}

// catalog has the versions of each kind that a server keeps, the preferred one first.
type catalog map[schema.GroupKind][]*resource

func (c catalog) find(kind schema.GroupVersionKind) *resource {
	for _, r := range c[kind.GroupKind()] {
		if r.Version == kind.Version {
			return r
		}
	}
	return nil
}

// discover asks in the way that servers of every age understand. It leaves out the group versions that other
// servers stand behind, and returns those too: such a server keeps its own data, and may be down.
func (c *Cluster) discover(ctx context.Context) (_ catalog, aggregated []string, _ error) {
	var groups metav1.APIGroupList
	if err := c.get(ctx, "/apis", &groups); err != nil {
		return nil, nil, fmt.Errorf("list the API groups: %w", err)
	}
	services := &resource{plural: "apiservices"}
	services.GroupVersionKind = schema.ParseGroupKind(apiServiceKind).WithVersion("v1")
	registered, err := c.list(ctx, services, func(int) {})
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
		return nil, nil, err
	}
	for _, o := range registered {
		if spec := o.hints().Spec; spec.Service != nil {
			aggregated = append(aggregated, spec.Group+"/"+spec.Version)
		}
	}

	versions := []schema.GroupVersion{{Version: "v1"}}
	for _, group := range groups.Groups {
		for _, version := range group.Versions {
			if !slices.Contains(aggregated, version.GroupVersion) {
				versions = append(versions, schema.GroupVersion{Group: group.Name, Version: version.Version})
			}
		}
	}
	found := catalog{}
	for _, version := range versions {
		var list metav1.APIResourceList
		// A group goes when its last definition does, which may be just now.
		if err := c.get(ctx, versionPath(version), &list); err != nil && !apierrors.IsNotFound(err) {
			return nil, nil, fmt.Errorf("list the resources of %s: %w", version, err)
		}
		for _, r := range list.APIResources {
			// What cannot be watched is made up for each request. While its definition is being deleted, a kind cannot be created.
			if !strings.Contains(r.Name, "/") && slices.Contains(r.Verbs, "list") && slices.Contains(r.Verbs, "watch") {
				kind := version.WithKind(r.Kind)
				found[kind.GroupKind()] = append(found[kind.GroupKind()], &resource{kind, r.Name, r.Namespaced})
			}
		}
	}
	return found, aggregated, nil
}
