package archive

import (
	"iter"

	"github.com/keelson-io/keelson/storage"
)

// Pointers has the live keys of a driver that keeps them in memory, by scope, namespace and name. So a question about one
// namespace does not walk the others, and a namespace that is emptied gives back its room.
type Pointers map[storage.Scope]map[string]map[string]Pointer

// Get returns the zero Pointer for a key that is not live.
func (ps Pointers) Get(k storage.Key) Pointer { return ps[k.Scope][k.Namespace][k.Name] }

// Set removes a key with the zero Pointer.
func (ps Pointers) Set(k storage.Key, p Pointer) {
	namespaces := ps[k.Scope]
	names := namespaces[k.Namespace]
	switch {
	case p == Pointer{}:
		if delete(names, k.Name); len(names) == 0 {
			delete(namespaces, k.Namespace)
		}
		if len(namespaces) == 0 {
			delete(ps, k.Scope)
		}
	case namespaces == nil:
		ps[k.Scope] = map[string]map[string]Pointer{k.Namespace: {k.Name: p}}
	case names == nil:
		namespaces[k.Namespace] = map[string]Pointer{k.Name: p}
	default:
		names[k.Name] = p
	}
}

// Violate reports whether a condition does not hold.
func (ps Pointers) Violate(c storage.Condition) bool { return ps.Get(c.Key).Revision != c.Revision }

// Revisions yields those of all live keys.
func (ps Pointers) Revisions() iter.Seq[int64] {
	return func(yield func(int64) bool) {
		for _, namespaces := range ps {
			for _, names := range namespaces {
				for _, p := range names {
					if !yield(p.Revision) {
						return
					}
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
	namespaces := ps[shelf.Scope]
	if shelf.Namespace != "" {
		namespaces = map[string]map[string]Pointer{shelf.Namespace: namespaces[shelf.Namespace]}
	}
	for _, names := range namespaces {
		for _, p := range names {
			if p.Born <= bornBy {
				revisions = append(revisions, p.Revision)
			}
		}
	}
	return revisions
}
