// Package memory is a storage.Log that lives and ends with its process, for tests and embedders.
package memory

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/internal/stamp"
)

// step is how many changes Follow and Compact handle for one hold of the lock.
const step = 1024

var errClosed = fmt.Errorf("%w: it has been closed", storage.ErrUnavailable)

// Log keeps its changes in memory.
//
// Nobody may read below a horizon, so each list of entries starts above one, and compaction only
// ever cuts the front of a list. A version stays for as long as it is live or some entry replaced it.
type Log struct {
	mu      sync.RWMutex
	closed  bool
	base    int64 // the first head
	head    stamp.Head
	horizon int64   // the highest of any scope
	entries entries // all that follow horizon
	live    map[storage.Key]*storage.Change
	scopes  map[storage.Scope]*scope
	moved   chan struct{} // closed, and replaced, when the head moves
}

type scope struct {
	horizon   int64
	entries   entries // all that follow horizon
	replacers entries // those of them that have a previous version
	pastBytes int64
}

type entry struct {
	change, previous *storage.Change
	startsTxn        bool
}

// pastBytes is how much the entry added to the past of its scope. It must have a previous version.
func (e entry) pastBytes() int64 {
	if e.change.Deleted {
		return e.previous.Size() + e.change.Size()
	}
	return e.previous.Size()
}

// entries is in the order of revisions.
type entries []entry

func (es entries) after(revision int64) entries {
	return es[sort.Search(len(es), func(i int) bool { return es[i].change.Revision > revision }):]
}

// cut removes the entries up to a revision, and lets go of their bodies.
func (es *entries) cut(through int64) {
	rest := es.after(through)
	clear((*es)[:len(*es)-len(rest)])
	*es = rest
}

// New returns an empty log. Its revisions start at the clock's microseconds, so that a client of an
// earlier process is told that its revision is gone, instead of finding it in use for something else.
func New() *Log {
	base := time.Now().UnixMicro()
	return &Log{
		base:    base,
		head:    stamp.Head{Revision: base},
		horizon: base,
		live:    map[storage.Key]*storage.Change{},
		scopes:  map[storage.Scope]*scope{},
		moved:   make(chan struct{}),
	}
}

// usable returns why a call cannot go ahead, if so. The caller holds mu.
func (l *Log) usable(ctx context.Context) error {
	if l.closed {
		return errClosed
	}
	return ctx.Err()
}

// Append implements storage.Log.
func (l *Log) Append(ctx context.Context, batch []storage.Txn) ([]storage.Result, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.usable(ctx); err != nil {
		return nil, err
	}
	results := make([]storage.Result, len(batch))
	for i, txn := range batch {
		if slices.ContainsFunc(txn.Conditions, l.violates) {
			results[i].Err = storage.ErrConflict
			continue
		}
		for j, change := range txn.Changes {
			l.add(l.head.Next(change), j == 0)
			results[i].Revisions = append(results[i].Revisions, l.head.Revision)
		}
	}
	l.wake()
	return results, nil
}

// wake tells followers that the head has moved. The caller holds mu.
func (l *Log) wake() {
	close(l.moved)
	l.moved = make(chan struct{})
}

func (l *Log) violates(condition storage.Condition) bool {
	if live := l.live[condition.Key]; live != nil {
		return live.Revision != condition.Revision
	}
	return condition.Revision != 0
}

func (l *Log) add(change storage.Change, startsTxn bool) {
	s := l.scopes[change.Scope]
	if s == nil {
		s = &scope{horizon: l.base}
		l.scopes[change.Scope] = s
	}
	e := entry{change: &change, previous: l.live[change.Key], startsTxn: startsTxn}
	l.entries = append(l.entries, e)
	s.entries = append(s.entries, e)
	if e.previous != nil {
		s.replacers = append(s.replacers, e)
		s.pastBytes += e.pastBytes()
	}
	if change.Deleted {
		delete(l.live, change.Key)
	} else {
		l.live[change.Key] = &change
	}
}

// Follow implements storage.Log.
func (l *Log) Follow(ctx context.Context, after int64) ([]storage.Change, error) {
	for {
		changes, moved, err := l.changesAfter(ctx, after)
		if err != nil || len(changes) > 0 {
			return changes, err
		}
		select {
		case <-moved:
		case <-ctx.Done():
		}
	}
}

func (l *Log) changesAfter(ctx context.Context, after int64) (_ []storage.Change, moved <-chan struct{}, _ error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if err := l.usable(ctx); err != nil {
		return nil, nil, err
	}
	if after < l.horizon {
		return nil, nil, storage.ErrCompacted
	}
	rest := l.entries.after(after)
	changes := make([]storage.Change, 0, min(len(rest), step))
	for i, e := range rest {
		if i >= step && e.startsTxn {
			break
		}
		changes = append(changes, *e.change)
	}
	return changes, l.moved, nil
}

// Head implements storage.Log.
func (l *Log) Head(ctx context.Context) (int64, error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if err := l.usable(ctx); err != nil {
		return 0, err
	}
	return l.head.Revision, nil
}

// Snapshot implements storage.Log.
func (l *Log) Snapshot(ctx context.Context, visit func(storage.Change) error) (int64, error) {
	l.mu.RLock()
	live, revision, err := slices.Collect(maps.Values(l.live)), l.head.Revision, l.usable(ctx)
	l.mu.RUnlock()
	if err != nil {
		return 0, err
	}
	for _, change := range live {
		if err := visit(*change); err != nil {
			return 0, err
		}
	}
	return revision, nil
}

// Versions implements storage.Log.
func (l *Log) Versions(ctx context.Context, query storage.Query) ([]storage.Version, error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if err := l.usable(ctx); err != nil {
		return nil, err
	}
	s := l.scopes[query.Scope]
	if s == nil {
		s = &scope{horizon: l.base}
	}
	if query.After < s.horizon {
		return nil, storage.ErrCompacted
	}
	var versions []storage.Version
	for _, e := range s.entries.after(query.After) {
		if e.change.Revision > query.Through || len(versions) == query.Limit {
			break
		}
		version := storage.Version{Change: *e.change}
		if e.previous != nil {
			version.Previous = new(*e.previous)
		}
		versions = append(versions, version)
	}
	return versions, nil
}

// Compact implements storage.Log.
func (l *Log) Compact(ctx context.Context, retention func(storage.Scope) storage.Retention) error {
	scopes, err := l.scopesWithPast(ctx)
	if err != nil {
		return err
	}
	for name, s := range scopes {
		keep := retention(name)
		for more := true; more; {
			if more, err = l.compactStep(ctx, s, keep); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *Log) scopesWithPast(ctx context.Context) (map[storage.Scope]*scope, error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	scopes := map[storage.Scope]*scope{}
	for name, s := range l.scopes {
		if len(s.replacers) > 0 {
			scopes[name] = s
		}
	}
	return scopes, l.usable(ctx)
}

func (l *Log) compactStep(ctx context.Context, s *scope, keep storage.Retention) (more bool, _ error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.usable(ctx); err != nil {
		return false, err
	}
	dropped := 0
	for _, e := range s.replacers {
		if dropped == step || s.pastBytes <= keep.Bytes && !e.change.Recorded.Before(keep.Since) {
			break
		}
		s.pastBytes -= e.pastBytes()
		s.horizon = e.change.Revision
		dropped++
	}
	s.replacers.cut(s.horizon)
	s.entries.cut(s.horizon)
	l.horizon = max(l.horizon, s.horizon)
	l.entries.cut(l.horizon)
	return dropped == step, nil
}

// Horizons implements storage.Log.
func (l *Log) Horizons(ctx context.Context) (map[storage.Scope]int64, error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if err := l.usable(ctx); err != nil {
		return nil, err
	}
	horizons := make(map[storage.Scope]int64, len(l.scopes))
	for name, s := range l.scopes {
		horizons[name] = s.horizon
	}
	return horizons, nil
}

// Rebase implements storage.Log.
func (l *Log) Rebase(ctx context.Context, revision int64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.usable(ctx); err != nil {
		return err
	}
	if len(l.live) > 0 {
		return storage.ErrConflict
	}
	for _, s := range l.scopes {
		if s.pastBytes > 0 {
			return storage.ErrConflict
		}
	}
	l.base = max(l.head.Revision, revision)
	l.head, l.horizon = stamp.Head{Revision: l.base}, l.base
	for _, s := range l.scopes {
		s.horizon = l.base
	}
	l.wake()
	return nil
}

// Close implements storage.Log.
func (l *Log) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.closed {
		l.closed = true
		close(l.moved)
	}
	return nil
}

// Shared is false: the store belongs to one process.
func (l *Log) Shared() bool { return false }
