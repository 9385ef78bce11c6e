package etcd

import (
	"cmp"
	"context"
	"slices"

	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/internal/remote"
)

const (
	// A read of changes ends with the commit, or the change, that reaches readBytes.
	readBytes   = 4 << 20
	readCommits = 128
	// The sizes of versions are not known beforehand.
	readVersions = 64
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
	v, got, err := l.begin(call, l.keys.between(commits, "", after, after+maxChanges, readCommits))
	if err != nil {
		return nil, err
	}
	if after < v.head.horizon {
		return nil, storage.ErrCompacted
	}
	var touched []string
	var bytes int64
	through := after
	for _, kv := range got[0] {
		c, ok := decodeCommit(kv.Value)
		if !ok {
			return nil, damaged(string(kv.Key))
		}
		touched, through = append(touched, c.scopes...), revisionIn(kv.Key)
		if bytes += c.bytes; bytes >= readBytes {
			break
		}
	}
	slices.Sort(touched)
	var spans []span
	for _, scope := range slices.Compact(touched) {
		spans = append(spans, l.keys.between(changes, scope, after, through, 0))
	}
	if got, err = v.get(spans); err != nil {
		return nil, err
	}
	for _, kv := range slices.Concat(got...) {
		c, _, err := decodeChange(kv.Key, kv.Value)
		if err != nil {
			return nil, err
		}
		run = append(run, c)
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
	page := v.keys.all(live)
	for page.limit = readPointers; ; {
		got, err := v.get([]span{page})
		if err != nil || len(got[0]) == 0 {
			return all, err
		}
		var spans []span
		var bytes int64
		for i, kv := range got[0] {
			var p pointer
			scope, err := v.keys.scopeIn(live, kv.Key)
			if err = cmp.Or(err, decode(found{kv}, &p)); err != nil {
				return nil, err
			}
			spans, bytes = append(spans, span{from: v.keys.at(changes, scopeName(scope), p.revision)}), bytes+p.size
			if bytes >= readBytes || len(spans) == maxOps || i == len(got[0])-1 {
				part, err := v.fetch(spans)
				if err != nil {
					return nil, err
				}
				all, spans, bytes, page.from = append(all, part...), nil, 0, string(kv.Key)+"\x00"
				v.call.Progress()
			}
		}
	}
}

// fetch reads changes that must exist.
func (v *view) fetch(spans []span) ([]storage.Change, error) {
	got, err := v.get(spans)
	if err != nil {
		return nil, err
	}
	fetched := make([]storage.Change, len(got))
	for i, kvs := range got {
		if len(kvs) == 0 {
			return nil, damaged(spans[i].from)
		}
		if fetched[i], _, err = decodeChange(kvs[0].Key, kvs[0].Value); err != nil {
			return nil, err
		}
	}
	return fetched, nil
}

// Versions implements storage.Log.
func (l *Log) Versions(ctx context.Context, query storage.Query) (versions []storage.Version, err error) {
	err = l.do(ctx, func(call *remote.Call) (err error) {
		versions, err = l.versions(call, query)
		return err
	})
	return versions, err
}

func (l *Log) versions(call *remote.Call, query storage.Query) ([]storage.Version, error) {
	scope := scopeName(query.Scope)
	v, got, err := l.begin(call, span{from: l.keys.in(scopes, scope)},
		l.keys.between(changes, scope, query.After, max(query.After, query.Through), int64(min(query.Limit, readVersions))))
	if err != nil {
		return nil, err
	}
	var s summary
	if err := decode(got[0], &s); err != nil {
		return nil, err
	}
	if query.After < max(s.horizon, v.head.base) {
		return nil, storage.ErrCompacted
	}
	versions := make([]storage.Version, len(got[1]))
	var replacers []*storage.Version
	var spans []span
	for i, kv := range got[1] {
		var previous int64
		if versions[i].Change, previous, err = decodeChange(kv.Key, kv.Value); err != nil {
			return nil, err
		}
		if previous != 0 {
			replacers, spans = append(replacers, &versions[i]), append(spans, span{from: l.keys.at(changes, scope, previous)})
		}
	}
	replaced, err := v.fetch(spans)
	if err != nil {
		return nil, err
	}
	for i, version := range replacers {
		version.Previous = &replaced[i]
	}
	return versions, nil
}

// Horizons implements storage.Log.
func (l *Log) Horizons(ctx context.Context) (map[storage.Scope]int64, error) {
	horizons := map[storage.Scope]int64{}
	return horizons, l.do(ctx, func(call *remote.Call) error {
		v, summaries, err := l.summaries(call)
		for scope, s := range summaries {
			horizons[scope] = max(s.horizon, v.head.base)
		}
		return err
	})
}

func (l *Log) summaries(call *remote.Call) (*view, map[storage.Scope]summary, error) {
	v, got, err := l.begin(call, l.keys.all(scopes))
	if err != nil {
		return nil, nil, err
	}
	summaries := map[storage.Scope]summary{}
	for _, kv := range got[0] {
		var s summary
		scope, err := l.keys.scopeIn(scopes, kv.Key)
		if err = cmp.Or(err, decode(found{kv}, &s)); err != nil {
			return nil, nil, err
		}
		summaries[scope] = s
	}
	return v, summaries, nil
}
