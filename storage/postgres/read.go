package postgres

import (
	"cmp"
	"context"
	"slices"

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

// read runs a statement whose rows are changes, and one more without a record: the head's revision and token,
// and the horizon that matters to the statement. Its first two arguments are those of checked_head.
func (l *Log) read(
	call *remote.Call, statement string, args []any, each func(c storage.Change, previous int64) error,
) (head remote.Position, horizon int64, err error) {
	var revision, recorded, previous int64
	var encoded []byte
	args = append([]any{call.Seen.Revision, call.Seen.Token}, args...)
	err = l.query(call, statement, args, []any{&revision, &recorded, &previous, &encoded}, func() error {
		if encoded == nil {
			head, horizon = remote.Position{Revision: revision, Token: recorded}, previous
			return nil
		}
		d := record.Decode(encoded)
		change := d.Change(revision, recorded)
		if !d.Done() {
			return remote.Damaged(revision)
		}
		return each(change, previous)
	})
	return head, horizon, err
}

func (l *Log) changesAfter(call *remote.Call, after int64) (changes []storage.Change, _ error) {
	head, horizon, err := l.read(call, `
		SELECT revision, token, horizon, NULL::bytea FROM store.checked_head($1, $2)
		UNION ALL
		SELECT revision, recorded, previous, record FROM store.changes WHERE revision > $3 AND revision <= (
			SELECT max(txn_end) FROM (
				SELECT txn_end, sum(size) OVER (ORDER BY revision) - size AS before
				FROM store.changes WHERE revision > $3 AND revision <= $3 + $4
			) next WHERE before < $5)`,
		[]any{after, readChanges, readBytes}, func(c storage.Change, _ int64) error {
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
			nil, func(c storage.Change, _ int64) error {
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

// Versions implements storage.Log.
func (l *Log) Versions(ctx context.Context, query storage.Query) (versions []storage.Version, err error) {
	err = l.handle.Do(ctx, func(call *remote.Call) error {
		changes, replaced := map[int64]*storage.Change{}, map[int64]int64{}
		_, horizon, err := l.read(call, `
			WITH picked AS (
				SELECT revision, previous FROM (
					SELECT revision, previous, sum(size + past) OVER (ORDER BY revision) - size - past AS before FROM (
						SELECT revision, previous, size, past FROM store.changes
						WHERE scope = $3 AND revision > $4 AND revision <= $5 ORDER BY revision LIMIT $6
					) first
				) sized WHERE before < $7)
			SELECT revision, token, greatest(base, (SELECT horizon FROM store.scopes WHERE scope = $3)), NULL::bytea
			FROM store.checked_head($1, $2)
			UNION ALL
			SELECT revision, recorded, previous, record FROM store.changes
			WHERE revision = ANY (ARRAY(SELECT revision FROM picked UNION SELECT previous FROM picked))`,
			[]any{encodeScope(query.Scope), query.After, query.Through, min(query.Limit, readChanges), readBytes},
			func(c storage.Change, previous int64) error {
				if changes[c.Revision] = &c; c.Revision > query.After {
					versions, replaced[c.Revision] = append(versions, storage.Version{Change: c}), previous
				}
				return nil
			})
		if err != nil {
			return err
		}
		if query.After < horizon {
			return storage.ErrCompacted
		}
		for i := range versions {
			previous := replaced[versions[i].Revision]
			if versions[i].Previous = changes[previous]; previous != 0 && versions[i].Previous == nil {
				return remote.Damaged(previous)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(versions, func(a, b storage.Version) int { return cmp.Compare(a.Revision, b.Revision) })
	return versions, nil
}

// Horizons implements storage.Log.
func (l *Log) Horizons(ctx context.Context) (map[storage.Scope]int64, error) {
	horizons := map[storage.Scope]int64{}
	var encoded []byte
	var horizon int64
	err := l.handle.Do(ctx, func(call *remote.Call) error {
		return l.query(call, `SELECT s.scope, greatest(s.horizon, h.base) FROM store.scopes s, store.checked_head($1, $2) h`,
			[]any{call.Seen.Revision, call.Seen.Token}, []any{&encoded, &horizon}, func() error {
				scope, err := decodeScope(encoded)
				horizons[scope] = horizon
				return err
			})
	})
	return horizons, err
}
