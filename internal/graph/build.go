package graph

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/keelson-io/keelson/internal/client"
	"github.com/keelson-io/keelson/internal/refs"
)

// Options say where a graph starts, and how far it goes.
type Options struct {
	// Resource is named in any way that kubectl knows. Namespace counts only if it has namespaces, or for a caller who
	// may not list in all.
	Resource, Namespace, Name string
	// AllNamespaces looks in all for dependents and referrers, as is always done for an object that has no namespace.
	AllNamespaces bool
	// Depth is the most edges between the root and a node, and Limit the most nodes.
	Depth, Limit int
	// Since is the time of the oldest warning to show.
	Since time.Time
}

type builder struct {
	*atlas
	api     *client.Client
	options Options
	graph   Graph

	backlinks map[string][]backlink
	vertices  map[string]*vertex
	edges     map[edgeKey]*Edge
}

// vertex is a node with what the walk knows of it.
type vertex struct {
	*Node
	place
	// object is nil unless the node is present.
	object *object
	// required is set once something that needs it leads here.
	required bool
}

type edgeKey struct {
	from, to string
	relation Relation
}

// Build returns the graph around an object, even one that is missing or forbidden.
func Build(ctx context.Context, api *client.Client, options Options) (*Graph, error) {
	catalog, err := api.Discover(ctx)
	if err != nil {
		return nil, err
	}
	named, err := catalog.Resolve(options.Resource)
	if err != nil {
		return nil, err
	}
	b := &builder{
		api: api, options: options, graph: Graph{Edges: []*Edge{}},
		backlinks: map[string][]backlink{}, vertices: map[string]*vertex{}, edges: map[edgeKey]*Edge{},
	}
	var published refs.Document
	if err := api.Get(ctx, refs.Path, &published); client.IsRefusal(err) {
		b.note("only owners are followed: the server did not say which fields are references (%v)", err)
	} else if err != nil {
		return nil, err
	}
	b.atlas = newAtlas(catalog, published.Resources)
	start := b.locate(refs.Target{Group: named.Group, HasGroup: true, Resource: named.Plural, Name: options.Name}, options.Namespace)
	if start.resource == nil {
		return nil, fmt.Errorf("%s cannot be read, only created", named)
	}
	if err := b.fill(ctx, start); err != nil {
		return nil, err
	}
	return &b.graph, nil
}

func (b *builder) fill(ctx context.Context, start place) error {
	root := b.add(start.id(), start)
	root.required, b.graph.Root = true, root.ID
	if err := b.read(ctx, root); err != nil {
		return err
	}
	if err := b.search(ctx, start); err != nil {
		return err
	}
	if err := b.walk(ctx, root); err != nil {
		return err
	}
	for _, v := range b.vertices {
		v.Broken = v.Broken || v.State == Dangling && v.required
	}
	if slices.ContainsFunc(b.graph.Nodes, func(n *Node) bool { return n.Cut }) {
		b.note("some edges were not followed: the limits are a depth of %d and %d objects", b.options.Depth, b.options.Limit)
	}
	return b.addWarnings(ctx)
}

func (b *builder) note(format string, args ...any) {
	b.graph.Notes = append(b.graph.Notes, fmt.Sprintf(format, args...))
}

// front is a vertex whose edges in one direction are next.
type front struct {
	*vertex
	down bool
}

// step is a link that is being followed.
type step struct {
	from front
	link
	to *vertex
}

// walk goes both ways at the same pace, so that a limit cuts off what is farthest.
func (b *builder) walk(ctx context.Context, root *vertex) error {
	fronts := []front{{root, true}, {root, false}}
	reached := map[front]bool{fronts[0]: true, fronts[1]: true}
	for depth := 0; len(fronts) > 0; depth++ {
		steps, err := b.advance(ctx, fronts, depth < b.options.Depth)
		if err != nil {
			return err
		}
		fronts = nil
		for _, s := range steps {
			if next := (front{b.join(s), s.from.down}); next.vertex != nil && !reached[next] {
				reached[next], fronts = true, append(fronts, next)
			}
		}
	}
	return nil
}

// advance finds the vertices at the far ends of the fronts' links, and reads those that are new.
func (b *builder) advance(ctx context.Context, fronts []front, mayGrow bool) (steps []step, _ error) {
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(parallel)
	for _, f := range fronts {
		for _, l := range b.links(f) {
			to := b.vertices[l.far.id()]
			if to == nil && (!mayGrow || len(b.vertices) >= b.options.Limit) {
				f.Cut = true
				continue
			} else if to == nil {
				to = b.add(l.far.id(), l.far)
				reads.Go(func() error { return b.read(ctx, to) })
			}
			steps = append(steps, step{f, l, to})
		}
	}
	return steps, reads.Wait()
}

// links returns a vertex's links in one direction, those of ownership first.
func (b *builder) links(f front) []link {
	var stated, found []link
	if f.object != nil {
		if stated = f.object.owners; f.down {
			stated = f.object.targets
		}
	}
	for _, back := range b.backlinks[f.ID] {
		replaced := back.nearUID != "" && f.UID != "" && back.nearUID != f.UID
		if (back.relation == Owns) == f.down && !replaced {
			found = append(found, back.link)
		}
	}
	if f.down {
		return append(found, stated...)
	}
	return slices.Concat(stated, found)
}

// join adds a step's edge, and returns the vertex that it ends at, if the limit has room for that.
func (b *builder) join(s step) *vertex {
	far := s.to
	if s.uid != "" && far.UID != "" && s.uid != far.UID {
		id := far.ID + "/" + s.uid
		if far = b.vertices[id]; far == nil && len(b.vertices) >= b.options.Limit {
			s.from.Cut = true
			return nil
		} else if far == nil {
			far = b.add(id, s.far)
			far.UID, far.State, far.Reason = s.uid, Dangling, "another object has taken its name"
		}
	}
	far.required = far.required || !s.optional && !s.idle
	key := edgeKey{s.from.ID, far.ID, s.relation}
	if !s.from.down {
		key.from, key.to = key.to, key.from
	}
	e := b.edges[key]
	if e == nil {
		e = &Edge{From: key.from, To: key.to, Relation: s.relation, Optional: true}
		b.edges[key], b.graph.Edges = e, append(b.graph.Edges, e)
	}
	if e.Optional = e.Optional && s.optional; s.field != "" && !slices.Contains(e.Fields, s.field) {
		e.Fields = append(e.Fields, s.field)
	}
	return far
}

func (b *builder) add(id string, p place) *vertex {
	n := &Node{ID: id, Group: p.unknown.Group, Resource: p.unknown.Resource, Kind: p.unknown.Kind, Namespace: p.namespace, Name: p.name}
	if r := p.resource; r != nil {
		n.Group, n.Resource, n.Kind = r.Group, r.Plural, r.Kind
	}
	b.vertices[id], b.graph.Nodes = &vertex{Node: n, place: p}, append(b.graph.Nodes, n)
	return b.vertices[id]
}

// read fills in a vertex. It fails only where any other request would fail too.
func (b *builder) read(ctx context.Context, v *vertex) error {
	if v.flaw != "" || v.doubt != "" {
		if v.State, v.Reason = Dangling, cmp.Or(v.flaw, v.doubt); v.flaw == "" {
			v.State = Unreadable
		}
		return nil
	}
	api := b.api
	if v.Group == "" && (v.Resource == "secrets" || v.Resource == "configmaps") {
		api = api.Accepting(asMetadata) // Their content is large or confidential, and says nothing here.
	}
	var text json.RawMessage
	switch err := api.Get(ctx, v.resource.Path(v.namespace, v.name), &text); {
	case apierrors.IsNotFound(err):
		v.State, v.Reason = Dangling, "it does not exist"
	case apierrors.IsForbidden(err):
		v.State, v.Reason = Forbidden, "you may not get it"
	case client.IsRefusal(err):
		v.State, v.Reason = Unreadable, err.Error()
	case err != nil:
		return err
	default:
		if v.object, err = b.decode(v.resource, text); err != nil {
			return err
		}
		v.State, v.UID, v.Deleting = Present, v.object.Metadata.UID, v.object.Metadata.DeletionTimestamp != ""
		v.judge(v.object.Status)
	}
	return nil
}
