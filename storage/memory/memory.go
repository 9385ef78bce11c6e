// Package memory is a storage.Log that lives and ends with its process, for tests and embedders.
package memory

import (
	"context"
	"fmt"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/tidwall/btree"

	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/internal/archive"
	"github.com/keelson-io/keelson/storage/internal/stamp"
)

// step is how many changes Follow and the archive handle for one hold of the lock.
const step = 1024

var errClosed = fmt.Errorf("%w: it has been closed", storage.ErrUnavailable)

// Log keeps its changes in memory.
type Log struct {
	*history

	// filing is held, before mu, to read or write the archive. It guards pairs.
	filing sync.RWMutex
	pairs  btree.Map[string, []byte]

	mu      sync.RWMutex
	closed  bool
	base    int64 // the first head
	head    stamp.Head
	horizon int64
	mark    string
	recent  []*row // all that follow horizon
	rows    map[int64]*row
	live    archive.Pointers
	moved   chan struct{} // closed, and replaced, when the head moves
}

// history gives the Log the methods of storage.History.
type history = archive.Archive

type row struct {
	archive.Row
	startsTxn bool
}

// New returns an empty log. Its revisions start at the clock's microseconds, so that a client of an
// earlier process is told that its revision is gone, instead of finding it in use for something else.
func New() *Log {
	base := time.Now().UnixMicro()
	l := &Log{
		base:    base,
		head:    stamp.Head{Revision: base},
		horizon: base,
		rows:    map[int64]*row{},
		live:    archive.Pointers{},
		moved:   make(chan struct{}),
	}
	l.history = archive.New(store{l}, archive.Limits{Changes: step, Bytes: 4 << 20})
	return l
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
		if slices.ContainsFunc(txn.Conditions, l.live.Violate) {
			results[i].Err = storage.ErrConflict
			continue
		}
		for j, change := range txn.Changes {
			l.add(&row{Row: archive.Row{Change: l.head.Next(change), Previous: l.live.Get(change.Key)}, startsTxn: j == 0})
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

func (l *Log) add(r *row) {
	l.recent, l.rows[r.Revision] = append(l.recent, r), r
	l.live.Set(r.Key, r.Pointer())
}

func (l *Log) after(revision int64) []*row {
	return l.recent[sort.Search(len(l.recent), func(i int) bool { return l.recent[i].Revision > revision }):]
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
	rest := l.after(after)
	changes := make([]storage.Change, 0, min(len(rest), step))
	for i, r := range rest {
		if i >= step && r.startsTxn {
			break
		}
		changes = append(changes, r.Change)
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
	var live []*row
	l.mu.RLock()
	for revision := range l.live.Revisions() {
		live = append(live, l.rows[revision])
	}
	revision, err := l.head.Revision, l.usable(ctx)
	l.mu.RUnlock()
	if err != nil {
		return 0, err
	}
	for _, r := range live {
		if err := visit(r.Change); err != nil {
			return 0, err
		}
	}
	return revision, nil
}

// Scrub has nothing to do: what has been erased or dropped is garbage, which the collector frees.
func (l *Log) Scrub(ctx context.Context) error {
	_, err := l.Head(ctx)
	return err
}

// Rebase implements storage.Log.
func (l *Log) Rebase(ctx context.Context, revision int64) error {
	mark, err := archive.Empty(ctx, l.history)
	if err != nil {
		return err
	}
	l.filing.Lock()
	defer l.filing.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.usable(ctx); err != nil {
		return err
	}
	if len(l.rows) > 0 || l.mark != mark {
		return storage.ErrConflict
	}
	l.base = max(l.head.Revision, revision)
	l.head, l.horizon, l.mark = stamp.Head{Revision: l.base}, l.base, ""
	l.pairs.Clear()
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

// Scarce is true: see storage.Scarce.
func (l *Log) Scarce() bool { return true }
