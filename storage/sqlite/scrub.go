package sqlite

import (
	"context"
	"fmt"
)

// Scrub rebuilds the file, so that neither it nor the write-ahead log holds anything that has been
// removed. Reads and writes wait for it, and it needs free space for two more copies of the store.
func (l *Log) Scrub(ctx context.Context) error {
	l.reading.Lock()
	defer l.reading.Unlock()
	l.writing.Lock()
	defer l.writing.Unlock()
	if err := l.usable(ctx); err != nil {
		return err
	}
	err := l.writer.exec(`VACUUM`)
	if err != nil {
		err = fmt.Errorf("%w; it needs room for a copy beside the store, and for one in $SQLITE_TMPDIR, $TMPDIR or /var/tmp", err)
	} else {
		err = l.writer.exec(`PRAGMA wal_checkpoint(TRUNCATE)`)
	}
	clear(l.scratch[:cap(l.scratch)])
	if err == nil && l.reader != nil {
		err, l.reader = l.reader.close(), nil // Its cache has pages from before.
	}
	if err != nil {
		return l.unavailable("rebuild", err)
	}
	return nil
}
