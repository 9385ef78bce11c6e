package state

import (
	"context"
	"slices"

	"github.com/keelson-io/keelson/storage"
)

// At returns a scope's objects as they were at a revision that the view has reached: the live ones, with
// every later change undone. It fails with storage.ErrCompacted if those changes are gone.
func (s *Store) At(ctx context.Context, scope storage.Scope, revision int64) (Collection, error) {
	s = s.For(scope.Resource)
	view := s.View()
	c := view.Collection(scope)
	seen := map[[2]string]bool{}
	buffer := make([]*Event, 0, eventsPerRead)
	for after := revision; after < view.Revision; {
		s.feed.mu.Lock()
		events, reached, ok := s.feed.peek(scope).recent(buffer, after, view.Revision)
		s.feed.mu.Unlock()
		if !ok {
			var err error
			if events, reached, err = s.recorded(ctx, scope, after, min(reached, view.Revision)); err != nil {
				return Collection{}, err
			}
		}
		for _, e := range events {
			place := e.Old
			if place == nil {
				place = e.New
			}
			if place == nil {
				continue // A whiteout has gone with its workspace.
			}
			// The first change after the revision knows what its key held then.
			if key := [2]string{place.Namespace, place.Name}; !seen[key] {
				seen[key] = true
				c.undone = append(c.undone, undo{place: place, was: e.Old})
			}
		}
		after = reached
	}
	slices.SortFunc(c.undone, func(a, b undo) int { return compare(a.place, b.place) })
	return c, nil
}

// recorded reads the first events in (after, through] from the log, and returns the revision they reach.
func (s *Store) recorded(ctx context.Context, scope storage.Scope, after, through int64) ([]*Event, int64, error) {
	var versions []storage.Version
	err := s.bound(ctx, callLimit, func(ctx context.Context) (err error) {
		versions, err = s.log.Versions(ctx, storage.Query{Scope: scope, After: after, Through: through, Limit: eventsPerRead})
		return err
	})
	if err != nil || len(versions) == 0 {
		return nil, through, err
	}
	events := make([]*Event, len(versions))
	for i := range versions {
		e := &Event{Revision: versions[i].Revision, scope: scope}
		if e.New, err = unpack(&versions[i].Change); err != nil {
			return nil, 0, err
		}
		if e.Old, err = unpack(versions[i].Previous); err != nil {
			return nil, 0, err
		}
		if versions[i].Previous == nil {
			e.Old = s.View().Inherited(versions[i].Key)
		}
		events[i] = e
	}
	return events, events[len(events)-1].Revision, nil
}
