package postgres

import (
	"context"
	"slices"

	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/internal/archive"
	"github.com/keelson-io/keelson/storage/internal/record"
	"github.com/keelson-io/keelson/storage/internal/remote"
	"github.com/keelson-io/keelson/storage/internal/stamp"
)

// columns is a batch as the procedure append takes it.
type columns struct {
	conditionEnds, changeEnds, sizes    []int32
	conditionKeys, keys, records        [][]byte
	conditionRevisions, replaces, times []int64
	deletions                           []bool
}

func (c *columns) add(txn storage.Txn) {
	first := len(c.conditionKeys)
	for _, condition := range txn.Conditions {
		c.conditionKeys = append(c.conditionKeys, digestKey(condition.Key))
		c.conditionRevisions = append(c.conditionRevisions, condition.Revision)
	}
	for i := range txn.Changes {
		change := &txn.Changes[i]
		own := first + slices.IndexFunc(txn.Conditions, func(c storage.Condition) bool { return c.Key == change.Key })
		c.keys, c.replaces = append(c.keys, c.conditionKeys[own]), append(c.replaces, c.conditionRevisions[own])
		c.times = append(c.times, change.Recorded.UnixMicro())
		c.sizes = append(c.sizes, int32(change.Size()))
		c.deletions = append(c.deletions, change.Deleted)
		c.records = append(c.records, record.AppendChange(make([]byte, 0, change.Size()), change))
	}
	c.conditionEnds, c.changeEnds = append(c.conditionEnds, int32(len(c.conditionKeys))), append(c.changeEnds, int32(len(c.keys)))
}

// Append implements storage.Log. It sends a batch once: after a failure nobody knows whether it arrived.
func (l *Log) Append(ctx context.Context, batch []storage.Txn) ([]storage.Result, error) {
	var (
		c        columns
		head     stamp.Head
		recorded int64
		written  []bool
		changes  []storage.Change
	)
	for _, txn := range batch {
		c.add(txn)
	}
	token := l.handle.NewToken()
	defer func() { l.handle.Appended(changes, token) }()
	if err := l.handle.Do(ctx, func(call *remote.Call) error {
		if len(batch) == 0 {
			return nil
		}
		const statement = `CALL store.append($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, NULL, NULL, NULL)`
		return l.queryRow(call, statement, []any{
			call.Seen.Revision, call.Seen.Token, token, l.channel, c.conditionEnds, c.conditionKeys, c.conditionRevisions,
			c.changeEnds, c.keys, c.replaces, c.times, c.sizes, c.deletions, c.records,
		}, &head.Revision, &recorded, &written)
	}); err != nil {
		return nil, err
	}

	head.Recorded = stamp.Time(recorded)
	results := make([]storage.Result, len(batch))
	for i, txn := range batch {
		if !written[i] {
			results[i].Err = storage.ErrConflict
			continue
		}
		for _, change := range txn.Changes {
			changes = append(changes, head.Next(change))
			results[i].Revisions = append(results[i].Revisions, head.Revision)
		}
	}
	return results, nil
}

// Rebase implements storage.Log.
func (l *Log) Rebase(ctx context.Context, revision int64) error {
	mark, err := archive.Empty(ctx, l.history)
	if err != nil {
		return err
	}
	return l.handle.Do(ctx, func(call *remote.Call) error {
		allowed, err := l.rebase(call, revision, mark, nil, nil)
		if err == nil && !allowed {
			return storage.ErrConflict
		}
		return err
	})
}

func (l *Log) skip(call *remote.Call, base int64) error {
	_, err := l.rebase(call, base, "", &call.Seen.Revision, &call.Seen.Token)
	return err
}

func (l *Log) rebase(call *remote.Call, base int64, mark string, seen, token *int64) (allowed bool, err error) {
	if err = l.queryRow(call, `CALL store.rebase($1, $2, $3, $4, NULL)`, []any{base, []byte(mark), seen, token}, &allowed); err == nil {
		_, err = l.head(call)
	}
	return allowed, err
}
