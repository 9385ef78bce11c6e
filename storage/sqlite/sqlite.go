// Package sqlite is a storage.Log in one SQLite file, which one process uses at a time.
//
// A commit costs by the pages that it touches, so Append writes to a single table, changes, and only
// at its end. It checks conditions against a map in memory, since there is no other writer. The past is
// moved to the table archive later, a batch at a time: see package archive.
//
// Memory takes on a write only once it is committed, so after a failure it still agrees with the file.
// A row of changes is never modified, and only the archive removes one. So a reader that keeps the archive's
// writes out needs no transaction, and holds nothing that would make the write-ahead log grow.
package sqlite

import (
	"context"
	"errors"
	"sync"

	"github.com/keelson-io/keelson/internal/filelock"
	"github.com/keelson-io/keelson/storage/internal/archive"
	"github.com/keelson-io/keelson/storage/internal/tail"
)

// Log is an open store. Its three locks are taken in the order in which they stand here.
type Log struct {
	*history
	path string
	lock *filelock.Lock

	// reading is held to read rows or the archive, and to write to that.
	reading sync.Mutex
	reader  *conn // opened on first use
	reads   int   // how many statements it has run

	// writing is held for each transaction, and until memory has taken it on.
	writing sync.Mutex
	writer  *conn
	scratch []byte // room for one record of the usual size
	live    archive.Pointers
	// recorded is the head that the table summary has.
	recorded int64
	loaded   pile // the live versions as Open read them, until the first Snapshot or Append

	// mu is never held over I/O. Whoever changes summary holds writing too, so either is enough to read it.
	mu      sync.Mutex
	closed  bool
	summary summary
	tail    tail.Tail
	recent  recent
	moved   chan struct{} // closed, and replaced, when the head moves
}

// history gives the Log the methods of storage.History.
type history = archive.Archive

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
	return l.summary.head.Revision, nil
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
	if l.recorded != l.summary.head.Revision {
		// With the head on record, the next Open can tell if the last rows have gone missing.
		if err := l.transact(func() error { return l.summary.write(l.writer) }); !errors.Is(err, errDiskFull) {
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
