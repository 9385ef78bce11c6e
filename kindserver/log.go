package kindserver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/keelson-io/keelson/internal/api/delegate"
	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/storage"
)

// groupLog is Keelson's log with all left out but one group's changes, under their own revisions. To its state.Store
// this process is one more replica, so it reads nothing stale, and a client's resourceVersion means the same here as
// on any other rung. Unlike a driver, it serves one follower, and leaves the past's upkeep to Keelson.
type groupLog struct {
	keelson *link
	plurals []string

	// followed is the revision that the follower has asked to go on from.
	followed atomic.Int64
	// fetched brings the follower what Head has read on its way. Waiting for news would not tell it that revisions
	// have passed in which its group has had none.
	fetched chan *delegate.Batch
	// poll is the follower's request that waits for news, if one is under way.
	poll chan polled
}

type polled struct {
	batch *delegate.Batch
	err   error
}

func newLog(keelson *link, r *delegate.Registration) *groupLog {
	l := &groupLog{keelson: keelson, fetched: make(chan *delegate.Batch, 1)}
	for _, resource := range r.Resources {
		l.plurals = append(l.plurals, resource.Names.Plural)
	}
	return l
}

func (l *groupLog) change(c *delegate.Change) storage.Change {
	key := storage.Key{Scope: storage.Scope{Resource: c.Plural + "." + l.keelson.group}, Namespace: c.Namespace, Name: c.Name}
	change := storage.Change{Key: key, Deleted: !c.Erased, Erased: c.Erased}
	if c.Content != nil {
		change = c.Content.Change(key)
	}
	change.Revision, change.Recorded = c.Revision, c.Recorded
	return change
}

func (l *groupLog) key(k storage.Key, revision int64) delegate.Key {
	return delegate.Key{Plural: strings.TrimSuffix(k.Resource, "."+l.keelson.group), Namespace: k.Namespace, Name: k.Name, Revision: revision}
}

func (l *groupLog) changes(ctx context.Context, q delegate.Query) (*delegate.Batch, error) {
	var batch delegate.Batch
	return &batch, l.keelson.call(ctx, "changes", q, &batch)
}

func (l *groupLog) Snapshot(ctx context.Context, visit func(storage.Change) error) (int64, error) {
	body, err := l.keelson.open(ctx, "snapshot", delegate.Query{Plurals: l.plurals})
	if err != nil {
		return 0, err
	}
	defer body.Close()
	var batch delegate.Batch
	in := json.NewDecoder(body)
	if err := in.Decode(&batch); err != nil {
		return 0, unavailable(err)
	}
	for range batch.Count {
		var c delegate.Change
		if err := in.Decode(&c); err != nil {
			return 0, unavailable(err)
		}
		if err := visit(l.change(&c)); err != nil {
			return 0, err
		}
	}
	l.followed.Store(batch.Through)
	l.poll = nil
	return batch.Through, nil
}

func (l *groupLog) Head(ctx context.Context) (int64, error) {
	batch, err := l.changes(ctx, delegate.Query{Plurals: l.plurals, After: l.followed.Load()})
	if err != nil {
		return 0, err
	}
	for {
		select {
		case l.fetched <- batch:
			return batch.Head, nil
		case other := <-l.fetched:
			if other.Through > batch.Through {
				batch.Through, batch.Changes = other.Through, other.Changes
			}
		}
	}
}

// Follow can use any batch, since each begins at or before the revision that it is asked for.
func (l *groupLog) Follow(ctx context.Context, after int64) ([]storage.Change, error) {
	for l.followed.Store(after); ; {
		if l.poll == nil {
			l.poll = make(chan polled, 1)
			go func(result chan<- polled) {
				batch, err := l.changes(ctx, delegate.Query{Plurals: l.plurals, After: after, Wait: true})
				result <- polled{batch, err}
			}(l.poll)
		}
		var batch *delegate.Batch
		select {
		case batch = <-l.fetched:
		case p := <-l.poll:
			if batch, l.poll = p.batch, nil; p.err != nil {
				return nil, p.err
			} else if batch.Compacted {
				return nil, storage.ErrCompacted
			} else if batch.Head < after && batch.Through == 0 {
				return nil, fmt.Errorf("%w: Keelson is at revision %d, and this server at %d", storage.ErrUnavailable, batch.Head, after)
			}
		case <-ctx.Done():
			l.poll = nil
			return nil, ctx.Err()
		}
		if changes := l.since(batch, after); changes != nil {
			return changes, nil
		}
	}
}

// since returns what is new in a batch. The deletion of nothing stands for the other groups' revisions at its end.
func (l *groupLog) since(batch *delegate.Batch, after int64) (changes []storage.Change) {
	for i := range batch.Changes {
		if c := &batch.Changes[i]; c.Revision > after {
			changes, after = append(changes, l.change(c)), c.Revision
		}
	}
	if batch.Through > after {
		changes = append(changes, storage.Change{Revision: batch.Through, Deleted: true})
	}
	return changes
}

// Append may also give a transaction Keelson's refusal, such as a quota's, which is then the client's answer.
func (l *groupLog) Append(ctx context.Context, batch []storage.Txn) ([]storage.Result, error) {
	txns := make([]delegate.Txn, len(batch))
	for i, txn := range batch {
		for _, c := range txn.Conditions {
			txns[i].Conditions = append(txns[i].Conditions, l.key(c.Key, c.Revision))
		}
		for _, c := range txn.Changes {
			content, err := state.ContentOf(&c)
			if err != nil {
				return nil, err
			}
			txns[i].Changes = append(txns[i].Changes, delegate.Change{Key: l.key(c.Key, 0), Content: content})
			txns[i].User, txns[i].Verb, txns[i].Subresource, txns[i].Valid = c.User, c.Verb, c.Subresource, c.Valid
		}
	}
	var outcomes []delegate.Result
	if err := l.keelson.call(ctx, "append", txns, &outcomes); err != nil {
		return nil, err
	}
	if len(outcomes) != len(batch) {
		return nil, unavailable(errors.New("a batch has not had one answer for each transaction"))
	}
	results := make([]storage.Result, len(batch))
	for i, outcome := range outcomes {
		switch {
		case outcome.Conflict:
			results[i].Err = storage.ErrConflict
		case outcome.Refusal != nil:
			results[i].Err = &apierrors.StatusError{ErrStatus: *outcome.Refusal}
		default:
			// A Store looks only at the last.
			results[i].Revisions = slices.Repeat([]int64{outcome.Revision}, len(batch[i].Changes))
		}
	}
	return results, nil
}

func (*groupLog) Shared() bool { return true }
func (*groupLog) Close() error { return nil }
