package etcd

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/internal/remote"
	"github.com/keelson-io/keelson/storage/internal/stamp"
)

const (
	// compactStep is how many changes' past one commit drops.
	compactStep = 512

	// etcd's own history is left as long as kube-apiserver leaves it, unless this store alone has written so
	// much that etcd's default quota of 2 GiB comes into sight.
	defaultHistoryAge = 5 * time.Minute
	maxHistoryBytes   = 256 << 20
)

// Compact implements storage.Log. It also compacts etcd's own history, without which nothing is ever freed.
func (l *Log) Compact(ctx context.Context, retention func(storage.Scope) storage.Retention) error {
	trimmed := l.do(ctx, l.trimHistory)
	var summaries map[storage.Scope]summary
	if err := l.do(ctx, func(call *remote.Call) (err error) {
		_, summaries, err = l.summaries(call)
		return err
	}); err != nil {
		return err
	}
	for scope, s := range summaries {
		if s.bytes == 0 {
			continue
		}
		for keep := retention(scope); s.exceeds(keep); {
			if err := l.do(ctx, func(call *remote.Call) (err error) {
				s, err = l.compactStep(call, scopeName(scope), s, keep)
				return err
			}); err != nil {
				return err
			}
		}
	}
	return trimmed
}

func (s *summary) exceeds(keep storage.Retention) bool {
	return s.bytes > 0 && (s.bytes > keep.Bytes || s.oldest < stamp.Ceiling(keep.Since))
}

// compactStep drops the oldest of a scope's past, and returns the summary as it then is.
func (l *Log) compactStep(call *remote.Call, scope string, known summary, keep storage.Retention) (summary, error) {
	var s summary
	spans := []span{{from: l.keys.in(scopes, scope)}, l.keys.between(pasts, scope, known.horizon, math.MaxInt64, compactStep+1)}
	err := l.transact(call, spans, func(v *view, got []found) (ops []clientv3.Op, _ error) {
		if err := decode(got[0], &s); err != nil || !s.exceeds(keep) {
			return nil, err
		}
		for i, kv := range got[1] {
			var r replacement
			if err := decode(found{kv}, &r); err != nil {
				return nil, err
			}
			if s.oldest = r.recorded; i == compactStep || !s.exceeds(keep) {
				break
			}
			s.bytes, s.horizon = s.bytes-r.bytes, revisionIn(kv.Key)
			if ops = append(ops, clientv3.OpDelete(l.keys.at(changes, scope, r.previous))); r.deletion != 0 {
				ops = append(ops, clientv3.OpDelete(l.keys.at(changes, scope, s.horizon)))
			}
		}
		if len(ops) == 0 {
			return nil, damaged(spans[0].from)
		}
		dropped := l.keys.between(pasts, scope, known.horizon, s.horizon, 0)
		ops = append(ops, clientv3.OpDelete(dropped.from, clientv3.WithRange(dropped.to)), clientv3.OpPut(spans[0].from, encode(&s)))
		return append(ops, v.raiseHorizon(s.horizon)...), nil
	})
	if err != nil {
		return known, err
	}
	return s, nil
}

// trimHistory compacts etcd up to the mark once that is old enough, and sets a new one. The mark is stored, so
// that replicas take turns and restarts do not put it off.
func (l *Log) trimHistory(call *remote.Call) error {
	if l.historyAge == 0 {
		return nil
	}
	v, got, err := l.begin(call, span{from: l.keys.mark()})
	if err != nil {
		return err
	}
	var last mark
	if err := decode(got[0], &last); err != nil {
		return err
	}
	var revision int64
	for _, kv := range got[0] {
		if time.Since(stamp.Time(last.time)).Abs() < l.historyAge && v.head.bytes-last.bytes < l.historyBytes {
			return nil
		}
		revision = kv.ModRevision
		member, _ := l.cluster.preferred()
		if err := member.do(call, call, func(ctx context.Context, client *clientv3.Client) error {
			_, err := client.Compact(ctx, revision)
			return err
		}); err != nil && !errors.Is(err, rpctypes.ErrCompacted) {
			return fmt.Errorf("compact its own history: %w; if something else does that, add compaction=off to the URL", err)
		}
	}
	_, err = l.cluster.write(call, clientv3.Compare(clientv3.ModRevision(l.keys.mark()), "=", revision),
		[]clientv3.Op{clientv3.OpPut(l.keys.mark(), encode(&mark{time.Now().UnixMicro(), v.head.bytes}))})
	return err
}
