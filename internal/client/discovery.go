package client

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	discoveryv2 "k8s.io/api/apidiscovery/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Resource is one version of a resource.
type Resource struct {
	schema.GroupVersionKind
	Plural     string
	Namespaced bool
	Verbs      []string
	// Aliases are its singular and its short names.
	Aliases      []string
	Subresources []string
}

// String returns the plural, then a dot and the group if there is one.
func (r *Resource) String() string {
	return schema.GroupResource{Group: r.Group, Resource: r.Plural}.String()
}

// Keeps reports whether the resource keeps objects. What cannot be watched is made up for each request.
func (r *Resource) Keeps() bool {
	return slices.Contains(r.Verbs, "list") && slices.Contains(r.Verbs, "watch")
}

// Path returns the path of an object, or with no name of a collection. The namespace counts only for a
// resource that has namespaces, where none means all.
func (r *Resource) Path(namespace, name string) string {
	path := versionPath(r.GroupVersion())
	if r.Namespaced && namespace != "" {
		path += "/namespaces/" + url.PathEscape(namespace)
	}
	if path += "/" + url.PathEscape(r.Plural); name != "" {
		path += "/" + url.PathEscape(name)
	}
	return path
}

func versionPath(version schema.GroupVersion) string {
	if version.Group == "" {
		return "/api/" + url.PathEscape(version.Version)
	}
	return "/apis/" + url.PathEscape(version.Group) + "/" + url.PathEscape(version.Version)
}

// Catalog is what a server serves.
type Catalog struct {
	// Resources has the groups, and the versions of each, in the server's order of preference.
	Resources []*Resource
	// Unknown names the group versions whose resources the server could not tell.
	Unknown []string
}

// Versions returns the resources that serve a kind, the preferred one first.
func (c *Catalog) Versions(kind schema.GroupKind) (versions []*Resource) {
	for _, r := range c.Resources {
		if r.GroupKind() == kind {
			versions = append(versions, r)
		}
	}
	return versions
}

// Kept returns each resource that keeps objects once, in its preferred version.
func (c *Catalog) Kept() (kept []*Resource) {
	// Events are served in two groups.
	seen := map[string]bool{"events.events.k8s.io": c.Versions(schema.GroupKind{Kind: "Event"}) != nil}
	for _, r := range c.Resources {
		if r.Keeps() && !seen[r.String()] {
			seen[r.String()], kept = true, append(kept, r)
		}
	}
	return kept
}

// Readable returns each wanted resource whose objects can be read once, in the preferred one of its wanted versions.
func (c *Catalog) Readable(wanted func(*Resource) bool) (readable []*Resource) {
	seen := map[string]bool{}
	for _, r := range c.Resources {
		if slices.Contains(r.Verbs, "get") && wanted(r) && !seen[r.String()] {
			seen[r.String()], readable = true, append(readable, r)
		}
	}
	return readable
}

// Discover asks what the server serves. That takes two requests, or one for each group version if the server is old.
func (c *Client) Discover(ctx context.Context) (*Catalog, error) {
	const accept = plainJSON + ";g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList," + plainJSON
	found := &Catalog{}
	for _, root := range []string{"/api", "/apis"} {
		var answer struct {
			Items []discoveryv2.APIGroupDiscovery `json:"items"`
			// The old documents have these instead.
			Versions []string          `json:"versions"`
			Groups   []metav1.APIGroup `json:"groups"`
		}
		if err := Retry(ctx, func() error { return c.exchange(ctx, http.MethodGet, root, accept, nil, &answer) }); err != nil {
			return nil, err
		}
		for _, group := range answer.Items {
			for _, version := range group.Versions {
				found.add(schema.GroupVersion{Group: group.Name, Version: version.Version}, version)
			}
		}
		var versions []schema.GroupVersion
		for _, version := range answer.Versions {
			versions = append(versions, schema.GroupVersion{Version: version})
		}
		for _, group := range answer.Groups {
			for _, version := range group.Versions {
				versions = append(versions, schema.GroupVersion{Group: group.Name, Version: version.Version})
			}
		}
		for _, version := range versions {
			if err := c.discoverVersion(ctx, version, found); err != nil {
				return nil, fmt.Errorf("list the resources of %s: %w", version, err)
			}
		}
	}
	return found, nil
}

func (c *Catalog) add(name schema.GroupVersion, version discoveryv2.APIVersionDiscovery) {
	if version.Freshness == discoveryv2.DiscoveryFreshnessStale {
		c.Unknown = append(c.Unknown, name.String())
	}
	for _, r := range version.Resources {
		if r.ResponseKind != nil && r.ResponseKind.Kind != "" {
			added := &Resource{
				GroupVersionKind: name.WithKind(r.ResponseKind.Kind), Plural: r.Resource, Namespaced: r.Scope == discoveryv2.ScopeNamespace,
				Verbs: r.Verbs, Aliases: append(r.ShortNames, r.SingularResource),
			}
			for _, sub := range r.Subresources {
				added.Subresources = append(added.Subresources, sub.Subresource)
			}
			c.Resources = append(c.Resources, added)
		}
	}
}

func (c *Client) discoverVersion(ctx context.Context, version schema.GroupVersion, found *Catalog) error {
	var list metav1.APIResourceList
	switch err := c.Get(ctx, versionPath(version), &list); {
	case apierrors.IsNotFound(err): // A group goes when its last definition does, which may be just now.
	case IsRefusal(err):
		found.Unknown = append(found.Unknown, version.String())
	case err != nil:
		return err
	}
	for _, r := range list.APIResources {
		if strings.Contains(r.Name, "/") {
			continue
		}
		added := &Resource{
			GroupVersionKind: version.WithKind(r.Kind), Plural: r.Name, Namespaced: r.Namespaced,
			Verbs: r.Verbs, Aliases: append(r.ShortNames, r.SingularName),
		}
		for _, other := range list.APIResources {
			if sub, found := strings.CutPrefix(other.Name, r.Name+"/"); found {
				added.Subresources = append(added.Subresources, sub)
			}
		}
		found.Resources = append(found.Resources, added)
	}
	return nil
}
