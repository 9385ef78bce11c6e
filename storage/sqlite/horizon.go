package sqlite

import (
	"context"

	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/internal/stamp"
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
	if l.index.liveSum != 0 {
		return storage.ErrConflict
	}
	rebased := *l.index
	rebased.base = max(rebased.head.Revision, revision)
	rebased.head, rebased.horizon = stamp.Head{Revision: rebased.base}, rebased.base
	rebased.scopes = make(map[storage.Scope]*scope, len(l.index.scopes))
	for name, s := range l.index.scopes {
		if s.pastBytes > 0 {
			return storage.ErrConflict
		}
		raised := *s
		raised.horizon, rebased.scopes[name] = rebased.base, &raised
	}
	if err := l.transact(func() error {
		err := rebased.write(l.writer)
		for _, s := range rebased.scopes {
			if err == nil {
				err = s.write(l.writer)
			}
		}
		return err
	}); err != nil {
		return err
	}
	rebased.written()
	l.mu.Lock()
	defer l.mu.Unlock()
	*l.index = rebased
	l.wake()
	return nil
}
