package state

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/keelson-io/keelson/storage"
)

// A resource that is kept apart has a Store of its own beside the main one: its own log, revisions, feed and
// barrier. The views of each show the other's objects too, but a transaction writes to one log only.
//
// A write apart cannot be conditional on the namespace or the definition that it read from the main store. It
// is conditional on its store's marker instead. Whoever empties a namespace or a definition first rewrites
// that marker (Fence), and a writer that meets a new marker first catches up with the main store. So a create
// either lands before the sweep looks, or starts again and sees that its container is being deleted.

// Apart is the store of one resource.
type Apart struct {
	Log storage.Log
	// Transient is set for a log that ends with the process, so that nothing can be left behind in it.
	Transient bool
}

// apart is what a Store has that holds one resource.
type apart struct {
	main      *Store
	resource  string
	transient bool

	// id is the marker's, and is set while the store is known to be the right one and its objects are loaded.
	id atomic.Pointer[string]
	// tried hands Attached the outcome of the first attempt to get there, unless it has closed impatient.
	tried     chan error
	impatient chan struct{}
	// heeded is a revision of the marker after which the main store was synced. fenced is a revision of the
	// main store after which the marker was rewritten.
	heeded, fenced atomic.Int64
}

// For returns the store that holds a resource.
func (s *Store) For(resource string) *Store {
	if s.apart != nil {
		s = s.apart.main
	}
	if other := s.others[resource]; other != nil {
		return other
	}
	return s
}

// Apart reports whether the store holds one resource, beside a main store.
func (s *Store) Apart() bool { return s.apart != nil }

// elsewhere gives the main store's views the present objects of the others.
func (s *Store) elsewhere(resource string) *View {
	if other := s.others[resource]; other != nil {
		return other.feed.view.Load()
	}
	return nil
}

// join returns a view of the store together with the main store as it is now.
func (a *apart) join(own *View) *View {
	main := a.main.View()
	return &View{Revision: own.Revision, scopes: own.scopes, elsewhere: func(resource string) *View {
		if resource == a.resource || resource == placements {
			return nil
		}
		return main
	}}
}

// attached fails for a store apart whose view is not that of its resource.
func (s *Store) attached() error {
	if a := s.apart; a != nil && a.id.Load() == nil {
		return fmt.Errorf("%w: %s are kept in a store of their own, which this server cannot use; its log has the cause",
			storage.ErrUnavailable, a.resource)
	}
	return nil
}

// runApart is Run for a store apart, whose failure is not the server's.
func (s *Store) runApart(ctx context.Context) {
	const attachDelay = time.Second
	a := s.apart
	trouble := complaint{logger: s.logger, what: "open the store"}
	err := s.attach(ctx)
	select {
	case a.tried <- err:
		if err != nil && !errors.Is(err, storage.ErrUnavailable) {
			<-ctx.Done()
			return
		}
	case <-a.impatient:
	}
	for ; errors.Is(err, storage.ErrUnavailable) && ctx.Err() == nil; err = s.attach(ctx) {
		trouble.report(err)
		pause(ctx, attachDelay)
	}
	if err == nil {
		trouble.report(nil)
		err = s.run(ctx)
	}
	a.id.Store(nil)
	if ctx.Err() == nil {
		s.feed.strand(true)
		s.logger.Error("the resource is not served until the server is started again", "error", err)
		<-ctx.Done()
	}
}

// Attached must be called once for a store apart that has begun to Run. It waits a short while, and returns an
// error if the store is the wrong one. One that is away is no error: Run goes on trying.
func (s *Store) Attached(ctx context.Context) error {
	defer close(s.apart.impatient)
	select {
	case err := <-s.apart.tried:
		if err != nil && !errors.Is(err, storage.ErrUnavailable) {
			return fmt.Errorf("--storage-for %s: %w", s.apart.resource, err)
		}
		return nil
	case <-time.After(patience):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// beginApart starts a transaction that no later Fence lets through.
func (s *Store) beginApart(ctx context.Context, t *Txn) error {
	a, own := s.apart, s.feed.view.Load()
	if err := s.attached(); err != nil {
		return err
	}
	if marked := revisionOf(own.Get(markerKey(a.resource))); a.heeded.Load() < marked {
		if err := a.main.Sync(ctx); err != nil {
			return err
		}
		a.heeded.Store(marked)
	}
	t.View = a.join(own)
	t.Require(markerKey(a.resource))
	return nil
}

// Fence returns once no write can land in a store apart that was decided before a revision of the main store.
func (s *Store) Fence(ctx context.Context, revision int64) error {
	a := s.apart
	if a.fenced.Load() >= revision {
		return nil
	}
	now, key := a.main.revision(), markerKey(a.resource)
	_, _, err := s.Update(ctx, Author{Verb: "update"}, func(t *Txn) error {
		marker := t.View.Get(key)
		if marker == nil {
			return fmt.Errorf("the store of %s has lost its marker; start the server again", a.resource)
		}
		t.Put(key, Content{APIVersion: placementVersion, JSON: marker.JSON()})
		return nil
	})
	if err == nil {
		a.fenced.Store(now)
	}
	return err
}

// TakeTurn makes a transaction conflict with every other that calls it for the resource. So what such
// transactions count of each other's objects still holds when they are stored.
func (t *Txn) TakeTurn(resource string) {
	t.Put(storage.Key{Scope: storage.Scope{Resource: placements}, Namespace: "turn", Name: resource},
		Content{APIVersion: placementVersion, JSON: []byte("{}")})
}
