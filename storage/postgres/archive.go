package postgres

import (
	"bytes"
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/internal/archive"
	"github.com/keelson-io/keelson/storage/internal/record"
	"github.com/keelson-io/keelson/storage/internal/remote"
)

// store is the Log as an archive.Store.
type store struct{ *Log }

// view is a transaction that only reads, and so holds up no write.
type view struct {
	*Log
	call  *remote.Call
	conn  *pgx.Conn
	state archive.State
}

func (s store) Read(ctx context.Context, work func(archive.View) error) error {
	select {
	case s.viewers <- struct{}{}:
		defer func() { <-s.viewers }()
	case <-ctx.Done():
		return ctx.Err()
	}
	return s.handle.Do(ctx, func(call *remote.Call) error {
		return s.pool.use(call, func(conn *pgx.Conn) error {
			v := &view{Log: s.Log, call: call, conn: conn}
			defer v.end()
			if err := v.begin(); err != nil {
				return err
			}
			return work(v)
		})
	})
}

func (v *view) begin() error {
	var head remote.Position
	var mark []byte
	var batch pgx.Batch
	batch.Queue(`BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY`)
	batch.Queue(v.qualify(`SELECT revision, token, base, horizon, (SELECT mark FROM store.mark WHERE one) FROM store.checked_head($1, $2)`),
		v.call.Seen.Revision, v.call.Seen.Token).QueryRow(func(row pgx.Row) error {
		return row.Scan(&head.Revision, &head.Token, &v.state.Base, &v.state.Horizon, &mark)
	})
	if err := v.conn.SendBatch(v.call, &batch).Close(); err != nil {
		return explain(err)
	}
	v.state.Head, v.state.Mark = head.Revision, string(mark)
	v.handle.Observe(head, v.state.Horizon)
	return nil
}

// end lets no connection go back to the pool within a transaction.
func (v *view) end() {
	if v.conn.PgConn().Exec(v.call, `ROLLBACK`).Close() != nil {
		_ = v.conn.Close(v.call)
	}
}

func (v *view) query(statement string, args, columns []any, each func() error) error {
	defer v.call.Progress()
	return v.queryOn(v.call, v.conn, statement, args, columns, each)
}

func (v *view) State() archive.State { return v.state }

func bounds(spans []archive.Span) (from, to [][]byte, limits []int32) {
	for _, span := range spans {
		from, to, limits = append(from, []byte(span.From)), append(to, []byte(span.To)), append(limits, int32(span.Limit))
	}
	return from, to, limits
}

func (v *view) Get(spans []archive.Span) ([][]archive.Pair, error) {
	got := make([][]archive.Pair, len(spans))
	from, to, limits := bounds(spans)
	var span int32
	var key, value []byte
	return got, v.query(`SELECT * FROM store.spans($1, $2, $3)`, []any{from, to, limits}, []any{&span, &key, &value}, func() error {
		got[span-1] = append(got[span-1], archive.Pair{Key: string(key), Value: value})
		return nil
	})
}

func (v *view) rows(from string, args ...any) (rows []archive.Row, err error) {
	var revision, recorded int64
	var p archive.Pointer
	var encoded []byte
	err = v.query(`SELECT revision, recorded, previous, previous_born, previous_depth, previous_size, record FROM `+from,
		args, []any{&revision, &recorded, &p.Revision, &p.Born, &p.Depth, &p.Size, &encoded}, func() error {
			d := record.Decode(encoded)
			if rows = append(rows, archive.Row{Change: d.Change(revision, recorded), Previous: p}); !d.Done() {
				return remote.Damaged(revision)
			}
			return nil
		})
	return rows, err
}

func (v *view) Rows(revisions []int64) ([]archive.Row, error) {
	rows, err := v.rows(`store.rows_of($1, $2)`, revisions, readBytes)
	if err == nil && len(rows) == 0 {
		return nil, remote.Damaged(revisions[0])
	}
	return rows, err
}

func (v *view) RowsAfter(revision int64, limit int) ([]archive.Row, error) {
	return v.rows(`store.changes WHERE revision > $1 AND revision <= (
		SELECT max(revision) FROM (
			SELECT revision, sum(size) OVER (ORDER BY revision) - size AS before
			FROM (SELECT revision, size FROM store.changes WHERE revision > $1 ORDER BY revision LIMIT $2) next
		) sized WHERE before < $3) ORDER BY revision`, revision, limit, readBytes)
}

func (v *view) Live(keys []storage.Key) (revisions []int64, err error) {
	digests := make([][]byte, len(keys))
	for i, key := range keys {
		digests[i] = digestKey(key)
	}
	err = v.query(`SELECT store.live_revisions($1)`, []any{digests}, []any{&revisions}, func() error { return nil })
	return revisions, err
}

func (v *view) LiveIn(shelf storage.Shelf, bornBy int64) (revisions []int64, err error) {
	from := digestKey(storage.Key{Scope: shelf.Scope, Namespace: shelf.Namespace})[:scopeDigest+shelfDigest]
	if shelf.Namespace == "" {
		from = from[:scopeDigest]
	}
	to := append(bytes.Clone(from), bytes.Repeat([]byte{0xff}, shelfDigest+keyDigest)...)
	err = v.query(`SELECT ARRAY(SELECT revision FROM store.live WHERE key BETWEEN $1 AND $2 AND born <= $3)`,
		[]any{from, to, bornBy}, []any{&revisions}, func() error { return nil })
	return revisions, err
}

func (s store) Write(ctx context.Context, edit *archive.Edit) (written bool, err error) {
	from, to, _ := bounds(edit.Deletes)
	keys, values := make([][]byte, len(edit.Puts)), make([][]byte, len(edit.Puts))
	for i, pair := range edit.Puts {
		keys[i], values[i] = []byte(pair.Key), pair.Value
	}
	err = s.handle.Do(ctx, func(call *remote.Call) error {
		return s.queryRow(call, `CALL store.edit($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, NULL)`, []any{
			call.Seen.Revision, call.Seen.Token, []byte(edit.Before), []byte(edit.After), from, to, keys, values, edit.Shed, edit.Horizon,
		}, &written)
	})
	if written {
		s.handle.Observe(remote.Position{}, edit.Horizon)
	}
	return written, err
}
