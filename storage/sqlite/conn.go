package sqlite

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"net/url"
	"path/filepath"
	"runtime"
	"strings"

	engine "modernc.org/sqlite"
)

// conn is one connection, for one goroutine at a time. It speaks to the driver directly: database/sql
// would add a pool that is of no use here, and a copy of every value read.
//
// Statements get no context. Each is short, and an interrupted commit would have an unknown outcome.
type conn struct {
	driver     driver.Conn
	statements map[string]statement
	args       []driver.NamedValue
}

type statement interface {
	driver.Stmt
	driver.StmtExecContext
	driver.StmtQueryContext
}

// access is how a connection opens the file, as parameters of an SQLite URI.
type access string

// shared is the access of an open Log's connections. On Unix it claims the file for this process, so
// they coordinate in memory: no system call for locks, and no -shm file that a full disk could refuse.
func shared() access {
	if runtime.GOOS == "windows" {
		return "mode=rw"
	}
	return "mode=rw&vfs=unix-excl"
}

// inspecting is the access that cannot change the file, not even by a checkpoint on closing. It takes
// no locks, which lets a read-only connection use the locking mode that needs no -shm file.
func inspecting() access {
	const mode = "mode=ro&_pragma=locking_mode(EXCLUSIVE)"
	if runtime.GOOS == "windows" {
		return mode + "&vfs=win32-none"
	}
	return mode + "&vfs=unix-none"
}

// connect opens the file at an absolute path, and runs the statements of setup.
func connect(path string, how access, setup ...string) (*conn, error) {
	uri := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: string(how)}
	opened, err := new(engine.Driver).Open(uri.String())
	if err != nil {
		return nil, err
	}
	c := &conn{driver: opened, statements: map[string]statement{}}
	for _, sql := range setup {
		if err := c.exec(sql); err != nil {
			return nil, errors.Join(err, c.close())
		}
	}
	return c, nil
}

func (c *conn) close() error {
	var errs []error
	for _, s := range c.statements {
		errs = append(errs, s.Close())
	}
	return errors.Join(append(errs, c.driver.Close())...)
}

// prepare returns the statement for sql, which is compiled only once, and leaves its arguments in c.args.
func (c *conn) prepare(sql string, args []any) (statement, error) {
	clear(c.args)
	c.args = c.args[:0]
	for i, arg := range args {
		c.args = append(c.args, driver.NamedValue{Ordinal: i + 1, Value: arg})
	}
	if s, ok := c.statements[sql]; ok {
		return s, nil
	}
	prepared, err := c.driver.Prepare(sql)
	if err != nil {
		return nil, err
	}
	c.statements[sql] = prepared.(statement)
	return c.statements[sql], nil
}

func (c *conn) exec(sql string, args ...any) error {
	s, err := c.prepare(sql, args)
	if err != nil {
		return err
	}
	_, err = s.ExecContext(context.Background(), c.args)
	return err
}

// row is a result of any query here: a number or a key, and for some a record. A value of another type, as in
// a damaged file, reads as zero, which no checksum accepts.
type row struct {
	number      int64
	key, record []byte
}

// query visits the rows of a statement for as long as visit returns true.
func (c *conn) query(visit func(row) bool, sql string, args ...any) error {
	s, err := c.prepare(sql, args)
	if err != nil {
		return err
	}
	cursor, err := s.QueryContext(context.Background(), c.args)
	if err != nil {
		return err
	}
	defer cursor.Close()
	values := make([]driver.Value, len(cursor.Columns()))
	for {
		if err := cursor.Next(values); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		var r row
		r.number, _ = values[0].(int64)
		r.key, _ = values[0].([]byte)
		r.record, _ = values[len(values)-1].([]byte)
		if !visit(r) {
			return nil
		}
	}
}

// queryOne is query for at most one row. It returns the zero row if there is none.
func (c *conn) queryOne(sql string, args ...any) (first row, err error) {
	err = c.query(func(r row) bool {
		first = r
		return false
	}, sql, args...)
	return first, err
}
