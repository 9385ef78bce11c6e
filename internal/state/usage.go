package state

import (
	"iter"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/keelson-io/keelson/storage"
)

// objectOverhead is what an object counts for besides its content.
const objectOverhead = 64

// Usage is an amount of live objects, or a change in one. A workspace's standard objects count once it has changed them.
type Usage struct{ Bytes, Objects int64 }

// Plus returns the sum.
func (u Usage) Plus(other Usage) Usage {
	return Usage{u.Bytes + other.Bytes, u.Objects + other.Objects}
}

// Minus returns the difference.
func (u Usage) Minus(other Usage) Usage {
	return Usage{u.Bytes - other.Bytes, u.Objects - other.Objects}
}

func usageOf(stored *Object) Usage {
	if shown(stored) == nil {
		return Usage{}
	}
	return Usage{int64(objectOverhead + stored.Size()), 1}
}

// Region is a workspace, narrowed to a namespace and to a resource where those are set.
type Region struct {
	Workspace           int64
	Namespace, Resource string
	// Except, if set, is a resource that is left out.
	Except string
}

// Covers reports whether a shelf is in the region.
func (r Region) Covers(s storage.Shelf) bool {
	return s.Workspace == r.Workspace && s.Resource != r.Except &&
		(r.Namespace == "" || s.Namespace == r.Namespace) && (r.Resource == "" || s.Resource == r.Resource)
}

// LiveBytes returns the size of all live objects.
func (s *Store) LiveBytes() int64 {
	bytes := s.feed.view.Load().bytes
	for _, other := range s.others {
		bytes += other.feed.view.Load().bytes
	}
	return bytes
}

// Measure returns what is live on each shelf of a region. It visits every object there.
func (s *Store) Measure(region Region) map[storage.Shelf]Usage {
	shelves := map[storage.Shelf]Usage{}
	for _, store := range s.everyStore() {
		store.feed.view.Load().measure(region, func(shelf storage.Shelf, u Usage) { shelves[shelf] = shelves[shelf].Plus(u) })
	}
	return shelves
}

// measure covers only the view's own store. It may visit a shelf more than once.
func (v *View) measure(region Region, visit func(storage.Shelf, Usage)) {
	var start *Object
	if region.Namespace != "" {
		start = &Object{Namespace: region.Namespace}
	}
	v.collections(storage.Scope{Workspace: region.Workspace, Resource: region.Resource}, func(c Collection) bool {
		if c.scope.Workspace != region.Workspace || region.Resource != "" && c.scope.Resource != region.Resource {
			return false
		}
		shelf, sum := storage.Shelf{Scope: c.scope}, Usage{}
		flush := func() {
			if sum.Objects > 0 {
				visit(shelf, sum)
			}
		}
		ascend(c.objects, start, func(obj entry) bool {
			if obj.Namespace != shelf.Namespace {
				flush()
				shelf.Namespace, sum = obj.Namespace, Usage{}
			}
			covered := region.Covers(shelf)
			if covered {
				sum = sum.Plus(usageOf(obj.Object))
			}
			return covered
		})
		flush()
		return true
	})
}

// Tenancies yields the id and the name of every open workspace but the root.
func (v *View) Tenancies() iter.Seq2[int64, string] {
	return func(yield func(int64, string) bool) {
		for record := range v.Collection(tenancies()).From("", "") {
			if id, err := strconv.ParseInt(record.Name, 10, 64); err == nil && !yield(id, record.Field(nameField)) {
				return
			}
		}
	}
}

// Tally follows the usage of a region, through the writes of every replica. One goroutine uses it at a time.
type Tally struct {
	region Region
	parts  []*tallyPart
}

// tallyPart is a Tally's share of one store. The feed adds to it just before it shows a view.
type tallyPart struct {
	feed           *feed
	region         Region
	bytes, objects atomic.Int64
	// counting is unset at first, and when the feed has lost track.
	counting atomic.Bool
}

// Tally starts to follow a region, until Stop.
func (s *Store) Tally(region Region) *Tally {
	t := &Tally{region: region}
	for _, store := range s.everyStore() {
		t.parts = append(t.parts, &tallyPart{feed: store.feed, region: region})
	}
	return t
}

// Usage returns what the region holds. Only the first call visits its objects.
func (t *Tally) Usage() (sum Usage) {
	for _, p := range t.parts {
		if !p.counting.Load() {
			p.start().measure(t.region, func(_ storage.Shelf, u Usage) { p.add(u) })
		}
		sum = sum.Plus(Usage{p.bytes.Load(), p.objects.Load()})
	}
	return sum
}

// Stop ends the Tally.
func (t *Tally) Stop() {
	for _, p := range t.parts {
		f, key := p.feed, p.key()
		f.mu.Lock()
		if others := slices.DeleteFunc(f.tallies[key], func(other *tallyPart) bool { return other == p }); len(others) > 0 {
			f.tallies[key] = others
		} else {
			delete(f.tallies, key)
		}
		f.mu.Unlock()
	}
}

func (p *tallyPart) key() Region {
	return Region{p.region.Workspace, p.region.Namespace, p.region.Resource, ""}
}

// start returns the view after which the part counts changes.
func (p *tallyPart) start() *View {
	f := p.feed
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.tallies == nil {
		f.tallies = map[Region][]*tallyPart{}
	}
	f.tallies[p.key()] = append(f.tallies[p.key()], p)
	p.bytes.Store(0)
	p.objects.Store(0)
	p.counting.Store(true)
	return f.view.Load()
}

func (p *tallyPart) add(u Usage) {
	p.bytes.Add(u.Bytes)
	p.objects.Add(u.Objects)
}

// tally counts an event. The caller holds the feed.
func (f *feed) tally(e *Event) {
	if len(f.tallies) == 0 {
		return
	}
	obj := e.New
	if obj == nil {
		obj = e.Old
	}
	w, namespace, resource := e.scope.Workspace, obj.Namespace, e.scope.Resource
	regions := []Region{{w, "", "", ""}, {w, "", resource, ""}, {w, namespace, "", ""}, {w, namespace, resource, ""}}
	if namespace == "" {
		regions = regions[:2]
	}
	for _, region := range regions {
		for _, p := range f.tallies[region] {
			if p.region.Except != resource {
				p.add(e.grown)
			}
		}
	}
}

// loseTallies makes each count again when it is next asked. The caller holds the feed.
func (f *feed) loseTallies() {
	for _, parts := range f.tallies {
		for _, p := range parts {
			p.counting.Store(false)
		}
	}
	f.tallies = nil
}
