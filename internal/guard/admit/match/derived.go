package match

import (
	"cmp"
	"sync"
	"sync/atomic"

	"github.com/keelson-io/keelson/internal/recent"
	"github.com/keelson-io/keelson/kind"
)

// Derived holds a T for each object of a resource. It goes by the revision that a reader shows, so a change is
// in force for the next request, and the Ts of other objects outlive it.
type Derived[S kind.Object, T any] struct {
	resource string
	derive   func(S) T

	workspaces recent.ByWorkspace[derivation[T]]
}

// derivation is what is kept for a workspace that has such objects.
type derivation[T any] struct {
	mu     sync.Mutex // held to derive
	latest atomic.Pointer[generation[T]]
}

type generation[T any] struct {
	revision  int64
	values    []T
	byVersion map[string]T
}

// Derive returns the cache for a resource, named as in kind.Reader. derive must be quick, and leave compiling
// to a value's first use.
func Derive[S kind.Object, T any](resource string, derive func(S) T) *Derived[S, T] {
	return &Derived[S, T]{resource: resource, derive: derive}
}

// All returns the values in the order of their objects' names. The slice is shared.
func (d *Derived[S, T]) All(cluster kind.Reader) ([]T, error) {
	revision := cluster.Revision(d.resource)
	if revision == 0 {
		return nil, nil
	}
	kept := d.workspaces.Of(cluster.WorkspaceID())
	if last := kept.latest.Load(); last != nil && last.revision == revision {
		return last.values, nil
	}
	kept.mu.Lock()
	defer kept.mu.Unlock()
	last := cmp.Or(kept.latest.Load(), &generation[T]{})
	if last.revision == revision {
		return last.values, nil
	}
	objects, err := kind.List[S](cluster, d.resource, "")
	if err != nil {
		return nil, err
	}
	next := &generation[T]{revision: revision, byVersion: map[string]T{}}
	for _, obj := range objects {
		value, known := last.byVersion[obj.GetResourceVersion()]
		if !known {
			value = d.derive(obj)
		}
		next.values, next.byVersion[obj.GetResourceVersion()] = append(next.values, value), value
	}
	// A request that still has an older view must not push out what all later ones need.
	if revision > last.revision {
		kept.latest.Store(next)
	}
	return next.values, nil
}
