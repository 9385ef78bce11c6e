package state

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/keelson-io/keelson/storage"
)

// eventsPerRead bounds how long a reader holds the feed, and what it loads from the log at once.
const eventsPerRead = 128

// ErrStranded ends a watcher whose server has lost its log. Its client may find a server that has not.
var ErrStranded = errors.New("the store has been away for too long")

// Interest narrows the changes that wake a watcher to objects whose Field has this Value, before or after
// the change. The zero Interest takes all.
type Interest struct{ Field, Value string }

// Watcher is a cursor into the changes of one scope. A slow one delays no one, and holds no memory but
// a node's inbox. One goroutine uses it.
type Watcher struct {
	store    *Store
	scope    storage.Scope
	interest Interest
	ready    chan struct{}
	buffer   []*Event
	// bell marks a watcher that only signals, and that no one reads.
	bell bool
	// rings, if set, is the watcher whose alarm the bell rings. The flag is here because a courier is here anyway.
	rings *Watcher
	rung  atomic.Bool
	// call, if set, is what the bell calls, under the feed's lock, in place of a signal.
	call func()

	// Guarded by the feed. While behind is false nothing of interest has happened since the cursor, which
	// therefore moves with the view: an idle watcher never falls out of the ring.
	cursor int64
	behind bool
	inbox  inbox
	// place is the watcher's index in its bucket.
	place int

	// errand is held while a courier deals with the deputy, which is set only during Wait.
	errand sync.Mutex
	deputy Deputy
}

// Watch starts to follow the changes after a revision, which the view must have reached.
func (s *Store) Watch(scope storage.Scope, interest Interest, after int64) *Watcher {
	s = s.For(scope.Resource)
	w := &Watcher{store: s, scope: scope, interest: interest, ready: make(chan struct{}, 1), buffer: make([]*Event, 0, eventsPerRead)}
	s.feed.mu.Lock()
	defer s.feed.mu.Unlock()
	w.join()
	if r := s.feed.ring(scope); w.hasInbox() && after >= r.floor && !s.feed.stranded {
		w.fillInbox(r, after)
	} else {
		w.wake(after)
	}
	return w
}

// Notify leaves a signal in a channel of capacity one whenever an object with the key's scope and name
// changes, until release is called.
func (s *Store) Notify(key storage.Key, signal chan struct{}) (release func()) {
	s = s.For(key.Resource)
	bell := &Watcher{store: s, scope: key.Scope, interest: Interest{"metadata.name", key.Name}, ready: signal, bell: true}
	s.feed.mu.Lock()
	defer s.feed.mu.Unlock()
	bell.join()
	return bell.Stop
}

// OnChange is Notify for one who would rather be called than keep a goroutine waiting. changed must be quick, and must
// not use the store. Shown has the change from then on.
func (s *Store) OnChange(scope storage.Scope, interest Interest, changed func()) (release func()) {
	s = s.For(scope.Resource)
	bell := &Watcher{store: s, scope: scope, interest: interest, bell: true, call: changed}
	s.feed.mu.Lock()
	defer s.feed.mu.Unlock()
	bell.join()
	return bell.Stop
}

// Shown is View for one who has been told of a change, which happens just before its view is shown.
func (s *Store) Shown() *View {
	s.feed.current()
	return s.View()
}

// WakeOn is Notify for the watcher's Ready.
func (w *Watcher) WakeOn(key storage.Key) (release func()) { return w.store.Notify(key, w.ready) }

// Wake makes Ready signal, so that a reader can wait for other things on that one channel. Any goroutine may call it.
func (w *Watcher) Wake() { notify(w.ready) }

func (w *Watcher) join() {
	r := w.store.feed.ring(w.scope)
	if r.watchers == nil {
		r.watchers = map[string]map[string][]*Watcher{}
	}
	byField := r.watchers
	if byField[w.interest.Field] == nil {
		byField[w.interest.Field] = map[string][]*Watcher{}
	}
	w.place = len(byField[w.interest.Field][w.interest.Value])
	byField[w.interest.Field][w.interest.Value] = append(byField[w.interest.Field][w.interest.Value], w)
}

// Stop ends the watch.
func (w *Watcher) Stop() {
	f := w.store.feed
	f.mu.Lock()
	defer f.mu.Unlock()
	r := f.ring(w.scope)
	defer f.tidy(r)
	byField := r.watchers
	buckets := byField[w.interest.Field]
	// The last takes its place. Searching would hold up every write while a crowd of watchers leaves.
	if bucket := buckets[w.interest.Value]; w.place < len(bucket) && bucket[w.place] == w {
		last := len(bucket) - 1
		bucket[last].place, bucket[w.place] = w.place, bucket[last]
		bucket[last], buckets[w.interest.Value] = nil, bucket[:last]
	}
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
// next call, and a caller that then waits should clear it, so as to keep no object alive. It fails with
// storage.ErrCompacted if the log no longer has the events either, or with ErrStranded.
func (w *Watcher) Next(ctx context.Context) (events []*Event, reached int64, err error) {
	f := w.store.feed
	f.mu.Lock()
	head := f.view.Load().Revision
	if !w.behind || len(w.inbox.events) > 0 {
		defer f.mu.Unlock()
		if events, w.inbox = w.inbox.events, (inbox{}); !w.behind {
			return events, head, nil
		}
		notify(w.ready)
		return events, w.cursor, nil
	}
	if f.stranded {
		f.mu.Unlock()
		return nil, 0, ErrStranded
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

func (w *Watcher) wake(cursor int64) {
	if w.fallBehind(cursor) {
		w.Wake()
	}
}

// fallBehind notes that there is something to read after a cursor. It reports whether the reader has yet to be told.
func (w *Watcher) fallBehind(cursor int64) (due bool) {
	switch {
	case w.call != nil:
		w.call()
	case w.bell:
		if w.rings != nil {
			w.rings.rung.Store(true)
		}
		w.Wake()
	case !w.behind:
		w.behind, w.cursor = true, cursor
		return true
	}
	return false
}

// rewind makes a watcher read again from an event on, wherever that still is.
func (w *Watcher) rewind(first *Event) {
	w.behind, w.cursor, w.inbox = true, first.Revision-1, inbox{}
}
