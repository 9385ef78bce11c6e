package sqlite

import (
	"context"

	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/internal/archive"
	"github.com/keelson-io/keelson/storage/internal/record"
	"github.com/keelson-io/keelson/storage/internal/stamp"
)

// summary describes the log up to its head. The table of that name says the same up to some earlier head, since
// Append leaves it alone.
type summary struct {
	head    stamp.Head
	base    int64 // the first head
	horizon int64 // the table changes has every revision above this
	rowSum  int64 // of the revisions in that table, by which Open knows that it is whole
	mark    string
}

// add takes on a change that has been committed.
func (s *summary) add(c *storage.Change) {
	s.head, s.rowSum = stamp.Head{Revision: c.Revision, Recorded: c.Recorded}, s.rowSum+c.Revision
}

func (s *summary) write(c *conn) error {
	fields := record.AppendBytes(record.AppendInts(nil, s.head.Recorded.UnixMicro(), s.base, s.horizon, s.rowSum), s.mark)
	return c.exec(`UPDATE summary SET revision = ?, record = ?`, s.head.Revision, seal(s.head.Revision, fields))
}

func readSummary(c *conn) (summary, error) {
	r, err := c.queryOne(`SELECT revision, record FROM summary`)
	if err != nil {
		return summary{}, err
	}
	d := unseal(r)
	s := summary{
		head: stamp.Head{Revision: r.number, Recorded: stamp.Time(d.Int())},
		base: d.Int(), horizon: d.Int(), rowSum: d.Int(), mark: string(d.Bytes()),
	}
	return s, d.finish("the summary at revision", r.number)
}

// rewrite commits what change does to the tables and to the summary, unless the archive's mark is another by now.
func (l *Log) rewrite(ctx context.Context, mark string, change func(*summary) error) (written bool, _ error) {
	l.reading.Lock()
	defer l.reading.Unlock()
	l.writing.Lock()
	defer l.writing.Unlock()
	if err := l.usable(ctx); err != nil || l.summary.mark != mark {
		return false, err
	}
	next := l.summary
	if err := l.transact(func() error {
		if err := change(&next); err != nil {
			return err
		}
		return next.write(l.writer)
	}); err != nil {
		return false, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.summary, l.recorded = next, next.head.Revision
	l.recent.cut(next.horizon)
	l.wake()
	return true, nil
}

// Rebase implements storage.Log.
func (l *Log) Rebase(ctx context.Context, revision int64) error {
	mark, err := archive.Empty(ctx, l.history)
	if err != nil {
		return err
	}
	empty := false
	_, err = l.rewrite(ctx, mark, func(s *summary) error {
		if empty = s.rowSum == 0; !empty {
			return nil
		}
		base := max(s.head.Revision, revision)
		*s = summary{head: stamp.Head{Revision: base}, base: base, horizon: base}
		return l.writer.exec(`DELETE FROM archive`)
	})
	if err == nil && !empty {
		return storage.ErrConflict
	}
	return err
}
