package archive

import (
	"iter"

	"github.com/keelson-io/keelson/storage"
)

// Pointers has the live keys of a driver that keeps them in memory.
type Pointers map[storage.Scope]map[withinScope]Pointer

type withinScope struct{ namespace, name string }

// Get returns the zero Pointer for a key that is not live.
func (ps Pointers) Get(k storage.Key) Pointer { return ps[k.Scope][withinScope{k.Namespace, k.Name}] }

// Set removes a key with the zero Pointer.
func (ps Pointers) Set(k storage.Key, p Pointer) {
	within, at := ps[k.Scope], withinScope{k.Namespace, k.Name}
	switch {
	case p == Pointer{}:
		if delete(within, at); len(within) == 0 {
			delete(ps, k.Scope)
		}
	case within == nil:
		ps[k.Scope] = map[withinScope]Pointer{at: p}
	default:
		within[at] = p
	}
}

// Violate reports whether a condition does not hold.
func (ps Pointers) Violate(c storage.Condition) bool { return ps.Get(c.Key).Revision != c.Revision }

// Revisions yields those of all live keys.
func (ps Pointers) Revisions() iter.Seq[int64] {
	return func(yield func(int64) bool) {
		for _, within := range ps {
			for _, p := range within {
				if !yield(p.Revision) {
					return
				}
			}
		}
	}
}

// Live is that method of a View.
func (ps Pointers) Live(keys []storage.Key) []int64 {
	revisions := make([]int64, len(keys))
	for i, k := range keys {
		revisions[i] = ps.Get(k).Revision
	}
	return revisions
}

// LiveIn is that method of a View.
func (ps Pointers) LiveIn(shelf storage.Shelf, bornBy int64) (revisions []int64) {
	for at, p := range ps[shelf.Scope] {
		if p.Born <= bornBy && (shelf.Namespace == "" || shelf.Namespace == at.namespace) {
			revisions = append(revisions, p.Revision)
		}
	}
	return revisions
}
