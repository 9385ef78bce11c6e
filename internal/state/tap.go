package state

import (
	"cmp"
	"errors"
	"iter"
	"maps"
	"slices"
	"sync"

	"github.com/keelson-io/keelson/storage"
)

// ErrReloaded ends a Tap whose store has had to load its objects anew.
var ErrReloaded = errors.New("the objects have been loaded anew")

// Tap follows all workspaces below the root, in all stores. Unlike a Watcher it cannot fall behind, whatever one tenant
// writes: the changes to a key that have not been taken yet become one. One goroutine uses it.
type Tap struct {
	stores []*Store
	views  []*View
	ready  chan struct{}

	mu       sync.Mutex
	pending  map[storage.Key]Delta
	closed   []string
	arrivals int64
	reloaded bool
}

// Delta is how a key has changed. Old and New are not both nil.
type Delta struct {
	storage.Key
	Old, New *Object

	arrival int64
}

// Tap starts to follow the main store and the others.
func (s *Store) Tap() *Tap {
	t := &Tap{stores: slices.AppendSeq([]*Store{s}, maps.Values(s.others)), ready: make(chan struct{}, 1)}
	for _, store := range t.stores {
		store.feed.mu.Lock()
		store.feed.taps = append(store.feed.taps, t)
		t.views = append(t.views, store.feed.view.Load())
		store.feed.mu.Unlock()
	}
	return t
}

// Stop ends the tap.
func (t *Tap) Stop() {
	for _, store := range t.stores {
		store.feed.mu.Lock()
		store.feed.taps = slices.DeleteFunc(store.feed.taps, func(other *Tap) bool { return other == t })
		store.feed.mu.Unlock()
	}
}

// Existing yields how each workspace differed from the base when the tap began. It may be called once.
func (t *Tap) Existing() iter.Seq[Delta] {
	views := t.views
	t.views = nil
	return func(yield func(Delta) bool) {
		more := true
		for _, view := range views {
			view.collections(storage.Scope{Workspace: Base + 1}, func(c Collection) bool {
				c.objects.Scan(func(stored entry) bool {
					d := Delta{Key: storage.Key{Scope: c.scope, Namespace: stored.Namespace, Name: stored.Name}, New: shown(stored.Object)}
					if d.New == nil {
						d.Old = view.Inherited(d.Key)
					}
					more = more && (d.Old == d.New || yield(d))
					return more
				})
				return more
			})
		}
	}
}

// Ready signals when Next may have something.
func (t *Tap) Ready() <-chan struct{} { return t.ready }

// Next returns the names of the workspaces that have been closed since the last call, and the keys that have changed, in
// the order of their last changes. It does not wait.
func (t *Tap) Next() (closed []string, deltas []Delta, err error) {
	t.mu.Lock()
	closed, pending, reloaded := t.closed, t.pending, t.reloaded
	t.closed, t.pending = nil, nil
	t.mu.Unlock()
	if reloaded {
		return nil, nil, ErrReloaded
	}
	return closed, slices.SortedFunc(maps.Values(pending), func(a, b Delta) int { return cmp.Compare(a.arrival, b.arrival) }), nil
}

// take is called under the lock of a feed, just after it has shown the view that has the events.
func (t *Tap) take(events []*Event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, e := range events {
		switch {
		case e.scope == tenancies() && e.New == nil:
			t.closed = append(t.closed, e.Old.Field(nameField))
		case e.scope.Workspace > Base:
			t.merge(e)
		default:
			continue
		}
		notify(t.ready)
	}
}

func (t *Tap) merge(e *Event) {
	place := cmp.Or(e.New, e.Old)
	key := storage.Key{Scope: e.scope, Namespace: place.Namespace, Name: place.Name}
	d, known := t.pending[key]
	if !known {
		d = Delta{Key: key, Old: e.Old}
	}
	t.arrivals++
	if d.New, d.arrival = e.New, t.arrivals; d.Old == nil && d.New == nil {
		delete(t.pending, key)
		return
	}
	if t.pending == nil {
		t.pending = map[storage.Key]Delta{}
	}
	t.pending[key] = d
}

func (t *Tap) interrupt() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.reloaded = true
	notify(t.ready)
}
