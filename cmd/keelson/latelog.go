package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/keelson-io/keelson/storage"
)

// lateLog is a storage.Log whose every call first opens the store, until that has succeeded.
type lateLog struct {
	open           opener
	shared, scarce bool

	mu     sync.Mutex
	log    storage.Log
	closed bool
}

func (l *lateLog) opened(ctx context.Context) (_ storage.Log, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return nil, fmt.Errorf("%w: it has been closed", storage.ErrUnavailable)
	}
	if l.log == nil {
		l.log, err = l.open(ctx)
	}
	return l.log, err
}

func (l *lateLog) Append(ctx context.Context, batch []storage.Txn) ([]storage.Result, error) {
	log, err := l.opened(ctx)
	if err != nil {
		return nil, err
	}
	return log.Append(ctx, batch)
}

func (l *lateLog) Follow(ctx context.Context, after int64) ([]storage.Change, error) {
	log, err := l.opened(ctx)
	if err != nil {
		return nil, err
	}
	return log.Follow(ctx, after)
}

func (l *lateLog) Head(ctx context.Context) (int64, error) {
	log, err := l.opened(ctx)
	if err != nil {
		return 0, err
	}
	return log.Head(ctx)
}

func (l *lateLog) Snapshot(ctx context.Context, visit func(storage.Change) error) (int64, error) {
	log, err := l.opened(ctx)
	if err != nil {
		return 0, err
	}
	return log.Snapshot(ctx, visit)
}

func (l *lateLog) Versions(ctx context.Context, query storage.Query) ([]storage.Version, error) {
	log, err := l.opened(ctx)
	if err != nil {
		return nil, err
	}
	return log.Versions(ctx, query)
}

func (l *lateLog) At(ctx context.Context, selection storage.Key, revision int64) ([]storage.Change, error) {
	log, err := l.opened(ctx)
	if err != nil {
		return nil, err
	}
	return log.At(ctx, selection, revision)
}

func (l *lateLog) When(ctx context.Context, moment storage.Moment) (storage.Moment, error) {
	log, err := l.opened(ctx)
	if err != nil {
		return storage.Moment{}, err
	}
	return log.When(ctx, moment)
}

func (l *lateLog) Shelves(ctx context.Context, query storage.ShelfQuery) ([]storage.Past, error) {
	log, err := l.opened(ctx)
	if err != nil {
		return nil, err
	}
	return log.Shelves(ctx, query)
}

func (l *lateLog) Compact(ctx context.Context, retention map[storage.Shelf]storage.Retention) error {
	log, err := l.opened(ctx)
	if err != nil {
		return err
	}
	return log.Compact(ctx, retention)
}

func (l *lateLog) Purge(ctx context.Context, key storage.Key, followed int64) error {
	log, err := l.opened(ctx)
	if err != nil {
		return err
	}
	return log.Purge(ctx, key, followed)
}

func (l *lateLog) Tidy(ctx context.Context, followed int64, since time.Time) error {
	log, err := l.opened(ctx)
	if err != nil {
		return err
	}
	return log.Tidy(ctx, followed, since)
}

func (l *lateLog) Scrub(ctx context.Context) error {
	log, err := l.opened(ctx)
	if err != nil {
		return err
	}
	return log.Scrub(ctx)
}

func (l *lateLog) Rebase(ctx context.Context, revision int64) error {
	log, err := l.opened(ctx)
	if err != nil {
		return err
	}
	return log.Rebase(ctx, revision)
}

func (l *lateLog) Scarce() bool { return l.scarce }

func (l *lateLog) Shared() bool { return l.shared }

func (l *lateLog) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed = true; l.log == nil {
		return nil
	}
	return l.log.Close()
}
