package garbage

import (
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/internal/controller"
)

// graph knows the objects that have owners or are held for the collector, and no others.
type graph struct {
	// suspects are objects that may have lost an owner.
	suspects *controller.Queue[place]
	// releases are namespaces, or "" for none, in which a held object may be free to go.
	releases *controller.Queue[string]

	mu     sync.Mutex
	nodes  map[schema.GroupResource]map[types.UID]*node
	owners map[identity]*owner
	held   map[identity]*node
	// kinds has the kind of each resource that was ever watched.
	kinds map[schema.GroupResource]schema.GroupKind
}

// node is an object as it was last seen. A change replaces it.
type node struct {
	place
	uid   types.UID
	state state
	links []link
}

func (n *node) identity() identity { return identity{n.resource.GroupKind(), n.name, n.uid} }

type link struct {
	*owner
	blocks bool
}

// owner is something that references name, whether it exists or not.
type owner struct {
	identity
	dependents map[*node]struct{}
	// confirmed is set if a read found it present, in namespace, and no event has said otherwise since.
	confirmed bool
	namespace string
	// doubts counts the events that end a confirmation, so that a read that one overtook confirms nothing.
	doubts int
	// deleted is set once its deletion, or its definition's, was seen, which still counts when its kind is no longer served.
	deleted bool
	// waitingSince is when a read first found it in a foreground deletion.
	waitingSince time.Time
}

func newGraph(suspects *controller.Queue[place], releases *controller.Queue[string]) *graph {
	return &graph{
		suspects: suspects, releases: releases,
		nodes: map[schema.GroupResource]map[types.UID]*node{}, owners: map[identity]*owner{}, held: map[identity]*node{},
		kinds: map[schema.GroupResource]schema.GroupKind{},
	}
}

func (g *graph) Observe(e *controller.Event) {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch e.Type {
	case controller.Reset:
		g.kinds[e.Resource.GroupResource] = e.Resource.GroupKind()
		for _, n := range g.nodes[e.Resource.GroupResource] {
			g.remove(n)
		}
	case controller.Synced:
		// Owners of this kind may have gone while no one was watching.
		for _, o := range g.owners {
			if o.kind == e.Resource.GroupKind() {
				g.doubt(o)
			}
		}
	case controller.Deleted:
		g.remove(g.nodes[e.Resource.GroupResource][e.UID])
		if o := g.owners[identityOf(e.Resource, &e.Meta)]; o != nil {
			o.deleted = true
			g.doubt(o)
		}
		if e.Resource.IsDefinitions() {
			g.undefine(schema.ParseGroupResource(e.Name))
		}
	default:
		g.update(e)
	}
}

// undefine notes that a definition has gone, and so its objects, whose watch may have been too slow to see that.
func (g *graph) undefine(name schema.GroupResource) {
	kind, watched := g.kinds[name]
	for _, o := range g.owners {
		if watched && o.kind == kind {
			o.deleted = true
			g.doubt(o)
		}
	}
}

func (g *graph) update(e *controller.Event) {
	old, is := g.nodes[e.Resource.GroupResource][e.UID], stateOf(&e.Meta)
	var was node
	if old != nil {
		was = *old
	}
	same := func(l link, ref metav1.OwnerReference) bool {
		return l.identity == referredTo(ref) && l.blocks == blocks(ref)
	}
	if was.state == is && slices.EqualFunc(was.links, e.Owners, same) {
		return
	}
	g.remove(old)
	if len(e.Owners) > 0 || is != present {
		g.add(&node{place: place{e.Resource, e.Namespace, e.Name}, uid: e.UID, state: is}, e.Owners)
	}
	if o := g.owners[identityOf(e.Resource, &e.Meta)]; o != nil && was.state != is {
		g.doubt(o)
	}
}

func (g *graph) add(n *node, refs []metav1.OwnerReference) {
	name := n.resource.GroupResource
	if g.nodes[name] == nil {
		g.nodes[name] = map[types.UID]*node{}
	}
	g.nodes[name][n.uid] = n
	for _, ref := range refs {
		id := referredTo(ref)
		o := g.owners[id]
		if o == nil {
			o = &owner{identity: id, dependents: map[*node]struct{}{}}
			g.owners[id] = o
		}
		o.dependents[n] = struct{}{}
		n.links = append(n.links, link{o, blocks(ref)})
		if !o.confirmed || !reaches(n.namespace, o.namespace) {
			g.suspects.Add(n.place)
		}
	}
	if n.state != present {
		g.held[n.identity()] = n
		g.releases.Add(n.namespace)
	}
}

func (g *graph) remove(n *node) {
	if n == nil {
		return
	}
	delete(g.nodes[n.resource.GroupResource], n.uid)
	delete(g.held, n.identity())
	for _, l := range n.links {
		if delete(l.dependents, n); len(l.dependents) == 0 {
			delete(g.owners, l.identity)
		}
		if held := g.held[l.identity]; held != nil {
			g.releases.Add(held.namespace)
		}
	}
}

func (g *graph) doubt(o *owner) {
	o.confirmed = false
	o.doubts++
	for n := range o.dependents {
		g.suspects.Add(n.place)
	}
}

// waitingFor notes that an owner is in a foreground deletion, and returns how long that has been known.
func (g *graph) waitingFor(id identity) time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	o := g.owners[id]
	if o == nil {
		return 0
	}
	if o.waitingSince.IsZero() {
		o.waitingSince = time.Now()
	}
	return time.Since(o.waitingSince)
}

// recall returns a copy of what is known of an owner, and a function that confirms it in a namespace.
func (g *graph) recall(id identity) (known owner, confirm func(namespace string)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	o := g.owners[id]
	if o == nil {
		return owner{}, func(string) {}
	}
	doubts := o.doubts
	return *o, func(namespace string) {
		g.mu.Lock()
		defer g.mu.Unlock()
		if o.doubts == doubts {
			o.confirmed, o.namespace, o.deleted = true, namespace, false
		}
	}
}

// candidate is a held object that may be free to go.
type candidate struct {
	*node
	// above has the objects that wait for this one, directly or not. It cannot wait for them in turn.
	above map[types.UID]bool
}

// heldBy reports whether an object that refers to the candidate keeps it from going.
func (c candidate) heldBy(namespace string, uid types.UID, blocking bool) bool {
	return reaches(namespace, c.namespace) && (c.state == orphaning || blocking && !c.above[uid])
}

// candidates returns the held objects of a namespace that no known dependent holds.
func (g *graph) candidates(namespace string) map[identity]candidate {
	g.mu.Lock()
	defer g.mu.Unlock()
	free := map[identity]candidate{}
	for id, n := range g.held {
		if n.namespace != namespace {
			continue
		}
		c := candidate{n, map[types.UID]bool{}}
		g.climb(n, c.above)
		if !g.holds(c, g.owners[id]) {
			free[id] = c
		}
	}
	return free
}

// climb adds the objects that wait for n to a set.
func (g *graph) climb(n *node, above map[types.UID]bool) {
	for _, l := range n.links {
		if o := g.held[l.identity]; o != nil && o.state == waiting && l.blocks && reaches(n.namespace, o.namespace) && !above[o.uid] {
			above[o.uid] = true
			g.climb(o, above)
		}
	}
}

func (g *graph) holds(c candidate, o *owner) bool {
	if o == nil {
		return false
	}
	for n := range o.dependents {
		if c.heldBy(n.namespace, n.uid, slices.Contains(n.links, link{o, true})) {
			return true
		}
	}
	return false
}
