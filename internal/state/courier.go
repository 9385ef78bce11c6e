package state

import (
	"slices"
	"time"
)

const (
	// leastCrowd is how many watchers a publication must wake to be worth a courier.
	leastCrowd = 16
	// watchersPerCourier keeps a round to a few milliseconds, and spreads a larger crowd over the cores.
	watchersPerCourier = 512
	// eventsPerErrand is the most that a deputy is offered. A reader that has more to do is worth waking.
	eventsPerErrand = 16
)

// Deputy acts for the reader of a Watcher while that waits. Waking a goroutine, whose stack has gone cold, costs more than
// sending an event does. So when many watchers are due at once, one courier goes round their deputies. Neither method may wait.
type Deputy interface {
	// Take deals with all of the events as the reader would after Next, or with none. It keeps no hold of the slice.
	Take(events []*Event, round *Round) (taken bool)
	// Flush follows a Take at the end of the round, when the reader may be at work again, or gone.
	Flush()
}

// Round is what the deputies on one courier's way share.
type Round struct {
	// Began is a few milliseconds ago. Reading the clock for each would be a tenth of the round's cost.
	Began time.Time
	// Memo is what one deputy has left for the next, who most likely has the same to do.
	Memo any
}

// Wait returns when Ready has signalled. Events that the deputy takes meanwhile are not returned by Next. It may be nil.
func (w *Watcher) Wait(deputy Deputy) {
	w.appoint(deputy)
	<-w.ready
	w.appoint(nil)
}

func (w *Watcher) appoint(deputy Deputy) {
	w.errand.Lock()
	defer w.errand.Unlock()
	w.deputy = deputy
}

// dispatch sees to the watchers for which a publication has brought the first unread event.
func (f *feed) dispatch() {
	if len(f.due) < leastCrowd {
		for _, w := range f.due {
			w.Wake()
		}
	} else {
		for crowd := range slices.Chunk(f.due, watchersPerCourier) {
			go courier(slices.Clone(crowd))
		}
	}
	clear(f.due)
	f.due = f.due[:0]
}

func courier(crowd []*Watcher) {
	buffer, served := make([]*Event, 0, eventsPerErrand), make([]Deputy, 0, len(crowd))
	round := &Round{Began: time.Now()}
	for _, w := range crowd {
		if deputy := w.deliver(buffer, round); deputy != nil {
			served = append(served, deputy)
		} else {
			w.Wake()
		}
	}
	// Only now, so that the watchers of one connection share a system call.
	for _, deputy := range served {
		deputy.Flush()
	}
}

// deliver returns the deputy if that has taken all that was unread.
func (w *Watcher) deliver(buffer []*Event, round *Round) Deputy {
	w.errand.Lock()
	defer w.errand.Unlock()
	if w.deputy == nil {
		return nil
	}
	events := w.takeAll(buffer)
	if len(events) == 0 {
		return nil
	}
	if !w.deputy.Take(events, round) {
		w.store.feed.mu.Lock()
		defer w.store.feed.mu.Unlock()
		w.rewind(events[0])
		return nil
	}
	return w.deputy
}

// takeAll is Next if all unread events are at hand and few. Otherwise it takes none.
func (w *Watcher) takeAll(buffer []*Event) (events []*Event) {
	f := w.store.feed
	f.mu.Lock()
	defer f.mu.Unlock()
	switch unread := len(w.inbox.events); {
	case !w.behind && unread <= cap(buffer):
		events, w.inbox = w.inbox.events, inbox{}
	case unread == 0 && !f.stranded:
		head := f.view.Load().Revision
		if recent, reached, ok := f.ring(w.scope).recent(buffer, w.cursor, head); ok && reached == head {
			events, w.behind = recent, false
		}
	}
	return events
}
