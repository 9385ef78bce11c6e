package sqlite

import (
	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/internal/record"
	"github.com/keelson-io/keelson/storage/internal/stamp"
)

// The index is written once this much is pending. That bounds what Open reads beyond the live rows,
// and how long one unlucky Append takes.
const (
	maxPendingChanges = 512
	maxPendingBytes   = 4 << 20
)

// index describes the log up to its head. The tables live, history, scopes and summary say the same,
// but only up to the first pending change.
type index struct {
	head    stamp.Head
	base    int64 // the first head
	horizon int64 // the highest of any scope
	liveSum int64 // of the live revisions, by which Open knows that the table live is whole
	scopes  map[storage.Scope]*scope

	pending      []entry
	pendingBytes int64
}

// scope is a row of the table scopes.
type scope struct {
	storage.Scope
	id        int64 // counts from 1, with no gaps
	horizon   int64
	last      int64 // the revision of its latest change
	pastBytes int64
	oldest    int64 // when the first of the past became past, in microseconds; meaningless without pastBytes
}

// add takes on a change that has been committed.
func (x *index) add(c *stored) {
	s := x.scopes[c.Scope]
	if s == nil {
		s = &scope{Scope: c.Scope, id: int64(len(x.scopes)) + 1, horizon: x.base}
		x.scopes[c.Scope] = s
	}
	e := entry{
		scope: s, revision: c.Revision, previous: c.previous.revision, follows: s.last,
		recorded: c.Recorded.UnixMicro(), pastBytes: c.previous.size, deleted: c.Deleted,
	}
	if c.Deleted {
		e.pastBytes += c.Size()
	} else {
		x.liveSum += c.Revision
	}
	x.liveSum -= e.previous
	if s.pastBytes == 0 {
		s.oldest = e.recorded
	}
	s.last, s.pastBytes = e.revision, s.pastBytes+e.pastBytes
	x.head = stamp.Head{Revision: c.Revision, Recorded: c.Recorded}
	x.pending = append(x.pending, e)
	x.pendingBytes += c.Size()
}

// due reports whether so much is pending that the next commit should write it.
func (x *index) due() bool {
	return len(x.pending) >= maxPendingChanges || x.pendingBytes >= maxPendingBytes
}

// write brings the tables up to the head. Once the transaction is committed, the caller calls written.
func (x *index) write(c *conn) error {
	runs := map[*scope][]entry{}
	for _, e := range x.pending {
		runs[e.scope] = append(runs[e.scope], e)
		if err := e.updateLive(c); err != nil {
			return err
		}
	}
	for s, run := range runs {
		if err := writeRun(c, run); err != nil {
			return err
		}
		if err := s.write(c); err != nil {
			return err
		}
	}
	summary := record.AppendInts(nil, x.head.Recorded.UnixMicro(), x.liveSum, int64(len(x.scopes)), x.base)
	return c.exec(`UPDATE summary SET revision = ?, record = ?`, x.head.Revision, seal(x.head.Revision, summary))
}

func (x *index) written() {
	x.pending, x.pendingBytes = x.pending[:0], 0
}

func (e *entry) updateLive(c *conn) error {
	if e.previous != 0 {
		if err := c.exec(`DELETE FROM live WHERE revision = ?`, e.previous); err != nil {
			return err
		}
	}
	if e.deleted {
		return nil
	}
	return c.exec(`INSERT INTO live VALUES (?)`, e.revision)
}

func (s *scope) write(c *conn) error {
	fields := record.AppendBytes(record.AppendInts(nil, s.horizon, s.last, s.pastBytes, s.oldest, s.Workspace), s.Resource)
	return c.exec(`REPLACE INTO scopes VALUES (?, ?)`, s.id, seal(s.id, fields))
}

func decodeScope(r row) (*scope, error) {
	d := unseal(r)
	s := &scope{id: r.number, horizon: d.Int(), last: d.Int(), pastBytes: d.Int(), oldest: d.Int()}
	s.Workspace, s.Resource = d.Int(), string(d.Bytes())
	return s, d.finish("scope", r.number)
}

// readIndex returns the index as its tables have it, with nothing pending.
func readIndex(c *conn) (*index, error) {
	summary, err := c.queryOne(`SELECT revision, record FROM summary`)
	if err != nil {
		return nil, err
	}
	d := unseal(summary)
	x := &index{
		head:    stamp.Head{Revision: summary.number, Recorded: stamp.Time(d.Int())},
		liveSum: d.Int(),
		scopes:  map[storage.Scope]*scope{},
	}
	scopeCount := d.Int()
	x.base = d.Int()
	x.horizon = x.base
	if err := d.finish("the summary at revision", summary.number); err != nil {
		return nil, err
	}
	rows, err := c.query(`SELECT id, record FROM scopes`)
	if err != nil {
		return nil, err
	}
	for _, r := range rows {
		s, err := decodeScope(r)
		if err != nil {
			return nil, err
		}
		x.scopes[s.Scope] = s
		x.horizon = max(x.horizon, s.horizon)
	}
	if int64(len(x.scopes)) != scopeCount {
		return nil, damaged("it has %d of its %d scopes", len(x.scopes), scopeCount)
	}
	return x, nil
}
