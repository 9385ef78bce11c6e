package postgres

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/keelson-io/keelson/storage/internal/remote"
)

// Scrub waits for older transactions for scrubPatience, and then has scrubLimit to write the tables anew.
const (
	scrubPatience = 20 * time.Second
	scrubPoll     = 50 * time.Millisecond
	scrubLimit    = 10 * time.Minute
)

// holders names what may still see the rows that were deleted before a transaction. Even a rewrite keeps those.
const holders = `
	SELECT coalesce(string_agg(name, ', '), '') FROM (
		SELECT 'process ' || pid, greatest(age(backend_xid), CASE WHEN datname = current_database() OR datname IS NULL THEN age(backend_xmin) END)
		FROM pg_stat_activity WHERE usesysid IS NOT NULL
		UNION ALL SELECT 'replication slot ' || slot_name, age(xmin) FROM pg_replication_slots
		UNION ALL SELECT 'prepared transaction ' || gid, age(transaction) FROM pg_prepared_xacts
	) held(name, age) WHERE age > age(($1::bigint % 4294967296)::text::xid)`

// Scrub implements storage.Log. It writes the tables anew, one after the other: reads of the past wait for the
// first, and everything for the second, which has only the live objects and the latest changes.
func (l *Log) Scrub(ctx context.Context) error {
	return l.handle.Do(ctx, func(call *remote.Call) (err error) {
		if err := l.outwait(call); err != nil {
			return err
		}
		limited, cancel := context.WithTimeout(call, scrubLimit)
		defer cancel()
		call.Aside(func() {
			err = l.pool.use(limited, func(conn *pgx.Conn) error {
				return conn.PgConn().Exec(limited, l.qualify(`CALL store.scrub()`)).Close()
			})
		})
		return err
	})
}

// outwait returns once nothing can see what has been deleted so far.
func (l *Log) outwait(call *remote.Call) error {
	var now int64
	if err := l.queryRow(call, `SELECT txid_current()`, nil, &now); err != nil {
		return err
	}
	for start := time.Now(); ; time.Sleep(scrubPoll) {
		var names string
		if err := l.queryRow(call, holders, []any{now}, &names); err != nil || names == "" {
			return err
		}
		if call.Progress(); time.Since(start) > scrubPatience {
			return fmt.Errorf("it keeps deleted rows for %s; end that transaction, or wait for it", names)
		}
	}
}
