package catalog

import (
	"cmp"
	"crypto/sha256"
	"iter"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/keelson-io/keelson/internal/guard/admit/match"
	"github.com/keelson-io/keelson/internal/kinds/crd"
	"github.com/keelson-io/keelson/internal/recent"
	"github.com/keelson-io/keelson/internal/script"
	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/internal/webhook"
	"github.com/keelson-io/keelson/kind"
	"github.com/keelson-io/keelson/storage"
)

// Source gives each view its catalog: the built-in kinds, and those that its CustomResourceDefinitions
// define. A definition is thus in force for the next request, with nothing to wait for.
type Source struct {
	// builtIn is the root's catalog without definitions, and tenant that of any other workspace.
	builtIn   *Catalog
	tenant    func() *Catalog
	admission []match.Admission
	cache     *state.Cache
	scale     *kind.Kind
	hooks     *webhook.Client
	scripts   *script.Pool
	view      func() *state.View

	workspaces recent.ByWorkspace[derivation]
}

// derivation is what a Source keeps for a workspace that has definitions.
type derivation struct {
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
func NewSource(builtIn []*kind.Kind, admission []match.Admission, cache *state.Cache) *Source {
	s := &Source{admission: admission, cache: cache, scale: scaleKind()}
	s.builtIn = newCatalog(nil)
	all := s.endpoints(builtIn, nil)
	s.builtIn.add(all)
	s.tenant = sync.OnceValue(func() *Catalog {
		c := newCatalog(nil)
		c.add(slices.DeleteFunc(all, func(e *Endpoint) bool { return e.Kind.RootOnly }))
		return c
	})
	return s
}

// Reader returns a workspace as a view shows it.
func (s *Source) Reader(view *state.View, workspace int64) Reader {
	definitions := view.Collection(storage.Scope{Workspace: workspace, Resource: crd.Resource})
	return Reader{Catalog: s.live(workspace, definitions), View: view, Workspace: workspace}
}

// plain returns the catalog of a workspace that has no definitions.
func (s *Source) plain(workspace int64) *Catalog {
	if workspace == 0 {
		return s.builtIn
	}
	return s.tenant()
}

func (s *Source) live(workspace int64, definitions state.Collection) *Catalog {
	if definitions.Changed == 0 {
		return s.plain(workspace)
	}
	kept := s.workspaces.Of(workspace)
	if last := kept.latest.Load(); last != nil && last.changed == definitions.Changed {
		return last.catalog
	}
	kept.mu.Lock()
	defer kept.mu.Unlock()
	last := cmp.Or(kept.latest.Load(), &derived{})
	if last.changed == definitions.Changed {
		return last.catalog
	}
	next := s.derive(workspace, definitions.From("", ""), last)
	// A request that still has an older view must not push out the catalog that all later ones need.
	if next.changed = definitions.Changed; next.changed > last.changed {
		kept.latest.Store(next)
	}
	return next.catalog
}

// Of returns the catalog for definitions that a workspace has had at any time. It shares what has been built for those
// that are still in force, and keeps nothing.
func (s *Source) Of(workspace int64, definitions iter.Seq[*state.Object]) *Catalog {
	return s.derive(workspace, definitions, cmp.Or(s.workspaces.Of(workspace).latest.Load(), &derived{})).catalog
}

// derive keeps what was built for the definitions that last has too.
func (s *Source) derive(workspace int64, definitions iter.Seq[*state.Object], last *derived) *derived {
	next, same := &derived{definitions: map[int64]*definition{}, catalog: s.plain(workspace)}, 0
	var outlines []*crd.Outline
	for stored := range definitions {
		d := last.definitions[stored.Revision]
		if d != nil {
			same++
		} else {
			d = s.define(storage.Scope{Workspace: workspace, Resource: crd.Resource}, stored)
		}
		// A kind that has become built in takes the place of its definition.
		if d != nil && s.builtIn.stored[stored.Name] == nil {
			next.definitions[stored.Revision], outlines = d, append(outlines, d.Outline)
		}
	}
	switch {
	case len(outlines) == 0:
	case same == len(outlines) && same == len(last.definitions):
		next.catalog = last.catalog
	default:
		next.catalog = newCatalog(next.catalog)
		for _, outline := range crd.InForce(outlines) {
			next.catalog.add(next.definitions[outline.Revision].endpoints())
		}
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
	return &definition{outline, sync.OnceValue(func() []*Endpoint { return s.endpoints(outline.Kinds(s.converters(scope.Workspace)), origin) })}
}
