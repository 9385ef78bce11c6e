package state

import (
	"sort"
	"sync"
	"sync/atomic"

	"github.com/keelson-io/keelson/storage"
)

// Event is one change with the state on both sides. Old is nil for a creation, and New for a deletion.
type Event struct {
	Revision int64
	Old, New *Object

	scope storage.Scope
	grown Usage
	last  atomic.Pointer[Object]
}

// Last returns Old under this event's revision: what a watcher is told when an object goes, or leaves
// its selector.
func (e *Event) Last() *Object {
	if e.last.Load() == nil {
		e.last.CompareAndSwap(nil, e.Old.at(e.Revision))
	}
	return e.last.Load()
}

// size is the memory that only this event keeps alive. New is live, or the Old of a later event.
// A compressed object counts as if it were not, so that compressing it saves memory here too.
func (e *Event) size() int {
	const overhead = 256
	if e.Old == nil {
		return overhead
	}
	return overhead + unpackedSize(e.Old.body) + len(e.Old.labels) + len(e.Old.fields)
}

// feed keeps recent events in one ring for each scope, under one budget, and wakes watchers.
type feed struct {
	// view changes under mu together with the rings: whoever has seen an event reads a view that has
	// it, and whoever has seen a view finds its events.
	view atomic.Pointer[View]

	mu      sync.Mutex
	rings   map[storage.Scope]*ring
	order   []*ring // for each event kept, oldest first, its ring
	free    int     // bytes
	start   int64   // the revision at which the feed began
	dropped int64   // the revision of the last event that is no longer kept
	advance chan struct{}
	taps    []*Tap
	// due is empty but within publish.
	due []*Watcher
	// stranded is set while no events can be expected for a long time.
	stranded bool
	// tallies goes by regions with no exception.
	tallies map[Region][]*tallyPart
}

type ring struct {
	scope storage.Scope
	// events holds every change of the scope after floor.
	events []*Event
	floor  int64
	// watchers is bucketed by field, then by value, so that a change wakes only those who may want it.
	watchers map[string]map[string][]*Watcher
}

func newFeed(bytes int) *feed {
	return &feed{rings: map[storage.Scope]*ring{}, free: bytes, advance: make(chan struct{})}
}

func (f *feed) ring(scope storage.Scope) *ring {
	r := f.rings[scope]
	if r == nil {
		r = f.emptyRing(scope)
		f.rings[scope] = r
	}
	return r
}

// peek is ring for a reader that leaves nothing behind.
func (f *feed) peek(scope storage.Scope) *ring {
	if r := f.rings[scope]; r != nil {
		return r
	}
	return f.emptyRing(scope)
}

func (f *feed) emptyRing(scope storage.Scope) *ring {
	if scope.Workspace == 0 {
		return &ring{scope: scope, floor: f.start}
	}
	return &ring{scope: scope, floor: max(f.start, f.dropped)}
}

// tidy forgets a ring outside the root once it has no events and no watchers.
func (f *feed) tidy(r *ring) {
	if r.scope.Workspace != 0 && len(r.events) == 0 && len(r.watchers) == 0 {
		delete(f.rings, r.scope)
	}
}

// publish makes a view, and the events that led to it, visible at once.
func (f *feed) publish(view *View, events []*Event) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, e := range events {
		r := f.ring(e.scope)
		r.events = append(r.events, e)
		f.order = append(f.order, r)
		f.free -= e.size()
		f.tally(e)
		f.due = r.tell(e, f.due)
	}
	for f.free < 0 {
		f.dropOldest()
	}
	f.show(view)
	f.dispatch()
	for _, t := range f.taps {
		t.take(events)
	}
}

// restart publishes a view that no events lead to. Watchers turn to the log for what they have missed.
func (f *feed) restart(view *View) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for len(f.order) > 0 {
		f.dropOldest()
	}
	f.start = view.Revision
	f.loseTallies()
	for _, t := range f.taps {
		t.interrupt()
	}
	for _, r := range f.rings {
		r.floor = view.Revision
		r.emptyInboxes()
		r.wakeEvery(f.view.Load().Revision)
	}
	f.show(view)
}

// strand ends the watchers, and those to come until it is called with false.
func (f *feed) strand(stranded bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if stranded && !f.stranded {
		for _, r := range f.rings {
			r.wakeEvery(f.view.Load().Revision)
		}
	}
	f.stranded = stranded
}

func (f *feed) show(view *View) {
	view.feed = f
	f.view.Store(view)
	close(f.advance)
	f.advance = make(chan struct{})
}

// current returns the view, and a channel that is closed when there is a later one.
func (f *feed) current() (*View, <-chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.view.Load(), f.advance
}

func (f *feed) dropOldest() { f.dropFirst(popFront(&f.order)) }

func (f *feed) dropFirst(r *ring) {
	e := popFront(&r.events)
	r.floor, f.dropped = e.Revision, max(f.dropped, e.Revision)
	f.tidy(r)
	f.free += e.size()
	if e.Old != nil {
		e.Old.dropForms()
	}
}

// recent appends the first events in (after, through] to buffer, as many as fit its capacity, and returns
// the revision that they reach. If the ring no longer goes back to after, it returns false and the ring's floor.
func (r *ring) recent(buffer []*Event, after, through int64) (events []*Event, reached int64, ok bool) {
	if after < r.floor {
		return buffer, r.floor, false
	}
	for _, e := range r.since(after) {
		if e.Revision > through {
			break
		}
		if len(buffer) == cap(buffer) {
			return buffer, e.Revision - 1, true
		}
		buffer = append(buffer, e)
	}
	return buffer, through, true
}

func (r *ring) since(after int64) []*Event {
	return r.events[sort.Search(len(r.events), func(i int) bool { return r.events[i].Revision > after }):]
}

func (r *ring) wakeEvery(cursor int64) {
	for _, buckets := range r.watchers {
		for _, bucket := range buckets {
			for _, w := range bucket {
				w.wake(cursor)
			}
		}
	}
}

// tell appends the watchers for which an event is the first unread one.
func (r *ring) tell(e *Event, due []*Watcher) []*Watcher {
	for field, buckets := range r.watchers {
		for _, obj := range [...]*Object{e.Old, e.New} {
			if obj == nil {
				continue
			}
			for _, w := range buckets[obj.Field(field)] {
				if w.tell(e) {
					due = append(due, w)
				}
			}
		}
	}
	return due
}
