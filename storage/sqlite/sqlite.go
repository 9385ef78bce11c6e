// Package sqlite is a storage.Log in one SQLite file, which one process uses at a time.
//
// A commit costs by the pages that it touches, so Append writes to a single table, changes, and only
// at its end. It checks conditions against a map in memory, since there is no other writer. The other
// tables are an index of changes: which rows are live, and which belong to each scope. The index is
// written some hundred changes at a time, in a commit that happens anyway. Until then those changes
// are pending: memory stands in for their part of the index, and Open finds them again in changes.
//
// Memory takes on a write only once it is committed, so after a failure it still agrees with the file.
// A row of changes is never modified, and only Compact removes one. So a reader that keeps Compact out
// needs no transaction, and holds nothing that would make the write-ahead log grow.
package sqlite

import (
	"context"
	"errors"
	"sync"

	"github.com/keelson-io/keelson/internal/filelock"
	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/internal/tail"
)

// Log is an open store. Its three locks are taken in the order in which they stand here.
type Log struct {
	path string
	lock *filelock.Lock

	// reading is held to read rows, and to remove them.
	reading sync.Mutex
	reader  *conn // opened on first use
	reads   int   // how many statements it has run

	// writing is held for each transaction, and until memory has taken it on.
	writing sync.Mutex
	writer  *conn
	scratch []byte // room for one record of the usual size
	live    map[storage.Key]version
	loaded  []storage.Change // the live versions as Open read them, until the first Snapshot or Append

	// mu is never held over I/O. Whoever changes index holds writing too, so either is enough to read it.
	mu     sync.Mutex
	closed bool
	index  *index
	tail   tail.Tail
	moved  chan struct{} // closed, and replaced, when the head moves
}

// version is what a write needs to know of the version that it replaces. The zero value means none.
type version struct {
	revision, size int64
}

// usable returns why a call cannot go ahead, if so. The caller holds any of the three locks.
func (l *Log) usable(ctx context.Context) error {
	if l.closed {
		return errClosed
	}
	return ctx.Err()
}

// Head implements storage.Log.
func (l *Log) Head(ctx context.Context) (int64, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.usable(ctx); err != nil {
		return 0, err
	}
	return l.index.head.Revision, nil
}

// Close implements storage.Log. Unless the disk is full, it leaves everything in the one file.
func (l *Log) Close() error {
	l.reading.Lock()
	defer l.reading.Unlock()
	l.writing.Lock()
	defer l.writing.Unlock()
	if l.closed {
		return nil
	}
	l.mu.Lock()
	l.closed = true
	close(l.moved)
	l.mu.Unlock()

	var errs []error
	if len(l.index.pending) > 0 {
		// With the head on record, the next Open can tell if the last rows have gone missing.
		if err := l.transact(func() error { return l.index.write(l.writer) }); !errors.Is(err, errDiskFull) {
			errs = append(errs, err)
		}
	}
	if l.reader != nil {
		errs = append(errs, l.reader.close())
	}
	return errors.Join(append(errs, l.writer.close(), l.lock.Release())...)
}

// Shared is false: the store belongs to one process.
func (l *Log) Shared() bool { return false }
