package sqlite

import (
	"context"

	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/internal/stamp"
)

// One step of compaction is one transaction, for which Append waits. It ends once it has dropped this much.
const (
	maxStepChanges = 256
	maxStepBytes   = 2 << 20
)

// job is a scope that has more past than its retention keeps.
type job struct {
	scope *scope
	keep  storage.Retention
}

// budget is what a step may still drop.
type budget struct {
	changes, bytes int64
}

func (b *budget) spent() bool {
	return b.changes <= 0 || b.bytes <= 0
}

func (s *scope) exceeds(keep storage.Retention) bool {
	return s.pastBytes > 0 && (s.pastBytes > keep.Bytes || stamp.Time(s.oldest).Before(keep.Since))
}

// Compact implements storage.Log. Later changes reuse the room that it frees; the file does not shrink.
func (l *Log) Compact(ctx context.Context, retention func(storage.Scope) storage.Retention) error {
	jobs, err := l.findJobs(ctx, retention)
	for err == nil && len(jobs) > 0 {
		jobs, err = l.compactStep(ctx, jobs)
	}
	return err
}

func (l *Log) findJobs(ctx context.Context, retention func(storage.Scope) storage.Retention) ([]job, error) {
	seen := map[*scope]scope{} // copies, so that retention is called with no lock held
	l.mu.Lock()
	for _, s := range l.index.scopes {
		if s.pastBytes > 0 {
			seen[s] = *s
		}
	}
	err := l.usable(ctx)
	l.mu.Unlock()
	var jobs []job
	for s, state := range seen {
		if keep := retention(s.Scope); state.exceeds(keep) {
			jobs = append(jobs, job{scope: s, keep: keep})
		}
	}
	return jobs, err
}

// compactStep works on the first of the jobs, and returns those that are left.
func (l *Log) compactStep(ctx context.Context, jobs []job) ([]job, error) {
	l.reading.Lock()
	defer l.reading.Unlock()
	l.writing.Lock()
	defer l.writing.Unlock()
	if err := l.usable(ctx); err != nil {
		return nil, err
	}
	var trimmed []scope
	err := l.transact(func() error {
		if err := l.index.write(l.writer); err != nil {
			return err
		}
		left := budget{changes: maxStepChanges, bytes: maxStepBytes}
		for len(jobs) > 0 && !left.spent() {
			s := *jobs[0].scope
			if err := s.trim(l.writer, jobs[0].keep, &left); err != nil {
				return err
			}
			trimmed = append(trimmed, s)
			if !s.exceeds(jobs[0].keep) {
				jobs = jobs[1:]
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.index.written()
	for _, s := range trimmed {
		kept := l.index.scopes[s.Scope]
		kept.horizon, kept.pastBytes, kept.oldest = s.horizon, s.pastBytes, s.oldest
		l.index.horizon = max(l.index.horizon, s.horizon)
	}
	return jobs, nil
}

// trim drops the scope's oldest past, until the retention holds or the budget is spent.
func (s *scope) trim(c *conn, keep storage.Retention, left *budget) error {
	var run []entry
	for after := s.horizon; s.pastBytes > 0; after, run = run[0].revision, run[1:] {
		if len(run) == 0 {
			var err error
			if run, err = readRun(c, s.id, after); err != nil {
				return err
			}
		}
		e := run[0]
		if e.previous == 0 {
			continue
		}
		if s.oldest = e.recorded; !s.exceeds(keep) || left.spent() {
			break
		}
		if err := e.dropPast(c); err != nil {
			return err
		}
		s.horizon, s.pastBytes = e.revision, s.pastBytes-e.pastBytes
		left.changes, left.bytes = left.changes-1, left.bytes-e.pastBytes
	}
	if err := c.exec(`DELETE FROM history WHERE scope = ? AND revision <= ?`, s.id, s.horizon); err != nil {
		return err
	}
	return s.write(c)
}

// dropPast removes what the change made past: the version before it and, if it is a deletion, itself.
func (e *entry) dropPast(c *conn) error {
	const drop = `DELETE FROM changes WHERE revision = ?`
	if e.deleted {
		if err := c.exec(drop, e.revision); err != nil {
			return err
		}
	}
	return c.exec(drop, e.previous)
}
