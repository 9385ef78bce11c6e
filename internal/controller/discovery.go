package controller

import (
	"bytes"
	"context"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"

	discoveryv2 "k8s.io/api/apidiscovery/v2"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-io/keelson/internal/recent"
)

// Resource is a resource that can be read, in its preferred version.
type Resource struct {
	schema.GroupResource
	Version, Kind string
	Namespaced    bool
	// Watchable is set if it can be listed and watched, and Deletable if listed and deleted.
	Watchable, Deletable bool
}

// GroupKind returns the kind of the resource's objects.
func (r *Resource) GroupKind() schema.GroupKind {
	return schema.GroupKind{Group: r.Group, Kind: r.Kind}
}

// Is reports whether this is the named resource of a group.
func (r *Resource) Is(group, resource string) bool { return r.Resource == resource && r.Group == group }

// IsEvents holds for both resources under which Events are served.
func (r *Resource) IsEvents() bool { return r.Is("", "events") || r.Is("events.k8s.io", "events") }

// IsDefinitions holds for CustomResourceDefinitions.
func (r *Resource) IsDefinitions() bool {
	return r.Is("apiextensions.k8s.io", "customresourcedefinitions")
}

// Path returns the path of an object, or with no name of a collection. The namespace counts only for a
// resource that has namespaces, where none means all.
func (r *Resource) Path(namespace, name string) string {
	path := "/apis/" + r.Group + "/" + r.Version
	if r.Group == "" {
		path = "/api/" + r.Version
	}
	if r.Namespaced && namespace != "" {
		path += "/namespaces/" + url.PathEscape(namespace)
	}
	if path += "/" + r.Resource; name != "" {
		path += "/" + url.PathEscape(name)
	}
	return path
}

// Core returns a resource of core/v1 for the sake of its paths.
func Core(resource string) *Resource {
	return &Resource{GroupResource: schema.GroupResource{Resource: resource}, Version: "v1", Namespaced: true}
}

// Catalog is what a server served at one moment. It never changes.
type Catalog struct {
	Resources []*Resource
	// Stale names the group versions whose resources the server could not tell.
	Stale []string

	byName map[schema.GroupResource]*Resource
	byKind map[schema.GroupKind]*Resource
}

// Resource returns a resource by its name, or nil.
func (c *Catalog) Resource(name schema.GroupResource) *Resource { return c.byName[name] }

// Kind returns the resource of a kind, or nil.
func (c *Catalog) Kind(kind schema.GroupKind) *Resource { return c.byKind[kind] }

// Discovery knows what a server serves in one workspace.
type Discovery struct {
	client *Client
	// The root's is watched over, by those who take these signals.
	root             *discovered
	changed, doubted chan struct{}
	// Any other is read when it is needed, and kept while it is.
	kept   *recent.Map[*Discovery, discovered]
	doubts atomic.Int64
}

// discovered is what was last read.
type discovered struct {
	catalog atomic.Pointer[Catalog]

	mu    sync.Mutex
	roots [2]root
	// doubts is the Discovery's count when the last whole reading began, plus one.
	doubts atomic.Int64
}

// root is one of the two documents of aggregated discovery.
type root struct {
	path, etag string
	resources  []*Resource
	stale      []string
}

func newDiscovery(client *Client) *Discovery {
	return &Discovery{client: client, root: new(discovered), changed: make(chan struct{}, 1), doubted: make(chan struct{}, 1)}
}

func (d *Discovery) state() *discovered {
	if d.root != nil {
		return d.root
	}
	return d.kept.Of(d)
}

func (d *Discovery) last() *Catalog {
	if c := d.state().catalog.Load(); c != nil {
		return c
	}
	return &Catalog{}
}

// Catalog returns what was last discovered, and seldom needs a request for that.
func (d *Discovery) Catalog(ctx context.Context) (*Catalog, error) {
	if d.root != nil {
		return d.last(), nil
	}
	if s := d.state(); s.doubts.Load() > d.doubts.Load() {
		return s.catalog.Load(), nil
	}
	return d.Refresh(ctx)
}

// Doubt asks for a Refresh soon.
func (d *Discovery) Doubt() {
	d.doubts.Add(1)
	notify(d.doubted)
}

// Refresh returns what the server serves now.
func (d *Discovery) Refresh(ctx context.Context) (*Catalog, error) {
	s := d.state()
	s.mu.Lock()
	defer s.mu.Unlock()
	doubts := d.doubts.Load()
	for i, path := range [...]string{"/api", "/apis"} {
		s.roots[i].path = path
		changed, err := s.roots[i].read(ctx, d.client)
		if err != nil {
			return nil, err
		}
		if changed {
			s.publish()
			notify(d.changed)
		}
	}
	s.doubts.Store(doubts + 1)
	return s.catalog.Load(), nil
}

func (d *discovered) publish() {
	c := &Catalog{byName: map[schema.GroupResource]*Resource{}, byKind: map[schema.GroupKind]*Resource{}}
	for _, root := range d.roots {
		c.Stale = append(c.Stale, root.stale...)
		for _, r := range root.resources {
			// A group lists its versions in order of preference.
			if c.byName[r.GroupResource] == nil {
				c.Resources = append(c.Resources, r)
				c.byName[r.GroupResource], c.byKind[r.GroupKind()] = r, r
			}
		}
	}
	d.catalog.Store(c)
}

func (r *root) read(ctx context.Context, client *Client) (changed bool, err error) {
	const accept = plainJSON + ";g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
	var body bytes.Buffer
	answer, err := client.fetch(ctx, request{method: http.MethodGet, path: r.path, accept: accept, unless: r.etag}, &body)
	if err != nil || answer.code == http.StatusNotModified {
		return false, err
	}
	var groups discoveryv2.APIGroupDiscoveryList
	if err := decode(body.Bytes(), &groups); err != nil {
		return false, err
	}
	*r = root{path: r.path, etag: answer.header.Get("ETag")}
	for _, group := range groups.Items {
		for _, version := range group.Versions {
			r.add(schema.GroupVersion{Group: group.Name, Version: version.Version}, version)
		}
	}
	return true, nil
}

func (r *root) add(name schema.GroupVersion, version discoveryv2.APIVersionDiscovery) {
	if version.Freshness == discoveryv2.DiscoveryFreshnessStale {
		r.stale = append(r.stale, name.String())
	}
	for _, described := range version.Resources {
		serves := func(verb string) bool { return slices.Contains(described.Verbs, verb) }
		if described.ResponseKind == nil || !serves("get") {
			continue
		}
		r.resources = append(r.resources, &Resource{
			GroupResource: name.WithResource(described.Resource).GroupResource(),
			Version:       name.Version, Kind: described.ResponseKind.Kind,
			Namespaced: described.Scope == discoveryv2.ScopeNamespace,
			Watchable:  serves("list") && serves("watch"), Deletable: serves("list") && serves("delete"),
		})
	}
}
