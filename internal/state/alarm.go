package state

import (
	"sort"

	"github.com/keelson-io/keelson/storage"
)

// Ground is some objects of a scope.
type Ground struct {
	Scope    storage.Scope
	Interest Interest
}

// Alarm tells the reader of a Watcher that other objects have changed, which its right to read rests on. It
// has rung before Next returns any event that is later than that change. The Watcher's goroutine uses it.
type Alarm struct {
	watcher *Watcher
	bells   map[Ground]*Watcher
}

// Alarm returns the watcher's one alarm, which rests on nothing yet, and also makes Ready signal when it rings.
func (w *Watcher) Alarm() Alarm { return Alarm{watcher: w, bells: map[Ground]*Watcher{}} }

// Rung reports whether a ground has changed since the last Reset.
func (a *Alarm) Rung() bool { return a.watcher.rung.Load() }

// Reset silences the alarm. A view that is taken afterwards has every change for which it rang.
func (a *Alarm) Reset() {
	a.watcher.rung.Store(false)
	for _, bell := range a.bells {
		// Bells ring just before their view is shown, under the lock that this waits for.
		bell.store.feed.current()
	}
}

// RestOn replaces the alarm's grounds. If it reports a new one, a change to that may have been missed.
func (a *Alarm) RestOn(grounds map[Ground]struct{}) (added bool) {
	for ground, bell := range a.bells {
		if _, wanted := grounds[ground]; !wanted {
			bell.Stop()
			delete(a.bells, ground)
		}
	}
	for ground := range grounds {
		if a.bells[ground] != nil {
			continue
		}
		s := a.watcher.store.For(ground.Scope.Resource)
		bell := &Watcher{store: s, scope: ground.Scope, interest: ground.Interest, ready: a.watcher.ready, bell: true, rings: a.watcher}
		s.feed.mu.Lock()
		bell.join()
		s.feed.mu.Unlock()
		a.bells[ground], added = bell, true
	}
	return added
}

// Touched calls visit for each change to a scope after one revision and up to another, which may be later than
// the view's own. It visits nothing and returns false if the feed no longer goes back that far.
func (v *View) Touched(scope storage.Scope, after, through int64, visit func(namespace, name string)) (known bool) {
	if other := v.holder(scope.Resource); other != nil {
		return other.Touched(scope, after, through, visit)
	}
	if v.feed == nil {
		return false
	}
	v.feed.mu.Lock()
	defer v.feed.mu.Unlock()
	r := v.feed.peek(scope)
	if after < r.floor {
		return false
	}
	for _, e := range r.events[sort.Search(len(r.events), func(i int) bool { return r.events[i].Revision > after }):] {
		switch {
		case e.Revision > through:
			return true
		case e.New != nil:
			visit(e.New.Namespace, e.New.Name)
		case e.Old != nil:
			visit(e.Old.Namespace, e.Old.Name)
		}
	}
	return true
}
