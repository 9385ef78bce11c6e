package state

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"maps"
	"slices"

	"github.com/keelson-io/keelson/storage"
)

// Edit is one change of the past, with the objects on both sides.
type Edit struct {
	*storage.Change
	// Old and New are nil for an object that was absent, and for a version that has been purged.
	Old, New *Object
	// Existed and Exists tell those two apart.
	Existed, Exists bool
	// First is set for the earliest version that is kept of an object. Nothing is known of the one before.
	First bool
}

// Cursor is a place in each store's log. The main store has the key "", and any other that of its resource.
type Cursor map[string]int64

func (s *Store) cursorKey() string {
	if s.apart == nil {
		return ""
	}
	return s.apart.resource
}

// CursorAt returns the place of a moment in the main store, and in the others whose resources are wanted.
func (s *Store) CursorAt(ctx context.Context, m Moment, want func(resource string) bool) (c Cursor, err error) {
	c = Cursor{"": m.Revision}
	for resource := range s.others {
		if !want(resource) {
			continue
		}
		c[resource], err = s.RevisionAt(ctx, m, resource)
		if early, ok := errors.AsType[*HorizonError](err); err != nil && (!ok || !early.Start) {
			return nil, err
		}
	}
	return c, nil
}

// Progress returns a number that changes whenever any store does.
func (s *Store) Progress() int64 {
	sum := s.revision()
	for _, other := range s.others {
		sum += other.revision()
	}
	return sum
}

// Trail selects the changes in (After, Through] to some resources of a workspace, in one namespace or in all.
type Trail struct {
	Workspace int64
	Resources []string
	// With a Name there is one resource.
	Namespace, Name string
	After, Through  Cursor
	// AsKept moves After up to the horizon, where that would otherwise be a *HorizonError.
	AsKept bool
	// Wanted, if set, is how many changes the walk will most likely take, so that it reads no more at once.
	Wanted int
}

// mayBeginAt reports whether the trail can do with what comes after a horizon in one store.
func (t *Trail) mayBeginAt(key string, lost *beyond) bool {
	return lost.own.Revision > t.After[key] && (lost.Start || t.AsKept && lost.own.Revision <= t.Through[key])
}

// Changed returns the resources that may have changes in a trail, whichever it names.
func (s *Store) Changed(ctx context.Context, t *Trail) ([]string, error) {
	shelves, err := s.Pasts(ctx, t.Workspace)
	resources := map[string]bool{}
	for _, shelf := range shelves {
		covered := t.Namespace == "" || shelf.Namespace == t.Namespace || shelf.Namespace == storage.Forgotten
		if covered && max(shelf.Last, shelf.Horizon.Revision) > t.After[s.For(shelf.Resource).cursorKey()] {
			resources[shelf.Resource] = true
		}
	}
	return slices.Sorted(maps.Keys(resources)), err
}

// strand is the changes of one resource, with the next one drawn.
type strand struct {
	home *Store
	head *storage.Version
	next func() (*storage.Version, error, bool)
	// last, if set, is known to be the revision of the last change, which spares a question to the log.
	last int64
}

func (st *strand) advance() (err error) {
	if st.head != nil && st.head.Revision == st.last {
		st.head = nil
		return nil
	}
	st.head, err, _ = st.next()
	return err
}

// Walk visits a trail's changes in the order of their recording, and moves After along, until visit returns false. It
// reports whether any are left, and the latest horizon that AsKept has met, if changes before that have been lost.
func (s *Store) Walk(ctx context.Context, t *Trail, visit func(*Edit) bool) (more bool, horizon *storage.Moment, _ error) {
	var strands []*strand
	for i := 0; i < len(t.Resources); i++ {
		st, stop := s.strand(ctx, t, t.Resources[i])
		defer stop()
		err := st.advance()
		key := st.home.cursorKey()
		if lost, ok := errors.AsType[*beyond](err); ok && t.mayBeginAt(key, lost) {
			if !lost.Start && (horizon == nil || !lost.own.Recorded.Before(horizon.Recorded)) {
				horizon = &lost.Horizon
			}
			t.After[key] = lost.own.Revision
			i--
		} else if err != nil {
			return false, nil, err
		} else {
			strands = append(strands, st)
		}
	}
	if more = true; horizon != nil && t.Name != "" && len(t.Resources) == 1 {
		first, err := s.earliest(ctx, t)
		if err != nil {
			return false, nil, err
		}
		more = first == nil || visit(first)
	}
	for {
		if strands = slices.DeleteFunc(strands, func(st *strand) bool { return st.head == nil }); len(strands) == 0 {
			for key, through := range t.Through {
				t.After[key] = max(t.After[key], through)
			}
			return false, horizon, nil
		} else if !more {
			return true, horizon, nil
		}
		st := slices.MinFunc(strands, func(a, b *strand) int {
			return cmp.Or(a.head.Recorded.Compare(b.head.Recorded), cmp.Compare(a.head.Revision, b.head.Revision))
		})
		// A strand may have begun before another's horizon was known.
		if key := st.home.cursorKey(); st.head.Revision > t.After[key] {
			edit, err := s.editOf(st.head)
			if err != nil {
				return false, nil, err
			}
			t.After[key], more = st.head.Revision, visit(edit)
		}
		if err := st.advance(); err != nil {
			return false, nil, err
		}
	}
}

func (s *Store) strand(ctx context.Context, t *Trail, resource string) (st *strand, stop func()) {
	st = &strand{home: s.For(resource)}
	query := storage.Query{
		Scope: storage.Scope{Workspace: t.Workspace, Resource: resource}, Namespace: t.Namespace, Name: t.Name,
		After: t.After[st.home.cursorKey()], Through: t.Through[st.home.cursorKey()], Limit: max(eventsPerRead/len(t.Resources), 16),
	}
	if query.After == query.Through {
		// The log must still have its say: below a horizon, two times with lost changes between them may find one revision.
		st.next = func() (*storage.Version, error, bool) {
			_, err := asking(ctx, st.home, func(ctx context.Context) ([]storage.Version, error) { return st.home.log.Versions(ctx, query) })
			return nil, err, false
		}
		return st, func() {}
	}
	if t.Wanted > 0 {
		query.Limit = min(query.Limit, t.Wanted+1) // One more tells whether any are left.
	}
	if view := st.home.View(); t.Name != "" && view.Revision >= query.Through {
		st.last = revisionOf(view.stored(storage.Key{Scope: query.Scope, Namespace: t.Namespace, Name: t.Name}))
	}
	st.next, stop = iter.Pull2(st.home.versions(ctx, query))
	return st, stop
}

// earliest returns the version that a trail's one object had at its start, or nil.
func (s *Store) earliest(ctx context.Context, t *Trail) (*Edit, error) {
	home := s.For(t.Resources[0])
	key := storage.Key{Scope: storage.Scope{Workspace: t.Workspace, Resource: t.Resources[0]}, Namespace: t.Namespace, Name: t.Name}
	live, err := asking(ctx, home, func(ctx context.Context) ([]storage.Change, error) {
		return home.log.At(ctx, key, t.After[home.cursorKey()])
	})
	if err != nil || len(live) == 0 || IsWhiteout(&live[0]) {
		return nil, err
	}
	e := &Edit{Change: &live[0], Exists: true, First: true}
	if !e.Erased {
		e.New, err = unpack(e.Change)
	}
	return e, err
}

func (s *Store) editOf(v *storage.Version) (e *Edit, err error) {
	e = &Edit{Change: &v.Change, Exists: !v.Deleted && !IsWhiteout(&v.Change)}
	if e.Exists && !v.Erased {
		e.New, err = unpack(&v.Change)
	}
	if v.Previous == nil {
		e.Old = s.View().Inherited(v.Key)
		e.Existed = e.Old != nil
	} else if e.Existed = !v.Previous.Deleted && !IsWhiteout(v.Previous); e.Existed && !v.Previous.Erased && err == nil {
		e.Old, err = unpack(v.Previous)
	}
	return e, err
}
