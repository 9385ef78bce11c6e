package state

import (
	"context"
	"slices"

	"github.com/keelson-io/keelson/storage"
)

// eventsPerRead bounds how long a reader holds the feed, and what it loads from the log at once.
const eventsPerRead = 128

// Interest narrows the changes that wake a watcher to objects whose Field has this Value, before or after
// the change. The zero Interest takes all.
type Interest struct{ Field, Value string }

// Watcher is a cursor into the changes of one scope. It has no queue, so a slow one holds no memory and
// delays no one. One goroutine uses it.
type Watcher struct {
	store    *Store
	scope    storage.Scope
	interest Interest
	ready    chan struct{}
	buffer   []*Event

	// Guarded by the feed. While behind is false nothing of interest has happened since the cursor, which
	// therefore moves with the view: an idle watcher never falls out of the ring.
	cursor int64
	behind bool
}

// Watch starts to follow the changes after a revision, which the view must have reached.
func (s *Store) Watch(scope storage.Scope, interest Interest, after int64) *Watcher {
	w := &Watcher{store: s, scope: scope, interest: interest, ready: make(chan struct{}, 1), buffer: make([]*Event, 0, eventsPerRead)}
	s.feed.mu.Lock()
	defer s.feed.mu.Unlock()
	w.join()
	w.wake(after)
	return w
}

// Changed returns a channel that signals once a key without a namespace no longer has the revision.
func (s *Store) Changed(key storage.Key, revision int64) (signal <-chan struct{}, release func()) {
	w := &Watcher{store: s, scope: key.Scope, interest: Interest{"metadata.name", key.Name}, ready: make(chan struct{}, 1)}
	s.feed.mu.Lock()
	defer s.feed.mu.Unlock()
	if w.join(); revisionOf(s.View().Get(key)) != revision {
		notify(w.ready)
	}
	return w.ready, w.Stop
}

func (w *Watcher) join() {
	byField := w.store.feed.ring(w.scope).watchers
	if byField[w.interest.Field] == nil {
		byField[w.interest.Field] = map[string][]*Watcher{}
	}
	byField[w.interest.Field][w.interest.Value] = append(byField[w.interest.Field][w.interest.Value], w)
}

// Stop ends the watch.
func (w *Watcher) Stop() {
	f := w.store.feed
	f.mu.Lock()
	defer f.mu.Unlock()
	byField := f.ring(w.scope).watchers
	buckets := byField[w.interest.Field]
	buckets[w.interest.Value] = slices.DeleteFunc(buckets[w.interest.Value], func(other *Watcher) bool { return other == w })
	if len(buckets[w.interest.Value]) == 0 {
		delete(buckets, w.interest.Value)
	}
	if len(buckets) == 0 {
		delete(byField, w.interest.Field)
	}
}

// Ready signals when Next may have events.
func (w *Watcher) Ready() <-chan struct{} { return w.ready }

// Next returns the events that are ready, without waiting, and the revision up to which the watcher has
// now had every event of interest. It may also return events of no interest. The slice is good until the
// next call. It fails with storage.ErrCompacted if the log no longer has the events either.
func (w *Watcher) Next(ctx context.Context) (events []*Event, reached int64, err error) {
	f := w.store.feed
	clear(w.buffer[:cap(w.buffer)])
	f.mu.Lock()
	head := f.view.Load().Revision
	if !w.behind {
		f.mu.Unlock()
		return nil, head, nil
	}
	after := w.cursor
	events, reached, ok := f.ring(w.scope).recent(w.buffer, after, head)
	if ok && reached == head {
		w.behind = false
		f.mu.Unlock()
		return events, head, nil
	}
	f.mu.Unlock()

	if !ok {
		if events, reached, err = w.store.recorded(ctx, w.scope, after, reached); err != nil {
			return nil, after, err
		}
	}
	// The watcher is still behind, so the feed leaves its cursor alone.
	w.cursor = reached
	notify(w.ready)
	return events, reached, nil
}

func wakeAll(watchers []*Watcher, cursor int64) {
	for _, w := range watchers {
		w.wake(cursor)
	}
}

func (w *Watcher) wake(cursor int64) {
	if !w.behind {
		w.behind, w.cursor = true, cursor
		notify(w.ready)
	}
}
