// Package catalog is what the server serves: the kinds, the endpoint behind each path, and the discovery
// documents that describe them. It holds no objects. What only some requests need is built on first use.
package catalog

import (
	"cmp"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-io/keelson/internal/api/codec"
	"github.com/keelson-io/keelson/internal/api/ownership"
	"github.com/keelson-io/keelson/internal/guard/admit/match"
	"github.com/keelson-io/keelson/kind"
)

// Catalog is the kinds that are served at one revision. It never changes.
type Catalog struct {
	// served has the main endpoint of every kind in the API, in the order of discovery.
	served []*Endpoint
	byPath map[path]*Endpoint
	// stored has the main endpoint of every kind that objects are kept in, by Endpoint.Resource.
	stored map[string]*Endpoint
	// below, if set, has the built-in kinds. Only served repeats them.
	below *Catalog
}

func newCatalog(below *Catalog) *Catalog {
	c := &Catalog{byPath: map[path]*Endpoint{}, stored: map[string]*Endpoint{}, below: below}
	if below != nil {
		c.served = slices.Clip(below.served)
	}
	return c
}

// OnlyBuiltIn reports whether no definition has a part in the catalog.
func (c *Catalog) OnlyBuiltIn() bool { return c.below == nil }

func (c *Catalog) builtIn() *Catalog { return cmp.Or(c.below, c) }

type path struct{ group, version, plural, subresource string }

// Endpoint is a resource, or one of its subresources.
type Endpoint struct {
	// Kind is the kind that the path names, and Subresource what follows an object's name there.
	Kind        *kind.Kind
	Subresource string
	// Versions are the kinds that show the same objects: Kind itself, and hidden ones too.
	Versions []*kind.Kind
	// Body is the kind that requests carry: Kind itself, Scale, or an action.
	Body *kind.Kind
	// Part is set for a subresource that writes a part of the object.
	Part *kind.Part[kind.Object]
	// Stream is set for a subresource that writes its own answer. Body is then the kind of its options.
	Stream *kind.Stream
	Verbs  []string

	// Resource is the name under which Kind's objects are stored, and Codec reads and writes them.
	Resource string
	Codec    *codec.Codec
	// Origin is set for a kind that an object defines.
	Origin *Origin
	// Admission holds the rules that apply here, in order.
	Admission []match.Admission
	// Tracker keeps the managedFields of writes through this endpoint.
	Tracker func() (*ownership.Tracker, error)

	subresources []*Endpoint
}

// IsScale reports whether the endpoint is a "scale" subresource.
func (e *Endpoint) IsScale() bool { return e.Subresource == "scale" }

// Serves reports whether the endpoint has a verb.
func (e *Endpoint) Serves(verb string) bool { return slices.Contains(e.Verbs, verb) }

// add puts the versions of one or more resources into the catalog.
func (c *Catalog) add(endpoints []*Endpoint) {
	for _, main := range endpoints {
		k := main.Kind
		if k.Do == nil && k.Conversion == nil {
			c.stored[main.Resource] = main
		}
		if k.Hidden {
			continue
		}
		c.served = append(c.served, main)
		for _, e := range append([]*Endpoint{main}, main.subresources...) {
			c.byPath[path{k.Group, k.Version, k.Plural, e.Subresource}] = e
		}
	}
}

// endpoints returns the main endpoint of each kind. The kinds include all versions of their resources.
func (s *Source) endpoints(kinds []*kind.Kind, origin *Origin) []*Endpoint {
	all := make([]*Endpoint, len(kinds))
	for i, k := range kinds {
		main := &Endpoint{Kind: k, Body: k, Verbs: verbsOf(k), Resource: k.StoredAs().GroupResource().String(), Origin: origin}
		for _, other := range kinds {
			if other.StoredAs() == k.StoredAs() {
				main.Versions = append(main.Versions, other)
			}
		}
		for _, a := range s.admission {
			if len(a.Resources) == 0 || slices.Contains(a.Resources, main.Resource) {
				main.Admission = append(main.Admission, a)
			}
		}
		if k.Do == nil {
			main.Codec = codec.New(k, s.cache, main.Versions)
		}
		main.subresources = subresourcesOf(main, s.scale)
		for _, e := range append([]*Endpoint{main}, main.subresources...) {
			e.Tracker = sync.OnceValues(func() (*ownership.Tracker, error) { return newTracker(e) })
		}
		all[i] = main
	}
	return all
}

// verbsOf keeps to the order in which kubectl users know the verbs.
func verbsOf(k *kind.Kind) []string {
	switch {
	case k.Do != nil:
		return []string{"create"}
	case k.Definition != nil:
		return []string{"delete", "deletecollection", "get", "list", "patch", "create", "update", "watch"}
	case k.NoDeleteCollection:
		return []string{"create", "delete", "get", "list", "patch", "update", "watch"}
	}
	return []string{"create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"}
}

func subresourcesOf(main *Endpoint, scale *kind.Kind) []*Endpoint {
	var all []*Endpoint
	add := func(name string, body *kind.Kind, verbs ...string) *Endpoint {
		e := *main
		e.Subresource, e.Body, e.Verbs = name, body, verbs
		all = append(all, &e)
		return &e
	}
	k := main.Kind
	for i := range k.Parts {
		e := add(k.Parts[i].Name, k, "get", "patch", "update")
		if e.Part = &k.Parts[i]; e.Part.UpdateOnly {
			e.Verbs = []string{"update"}
		}
	}
	if k.Scale != nil {
		add("scale", scale, "get", "patch", "update")
	}
	for _, action := range k.Actions {
		add(action.Plural, action, "create")
	}
	for i, stream := range k.Streams {
		options := &kind.Kind{
			Names: kind.Names{GroupVersion: k.GroupVersion, Kind: stream.Kind},
			New:   func() kind.Object { return &unstructured.Unstructured{} },
		}
		add(stream.Name, options, stream.Verbs...).Stream = &k.Streams[i]
	}
	return all
}

func newTracker(e *Endpoint) (*ownership.Tracker, error) {
	if e.Body.Do != nil {
		return ownership.New(e.Body, e.Subresource, []*kind.Kind{e.Body})
	}
	return ownership.New(e.Kind, e.Subresource, e.Versions)
}

// Find returns the endpoint behind a path, or nil.
func (c *Catalog) Find(resource schema.GroupVersionResource, subresource string) *Endpoint {
	p := path{resource.Group, resource.Version, resource.Resource, subresource}
	if e := c.builtIn().byPath[p]; e != nil {
		return e
	}
	return c.byPath[p]
}

// Stored returns the main endpoint of a resource, named as in kind.Reader, or nil.
func (c *Catalog) Stored(resource string) *Endpoint {
	if e := c.builtIn().stored[resource]; e != nil {
		return e
	}
	return c.stored[resource]
}

// Served returns the main endpoint of every kind in the API. The slice is shared.
func (c *Catalog) Served() []*Endpoint { return c.served }
