package etcd

import (
	"context"
	"slices"

	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/internal/archive"
	"github.com/keelson-io/keelson/storage/internal/remote"
)

const (
	// A read of changes ends with the commit, or the change, that reaches readBytes.
	readBytes   = 4 << 20
	readCommits = 128
	// The sizes of rows are not known beforehand.
	readRows     = 64
	readPointers = 10_000
)

// Head implements storage.Log.
func (l *Log) Head(ctx context.Context) (revision int64, err error) {
	err = l.do(ctx, func(call *remote.Call) error {
		v, _, err := l.begin(call)
		if err == nil {
			revision = v.head.Revision
		}
		return err
	})
	return revision, err
}

func (l *Log) changesAfter(call *remote.Call, after int64) (run []storage.Change, err error) {
	err = afresh(func() (err error) {
		run, err = l.readRun(call, after)
		return err
	})
	return run, err
}

func (l *Log) readRun(call *remote.Call, after int64) (run []storage.Change, _ error) {
	v, got, err := l.begin(call, l.keys.between(commits, after, after+maxChanges, readCommits))
	if err != nil {
		return nil, err
	}
	if after < v.head.horizon {
		return nil, storage.ErrCompacted
	}
	var bytes int64
	through := after
	for _, kv := range got[0] {
		c, ok := decodeCommit(kv.Value)
		if !ok {
			return nil, damaged(string(kv.Key))
		}
		through = revisionIn(kv.Key)
		if bytes += c.bytes; bytes >= readBytes {
			break
		}
	}
	if through > after {
		if got, err = v.get([]span{l.keys.between(changes, after, through, 0)}); err != nil {
			return nil, err
		}
		rows, err := decodeRows(got[0])
		if err != nil {
			return nil, err
		}
		run = appendChanges(run, rows)
	}
	if err := remote.SortRun(run, after, v.head.Revision); err != nil {
		return nil, err
	}
	if end := after + int64(len(run)); end != through {
		return nil, remote.Damaged(end + 1)
	}
	return run, nil
}

// Snapshot implements storage.Log. It reads all before it visits any, so that it can start again if etcd's
// history is compacted meanwhile.
func (l *Log) Snapshot(ctx context.Context, visit func(storage.Change) error) (revision int64, err error) {
	var all []storage.Change
	if err := l.do(ctx, func(call *remote.Call) error {
		v, _, err := l.begin(call)
		if err == nil {
			revision = v.head.Revision
			all, err = v.liveChanges()
		}
		return err
	}); err != nil {
		return 0, err
	}
	for i, c := range all {
		all[i] = storage.Change{}
		if err := visit(c); err != nil {
			return 0, err
		}
	}
	return revision, nil
}

func (v *view) liveChanges() (all []storage.Change, _ error) {
	var batch []int64
	var bytes int64
	flush := func() error {
		rows, err := v.fetch(batch)
		all, batch, bytes = appendChanges(all, rows), batch[:0], 0
		v.call.Progress()
		return err
	}
	err := v.pointers(v.keys.all(live), func(p pointer) error {
		if batch, bytes = append(batch, p.Revision), bytes+p.Size; bytes >= readBytes || len(batch) == maxOps {
			return flush()
		}
		return nil
	})
	if err == nil {
		err = flush()
	}
	return all, err
}

// pointers visits those of a span of any length.
func (v *view) pointers(page span, visit func(pointer) error) error {
	for page.limit = readPointers; ; {
		got, err := v.get([]span{page})
		if err != nil {
			return err
		}
		for _, kv := range got[0] {
			var p pointer
			if err := decode(found{kv}, &p); err != nil {
				return err
			}
			if err := visit(p); err != nil {
				return err
			}
		}
		if len(got[0]) < readPointers {
			return nil
		}
		page.from = string(got[0][readPointers-1].Key) + "\x00"
	}
}

// fetch reads rows that must exist.
func (v *view) fetch(revisions []int64) ([]archive.Row, error) {
	spans := make([]span, len(revisions))
	for i, revision := range revisions {
		spans[i].from = v.keys.at(changes, revision)
	}
	got, err := v.get(spans)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(got, func(kvs found) bool { return len(kvs) == 0 }); i >= 0 {
		return nil, damaged(spans[i].from)
	}
	return decodeRows(slices.Concat(got...))
}

func decodeRows(kvs found) (_ []archive.Row, err error) {
	rows := make([]archive.Row, len(kvs))
	for i, kv := range kvs {
		if rows[i], err = decodeRow(kv.Key, kv.Value); err != nil {
			return nil, err
		}
	}
	return rows, nil
}

func appendChanges(to []storage.Change, rows []archive.Row) []storage.Change {
	for i := range rows {
		to = append(to, rows[i].Change)
	}
	return to
}
