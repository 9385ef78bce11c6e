package postgres

import (
	"cmp"
	"context"

	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/internal/record"
	"github.com/keelson-io/keelson/storage/internal/remote"
)

// One read ends with the change, or the transaction, that reaches either of these.
const (
	readChanges = 1024
	readBytes   = 4 << 20
)

// Head implements storage.Log.
func (l *Log) Head(ctx context.Context) (revision int64, err error) {
	err = l.handle.Do(ctx, func(call *remote.Call) (err error) {
		revision, err = l.head(call)
		return err
	})
	return revision, err
}

func (l *Log) head(call *remote.Call) (int64, error) {
	var head remote.Position
	var horizon int64
	if err := l.queryRow(call, `SELECT revision, token, horizon FROM store.checked_head($1, $2)`,
		[]any{call.Seen.Revision, call.Seen.Token}, &head.Revision, &head.Token, &horizon); err != nil {
		return 0, err
	}
	l.handle.Observe(head, horizon)
	return head.Revision, nil
}

// read runs a statement whose rows are changes, and one more without a record: the head's revision, token
// and horizon. Its first two arguments are those of checked_head.
func (l *Log) read(
	call *remote.Call, statement string, args []any, each func(storage.Change) error,
) (head remote.Position, horizon int64, err error) {
	var revision, recorded, third int64
	var encoded []byte
	args = append([]any{call.Seen.Revision, call.Seen.Token}, args...)
	err = l.query(call, statement, args, []any{&revision, &recorded, &third, &encoded}, func() error {
		if encoded == nil {
			head, horizon = remote.Position{Revision: revision, Token: recorded}, third
			return nil
		}
		d := record.Decode(encoded)
		change := d.Change(revision, recorded)
		if !d.Done() {
			return remote.Damaged(revision)
		}
		return each(change)
	})
	return head, horizon, err
}

func (l *Log) changesAfter(call *remote.Call, after int64) (changes []storage.Change, _ error) {
	head, horizon, err := l.read(call, `
		SELECT revision, token, horizon, NULL::bytea FROM store.checked_head($1, $2)
		UNION ALL
		SELECT revision, recorded, 0, record FROM store.changes WHERE revision > $3 AND revision <= (
			SELECT max(txn_end) FROM (
				SELECT txn_end, sum(size) OVER (ORDER BY revision) - size AS before
				FROM store.changes WHERE revision > $3 AND revision <= $3 + $4
			) next WHERE before < $5)`,
		[]any{after, readChanges, readBytes}, func(c storage.Change) error {
			changes = append(changes, c)
			return nil
		})
	if err != nil {
		return nil, err
	}
	if l.handle.Observe(head, horizon); after < horizon {
		return nil, storage.ErrCompacted
	}
	return changes, remote.SortRun(changes, after, head.Revision)
}

// Snapshot implements storage.Log.
func (l *Log) Snapshot(ctx context.Context, visit func(storage.Change) error) (revision int64, err error) {
	var stopped error
	err = l.handle.Do(ctx, func(call *remote.Call) error {
		// OFFSET keeps the planner from a join that would scan the past. A row that is missing decodes as damaged.
		head, horizon, err := l.read(call, `
			SELECT revision, token, horizon, NULL::bytea FROM store.checked_head($1, $2)
			UNION ALL
			SELECT l.revision, coalesce(c.recorded, 0), 0, coalesce(c.record, '') FROM store.live l
			LEFT JOIN LATERAL (SELECT recorded, record FROM store.changes WHERE revision = l.revision OFFSET 0) c ON true`,
			nil, func(c storage.Change) error {
				call.Aside(func() { stopped = visit(c) })
				return stopped
			})
		if err == nil {
			l.handle.Observe(head, horizon)
			revision = head.Revision
		}
		return err
	})
	return revision, cmp.Or(stopped, err)
}
