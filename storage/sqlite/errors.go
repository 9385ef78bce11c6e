package sqlite

import (
	"errors"
	"fmt"
	"syscall"

	engine "modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"

	"github.com/keelson-io/keelson/storage"
)

var (
	errClosed   = fmt.Errorf("%w: it has been closed", storage.ErrUnavailable)
	errDiskFull = errors.New("the disk is full; free some space on it")
	errForeign  = errors.New("not a Keelson store, or its start is damaged; restore it from a backup or move it away")
	errBusy     = errors.New("another program has it open; close it there")
)

// damaged reports that the file does not hold what was written to it.
func damaged(format string, args ...any) error {
	return fmt.Errorf("the file is damaged (%s); restore it from a backup, or move it away to start empty",
		fmt.Sprintf(format, args...))
}

// explain words the failures of SQLite and of the system that have a known way out.
func explain(err error) error {
	if errors.Is(err, syscall.ENOSPC) {
		return errDiskFull
	}
	cause, ok := errors.AsType[*engine.Error](err)
	if !ok {
		return err
	}
	const primaryCode = 0xff
	switch cause.Code() & primaryCode {
	case codes.SQLITE_FULL:
		return errDiskFull
	case codes.SQLITE_NOTADB:
		return errForeign
	case codes.SQLITE_BUSY:
		return errBusy
	case codes.SQLITE_CORRUPT, codes.SQLITE_ERROR, codes.SQLITE_CONSTRAINT:
		// The statements are fixed, so only the file can be the reason that one does not fit.
		return damaged("%v", cause)
	}
	return err
}

// unavailable is the form in which an open Log reports a failure of its file.
func (l *Log) unavailable(verb string, err error) error {
	return fmt.Errorf("%w: %s %q: %w", storage.ErrUnavailable, verb, l.path, explain(err))
}
