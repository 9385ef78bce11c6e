package state

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/keelson-io/keelson/storage"
)

// The log keeps the past for days, but those who only resume a watch or turn a page need minutes of it.
const (
	lateWindow = 5 * time.Minute
	// For one lateWindow after a start, clients come back who have waited for the server.
	lateWindowAtStart = time.Hour
	// lateStep is for how long one look at the log's times serves.
	lateStep = time.Minute
)

// lately remembers a revision after which all changes are recent.
type lately struct {
	opened time.Time

	mu      sync.Mutex
	floor   int64
	expires time.Time
}

// IsRecent reports whether a scope, or one namespace of it, was still as at a revision a few minutes ago. If so, to read
// it at that revision or to watch it from there shows nothing that a list would not have shown since.
func (s *Store) IsRecent(ctx context.Context, scope storage.Scope, namespace string, revision int64) (bool, error) {
	s = s.For(scope.Resource)
	view := s.View()
	if changed := view.own(scope).Changed; revision >= view.Revision || changed != 0 && revision >= changed {
		return true, nil
	}
	now := time.Now()
	since := now.Add(-lateWindow)
	if now.Sub(s.lately.opened) < lateWindow-lateStep {
		since = now.Add(-lateWindowAtStart)
	}
	if floor, err := s.recentFloor(ctx, now, since); err != nil || revision >= floor {
		return err == nil, err
	}
	next := storage.Query{Scope: scope, Namespace: namespace, After: revision, Through: view.Revision, Limit: 1}
	for first, err := range s.versions(ctx, next) {
		if errors.Is(err, storage.ErrCompacted) {
			return false, nil
		}
		return err == nil && first.Recorded.After(since), err
	}
	return true, nil
}

func (s *Store) recentFloor(ctx context.Context, now, since time.Time) (int64, error) {
	l := &s.lately
	l.mu.Lock()
	floor, fresh := l.floor, now.Before(l.expires)
	l.mu.Unlock()
	if fresh {
		return floor, nil
	}
	found, err := s.when(ctx, storage.Moment{Recorded: since.Add(lateStep)})
	if start, ok := errors.AsType[*beyond](err); ok {
		found = start.own
	} else if err != nil {
		return 0, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.floor, l.expires = found.Revision, now.Add(lateStep)
	return found.Revision, nil
}
