// Package postgres is a storage.Log in PostgreSQL, which any number of servers can share.
//
// Every call but a read of the past is one statement, so it takes one round trip and sees one state. None needs
// anything of its session: a pooler in transaction mode may stand in between. Each write is a procedure of
// schema.sql, which locks, works and commits without hearing from the client again.
package postgres

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/internal/archive"
	"github.com/keelson-io/keelson/storage/internal/record"
	"github.com/keelson-io/keelson/storage/internal/remote"
)

// Options are the settings that a URL does not hold.
type Options struct {
	// Logger hears of what no call can return, such as a database that was rolled back. It may be nil.
	Logger *slog.Logger
}

// Log is one server's handle on a store.
type Log struct {
	*history
	handle  *remote.Handle
	pool    *pool
	schema  string
	channel string
	// viewers keeps reads of the past from taking all connections.
	viewers chan struct{}
}

// history gives the Log the methods of storage.History.
type history = archive.Archive

// Open connects to the store at a postgres:// URL, and sets it up if its schema is empty. The URL is libpq's,
// with its environment variables and password file, and with the further options schema, password_file
// and timeout. An error matches storage.ErrUnavailable if trying again later may help.
func Open(ctx context.Context, url string, options Options) (*Log, error) {
	settings, err := parseURL(url)
	if err != nil {
		return nil, fmt.Errorf("PostgreSQL: %w", err)
	}
	digest := sha256.Sum256([]byte(settings.schema))
	l := &Log{pool: newPool(settings.config), schema: settings.schema, channel: fmt.Sprintf("keelson_%x", digest[:8])}
	l.viewers = make(chan struct{}, maxConnections/2)
	l.history = archive.New(store{l}, archive.Limits{Changes: readChanges, Bytes: readBytes})
	l.handle = remote.NewHandle(remote.Driver{Name: "PostgreSQL", Read: l.changesAfter, Listen: l.listen, Skip: l.skip},
		settings.timeout, options.Logger)
	if err := l.handle.Do(ctx, l.setUp); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

// Follow implements storage.Log.
func (l *Log) Follow(ctx context.Context, after int64) ([]storage.Change, error) {
	return l.handle.Follow(ctx, after)
}

// Shared is true.
func (l *Log) Shared() bool { return true }

// Close implements storage.Log.
func (l *Log) Close() error {
	l.handle.Close()
	l.pool.close()
	return nil
}

// qualify puts the schema's name into a statement. Nothing else is ever spliced in.
func (l *Log) qualify(statement string) string {
	return strings.ReplaceAll(statement, "store.", `"`+l.schema+`".`)
}

// query runs a statement, and calls each after scanning each row into columns.
func (l *Log) query(ctx context.Context, statement string, args, columns []any, each func() error) error {
	return l.pool.use(ctx, func(conn *pgx.Conn) error { return l.queryOn(ctx, conn, statement, args, columns, each) })
}

func (l *Log) queryOn(ctx context.Context, conn *pgx.Conn, statement string, args, columns []any, each func() error) error {
	rows, _ := conn.Query(ctx, l.qualify(statement), args...) // The rows carry the error.
	_, err := pgx.ForEachRow(rows, columns, each)
	return explain(err)
}

func explain(err error) error {
	if sqlState(err) == "KE001" {
		return remote.ErrRolledBack
	}
	return err
}

// queryRow runs a statement that returns one row.
func (l *Log) queryRow(ctx context.Context, statement string, args []any, columns ...any) error {
	return l.query(ctx, statement, args, columns, func() error { return nil })
}

// sqlState returns the code of an error that the server sent, and otherwise "".
func sqlState(err error) string {
	if fromServer, ok := errors.AsType[*pgconn.PgError](err); ok {
		return fromServer.Code
	}
	return ""
}

// A key of the table live is three digests, because a name can be too long for an index: a short one of its scope
// and of its shelf, which only keep those together, and one of the whole key.
const scopeDigest, shelfDigest, keyDigest = 8, 8, 20

func digestKey(key storage.Key) []byte {
	var buffer [256]byte
	digests := make([]byte, 0, scopeDigest+shelfDigest+keyDigest)
	fields := record.AppendInts(buffer[:0], key.Workspace)
	for i, part := range []string{key.Resource, key.Namespace, key.Name} {
		fields = record.AppendBytes(fields, part)
		digest := sha256.Sum256(fields)
		digests = append(digests, digest[:[...]int{scopeDigest, shelfDigest, keyDigest}[i]]...)
	}
	return digests
}
