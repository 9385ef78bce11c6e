package sqlite

import (
	"context"
	"slices"

	"github.com/keelson-io/keelson/storage"
)

// One call of Follow stops reading once it has this much.
const (
	maxReadChanges = 1024
	maxReadBytes   = 1 << 20
)

// Follow implements storage.Log.
func (l *Log) Follow(ctx context.Context, after int64) ([]storage.Change, error) {
	for {
		l.mu.Lock()
		changes, head, moved := l.tail.After(after), l.summary.head.Revision, l.moved
		err := l.followable(ctx, after)
		l.mu.Unlock()
		switch {
		case err != nil:
			return nil, err
		case changes != nil:
			return changes, nil
		case after < head:
			return l.followFile(ctx, after, head)
		}
		select {
		case <-moved:
		case <-ctx.Done():
		}
	}
}

// followable returns why the log cannot be followed from a revision, if so. The caller holds l.mu or l.reading.
func (l *Log) followable(ctx context.Context, after int64) error {
	if err := l.usable(ctx); err != nil {
		return err
	}
	if after < l.summary.horizon {
		return storage.ErrCompacted
	}
	return nil
}

// followFile relies on there being a row for each revision above the horizon.
func (l *Log) followFile(ctx context.Context, after, head int64) ([]storage.Change, error) {
	l.reading.Lock()
	defer l.reading.Unlock()
	if err := l.followable(ctx, after); err != nil {
		return nil, err
	}
	var changes []storage.Change
	var bytes int64
	for revision := after + 1; revision <= head; revision++ {
		r, err := l.read(revision)
		if err != nil {
			return nil, err
		}
		changes, bytes = append(changes, r.Change), bytes+r.Size()
		if r.endsTxn && (len(changes) >= maxReadChanges || bytes >= maxReadBytes) {
			break
		}
	}
	return changes, nil
}

// Snapshot implements storage.Log.
func (l *Log) Snapshot(ctx context.Context, visit func(storage.Change) error) (int64, error) {
	l.reading.Lock()
	defer l.reading.Unlock()
	if err := l.usable(ctx); err != nil {
		return 0, err
	}
	head, loaded, toRead := l.liveVersions()
	if err := loaded.drain(visit); err != nil {
		return 0, err
	}
	slices.Sort(toRead)
	for _, revision := range toRead {
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		r, err := l.read(revision)
		if err != nil {
			return 0, err
		}
		if err := visit(r.Change); err != nil {
			return 0, err
		}
	}
	return head, nil
}

// liveVersions returns the head, and either the versions live at it or, if they have to be read, their revisions.
func (l *Log) liveVersions() (head int64, loaded pile, toRead []int64) {
	l.writing.Lock()
	defer l.writing.Unlock()
	loaded, l.loaded = l.loaded, nil
	if loaded == nil {
		toRead = slices.Collect(l.live.Revisions())
	}
	return l.summary.head.Revision, loaded, toRead
}

// read returns a change that must exist. The caller holds l.reading.
func (l *Log) read(revision int64) (stored, error) {
	if err := l.prepareReader(); err != nil {
		return stored{}, l.unavailable("read", err)
	}
	r, err := fetch(l.reader, revision)
	if err != nil {
		return stored{}, l.unavailable("read", err)
	}
	return r, nil
}

// prepareReader comes before each statement on l.reader. The caller holds l.reading.
func (l *Log) prepareReader() (err error) {
	const statementsPerLook = 64
	if l.reads++; l.reads%statementsPerLook == 0 {
		l.emptyOverlongWAL()
	}
	if l.reader == nil {
		l.reader, err = connect(l.path, shared(), readerCache)
	}
	return err
}
