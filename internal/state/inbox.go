package state

// An inbox has room for a burst on one node. A watcher that lets it fill up goes on as a cursor.
const (
	inboxEvents = 64
	inboxBytes  = 512 << 10
)

// inbox holds the unread events of a watcher of one node's Pods. Thousands of those each want a few of the ring's
// events: as cursors they would all search the rest, and in a storm, which turns the ring over in a second, the log.
//
// The events are in order, and if the watcher is behind, they are all that is of interest up to its cursor.
type inbox struct {
	events []*Event
	bytes  int
}

func (w *Watcher) hasInbox() bool { return w.interest.Field == indexedField && !w.bell }

// tell notes an event of interest, and reports whether the reader has yet to be told that there are some.
// It may be called twice in a row: for the old state and for the new.
func (w *Watcher) tell(e *Event) (due bool) {
	if !w.hasInbox() || w.behind {
		return w.fallBehind(e.Revision - 1)
	}
	box := &w.inbox
	if len(box.events) > 0 && box.events[len(box.events)-1] == e {
		return false
	}
	size := e.size()
	if e.New != nil {
		size += e.New.Size()
	}
	if len(box.events) == inboxEvents || box.bytes+size > inboxBytes {
		return w.fallBehind(e.Revision - 1)
	}
	box.events, box.bytes = append(box.events, e), box.bytes+size
	return len(box.events) == 1
}

// fillInbox starts a watcher at a revision that the ring goes back to.
func (w *Watcher) fillInbox(r *ring, after int64) {
	wants := func(obj *Object) bool { return obj != nil && nodeOf(obj) == w.interest.Value }
	for _, e := range r.since(after) {
		if wants(e.Old) || wants(e.New) {
			w.tell(e)
		}
	}
	notify(w.ready)
}

// emptyInboxes makes their watchers read the events again, from wherever they still are.
func (r *ring) emptyInboxes() {
	for _, bucket := range r.watchers[indexedField] {
		for _, w := range bucket {
			if unread := w.inbox.events; len(unread) > 0 {
				w.rewind(unread[0])
			}
		}
	}
}
