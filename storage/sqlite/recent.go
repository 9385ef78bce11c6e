package sqlite

import (
	"slices"

	"github.com/keelson-io/keelson/storage/internal/archive"
)

// maxRecentBytes is twice what a server writes between two calls of Tidy.
const maxRecentBytes = 8 << 20

// recent has the last rows up to the head, so that the archive need not read back what has just been written.
// They share their bodies with the server's objects.
type recent struct {
	rows  []archive.Row
	bytes int64
}

func (r *recent) add(row archive.Row) {
	r.rows, r.bytes = append(r.rows, row), r.bytes+row.Size()
	for r.bytes > maxRecentBytes {
		r.drop()
	}
}

func (r *recent) drop() {
	r.bytes -= r.rows[0].Size()
	r.rows[0] = archive.Row{}
	r.rows = r.rows[1:]
}

// cut lets go of the rows up to a revision.
func (r *recent) cut(through int64) {
	for len(r.rows) > 0 && r.rows[0].Revision <= through {
		r.drop()
	}
	if len(r.rows) == 0 {
		r.rows = nil
	}
}

// from returns a copy of the first rows from a revision on, or none if that is not among them.
func (r *recent) from(revision int64, limit int) []archive.Row {
	if len(r.rows) == 0 || revision < r.rows[0].Revision || revision > r.rows[len(r.rows)-1].Revision {
		return nil
	}
	rest := r.rows[revision-r.rows[0].Revision:]
	return slices.Clone(rest[:min(len(rest), limit)])
}

func (l *Log) recentRows(from int64, limit int) []archive.Row {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.recent.from(from, limit)
}
