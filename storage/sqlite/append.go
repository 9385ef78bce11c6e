package sqlite

import (
	"context"
	"errors"
	"slices"

	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/internal/archive"
)

// Append implements storage.Log.
func (l *Log) Append(ctx context.Context, batch []storage.Txn) ([]storage.Result, error) {
	l.writing.Lock()
	defer l.writing.Unlock()
	if err := l.usable(ctx); err != nil {
		return nil, err
	}
	results, rows := l.stage(batch)
	if len(rows) == 0 {
		return results, nil
	}
	if err := l.transact(func() error { return l.insert(rows) }); err != nil {
		l.unstage(rows)
		return nil, err
	}
	l.loaded = nil
	l.publish(rows)
	return results, nil
}

// stage runs the transactions against l.live, and returns the rows of those whose conditions hold.
func (l *Log) stage(batch []storage.Txn) ([]storage.Result, []stored) {
	results := make([]storage.Result, len(batch))
	rows := make([]stored, 0, len(batch))
	head := l.summary.head
	for i, txn := range batch {
		if slices.ContainsFunc(txn.Conditions, l.live.Violate) {
			results[i].Err = storage.ErrConflict
			continue
		}
		for j, change := range txn.Changes {
			r := archive.Row{Change: head.Next(change), Previous: l.live.Get(change.Key)}
			rows = append(rows, stored{Row: r, endsTxn: j == len(txn.Changes)-1})
			results[i].Revisions = append(results[i].Revisions, head.Revision)
			l.live.Set(r.Key, r.Pointer())
		}
	}
	return results, rows
}

// unstage takes rows that could not be committed out of l.live again.
func (l *Log) unstage(rows []stored) {
	for _, r := range slices.Backward(rows) {
		l.live.Set(r.Key, r.Previous)
	}
}

func (l *Log) insert(rows []stored) error {
	for i := range rows {
		record := rows[i].encode(l.scratch)
		if err := l.writer.exec(`INSERT INTO changes VALUES (?, ?)`, rows[i].Revision, record); err != nil {
			return err
		}
	}
	return nil
}

// publish shows committed rows to readers, and wakes followers.
func (l *Log) publish(rows []stored) {
	l.mu.Lock()
	defer l.mu.Unlock()
	changes := make([]storage.Change, len(rows))
	for i := range rows {
		l.summary.add(&rows[i].Change)
		l.recent.add(rows[i].Row)
		changes[i] = rows[i].Change
	}
	l.tail.Push(changes)
	l.wake()
}

// wake tells followers that the head has moved. The caller holds l.mu.
func (l *Log) wake() {
	close(l.moved)
	l.moved = make(chan struct{})
}

// transact makes what write does durable, or else leaves the file as it was. The caller holds l.writing.
func (l *Log) transact(write func() error) error {
	err := l.writer.exec(`BEGIN IMMEDIATE`)
	if err == nil {
		err = write()
	}
	if err == nil {
		err = l.writer.exec(`COMMIT`)
	}
	if err == nil {
		return nil
	}
	// After some failures SQLite has rolled back by itself, and then this one fails too.
	_ = l.writer.exec(`ROLLBACK`)
	err = l.unavailable("write", err)
	if errors.Is(err, errDiskFull) {
		// If the main file has free pages, this lets the next write use the write-ahead log's room again.
		_ = l.writer.exec(`PRAGMA wal_checkpoint(RESTART)`)
	}
	return err
}
