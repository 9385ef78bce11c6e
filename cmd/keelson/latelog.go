package main

import (
	"context"
	"fmt"
	"sync"

	"github.com/keelson-io/keelson/storage"
)

// lateLog is a storage.Log whose every call first opens the store, until that has succeeded.
type lateLog struct {
	open   opener
	shared bool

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

func (l *lateLog) Horizons(ctx context.Context) (map[storage.Scope]int64, error) {
	log, err := l.opened(ctx)
	if err != nil {
		return nil, err
	}
	return log.Horizons(ctx)
}

func (l *lateLog) Compact(ctx context.Context, retention func(storage.Scope) storage.Retention) error {
	log, err := l.opened(ctx)
	if err != nil {
		return err
	}
	return log.Compact(ctx, retention)
}

func (l *lateLog) Rebase(ctx context.Context, revision int64) error {
	log, err := l.opened(ctx)
	if err != nil {
		return err
	}
	return log.Rebase(ctx, revision)
}

// Scrub is for a driver that can erase dropped versions from its files, as encryption asks.
func (l *lateLog) Scrub(ctx context.Context) error {
	log, err := l.opened(ctx)
	if files, ok := log.(interface{ Scrub(context.Context) error }); ok {
		return files.Scrub(ctx)
	}
	return err
}

func (l *lateLog) Shared() bool { return l.shared }

func (l *lateLog) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed = true; l.log == nil {
		return nil
	}
	return l.log.Close()
}
