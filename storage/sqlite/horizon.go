package sqlite

import (
	"context"

	"github.com/keelson-io/keelson/storage"
)

// Horizons implements storage.Log.
func (l *Log) Horizons(ctx context.Context) (map[storage.Scope]int64, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.usable(ctx); err != nil {
		return nil, err
	}
	horizons := make(map[storage.Scope]int64, len(l.index.scopes))
	for name, s := range l.index.scopes {
		horizons[name] = s.horizon
	}
	return horizons, nil
}

// Rebase implements storage.Log.
func (l *Log) Rebase(ctx context.Context, revision int64) error {
	l.reading.Lock()
	defer l.reading.Unlock()
	l.writing.Lock()
	defer l.writing.Unlock()
	if err := l.usable(ctx); err != nil {
		return err
	}
	if l.index.head.Revision != l.index.base {
		return storage.ErrConflict
	}
	rebased := *l.index
	rebased.base = max(rebased.base, revision)
	rebased.head.Revision, rebased.horizon = rebased.base, rebased.base
	if err := l.transact(func() error { return rebased.write(l.writer) }); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	*l.index = rebased
	l.wake()
	return nil
}
