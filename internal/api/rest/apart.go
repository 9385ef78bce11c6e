package rest

import (
	"context"

	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/kind"
)

// storeOf returns the store that holds a request's resource.
func (s *Service) storeOf(r *Request) *state.Store { return s.Store.For(r.Endpoint.Resource) }

// fence precedes a list of a resource that has a store of its own. If the namespace or the definition is being
// deleted, no create that was admitted before may land after the list: whoever empties them trusts an empty one.
func (s *Service) fence(ctx context.Context, r *Request) error {
	store := s.storeOf(r)
	if !store.Apart() {
		return nil
	}
	var doomed int64
	if origin := r.Endpoint.Origin; origin != nil && origin.Terminating {
		doomed = origin.Revision
	}
	const namespaces = "namespaces"
	cluster := s.Reader(r.Workspace)
	if stored := cluster.View.Get(cluster.Key(namespaces, "", r.Namespace)); stored != nil {
		namespace, err := cluster.Get(namespaces, "", r.Namespace)
		if err != nil {
			return err
		}
		if namespace.GetDeletionTimestamp() != nil {
			doomed = max(doomed, stored.Revision)
		}
	}
	return store.Fence(ctx, doomed)
}

// List implements kind.Reader. Rules cannot keep a tally of a resource that is apart in another object, so they count.
func (w *write) List(resource, namespace string) ([]kind.Object, error) {
	if w.call.Apart && w.call.Operation == kind.Create && resource == w.request.Endpoint.Resource {
		w.txn.TakeTurn(resource)
	}
	return w.Reader.List(resource, namespace)
}
