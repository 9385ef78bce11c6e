package catalog

import (
	"context"
	"crypto/sha256"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/keelson-io/keelson/internal/kinds/crd"
	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/internal/webhook"
	"github.com/keelson-io/keelson/kind"
	"github.com/keelson-io/keelson/storage"
)

// Source gives each view its catalog: the built-in kinds, and those that its CustomResourceDefinitions
// define. A definition is thus in force for the next request, with nothing to wait for.
type Source struct {
	builtIn   *Catalog
	admission []kind.Admission
	cache     *state.Cache
	scale     *kind.Kind
	hooks     *webhook.Client
	view      func() *state.View

	mu     sync.Mutex // held to derive a catalog
	latest atomic.Pointer[derived]
}

// Origin is the version of the definition that a custom kind comes from.
type Origin struct {
	Key      storage.Key
	Revision int64
	// Shape stays the same for as long as the definition's spec does.
	Shape [sha256.Size]byte
	// Terminating is set once the definition's deletion has begun.
	Terminating bool
}

// derived is the catalog for one state of the definitions.
type derived struct {
	changed     int64
	catalog     *Catalog
	definitions map[int64]*definition // by revision
}

type definition struct {
	*crd.Outline
	endpoints func() []*Endpoint
}

// NewSource returns a source whose built-in kinds are given in the order of discovery.
func NewSource(builtIn []*kind.Kind, admission []kind.Admission, cache *state.Cache) *Source {
	s := &Source{admission: admission, cache: cache, scale: scaleKind()}
	s.builtIn = &Catalog{byPath: map[path]*Endpoint{}, stored: map[string]*Endpoint{}}
	s.builtIn.add(s.endpoints(builtIn, nil))
	s.latest.Store(&derived{catalog: s.builtIn})
	return s
}

// ConvertThrough gives the source its way to conversion webhooks, whose Services it looks up in the latest view.
// It must be called before an object of such a kind is read or written.
func (s *Source) ConvertThrough(hooks *webhook.Client, latest func() *state.View) {
	s.hooks, s.view = hooks, latest
}

// Reader returns a workspace as a view shows it.
func (s *Source) Reader(view *state.View, workspace int64) Reader {
	scope := storage.Scope{Workspace: workspace, Resource: crd.Resource}
	definitions := view.Collection(scope)
	d := s.latest.Load()
	if d.changed != definitions.Changed {
		d = s.derive(scope, definitions)
	}
	return Reader{Catalog: d.catalog, View: view, Workspace: workspace}
}

// derive keeps what was built for the definitions that have not changed.
func (s *Source) derive(scope storage.Scope, definitions state.Collection) *derived {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := s.latest.Load()
	if last.changed == definitions.Changed {
		return last
	}
	next := &derived{changed: definitions.Changed, definitions: map[int64]*definition{}, catalog: &Catalog{
		served: slices.Clone(s.builtIn.served), byPath: maps.Clone(s.builtIn.byPath), stored: maps.Clone(s.builtIn.stored),
	}}
	var outlines []*crd.Outline
	for stored := range definitions.From("", "") {
		d := last.definitions[stored.Revision]
		if d == nil {
			d = s.define(scope, stored)
		}
		// A kind that has become built in takes the place of its definition.
		if d != nil && s.builtIn.stored[stored.Name] == nil {
			next.definitions[stored.Revision], outlines = d, append(outlines, d.Outline)
		}
	}
	for _, outline := range crd.InForce(outlines) {
		next.catalog.add(next.definitions[outline.Revision].endpoints())
	}
	// A request that still has an older view must not push out the catalog that all later ones need.
	if next.changed > last.changed {
		s.latest.Store(next)
	}
	return next
}

// define returns nil for bytes that are no definition, which validation keeps out of the store.
func (s *Source) define(scope storage.Scope, stored *state.Object) *definition {
	outline, err := crd.ReadOutline(stored.JSON, stored.Revision)
	if err != nil {
		return nil
	}
	origin := &Origin{
		Key: storage.Key{Scope: scope, Name: stored.Name}, Revision: stored.Revision, Shape: outline.Shape(),
		Terminating: outline.Terminating(),
	}
	post := func(ctx context.Context, target webhook.Target, limits webhook.Limits, body []byte) ([]byte, error) {
		return s.hooks.Post(ctx, new(s.Reader(s.view(), scope.Workspace)), target, limits, body)
	}
	return &definition{outline, sync.OnceValue(func() []*Endpoint { return s.endpoints(outline.Kinds(post), origin) })}
}
