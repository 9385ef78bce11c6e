package etcd

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/keelson-io/keelson/storage/internal/remote"
	"github.com/keelson-io/keelson/storage/internal/stamp"
)

const (
	// etcd's own history is left as long as kube-apiserver leaves it, unless this store alone has written so
	// much that etcd's default quota of 2 GiB comes into sight.
	defaultHistoryAge = 5 * time.Minute
	maxHistoryBytes   = 256 << 20
)

// Tidy implements storage.Log. It also compacts etcd's own history, without which nothing is ever freed.
func (l *Log) Tidy(ctx context.Context, followed int64, since time.Time) error {
	trimmed := l.do(ctx, l.trimHistory)
	if err := l.history.Tidy(ctx, followed, since); err != nil {
		return err
	}
	return trimmed
}

// Scrub implements storage.Log. It compacts all of etcd's own history, and then has each member of the URL in turn
// write its database anew.
func (l *Log) Scrub(ctx context.Context) error {
	const advice = "run etcdctl compact with the latest revision, and then etcdctl defrag --cluster"
	var revision int64
	if err := l.do(ctx, func(call *remote.Call) error {
		v, _, err := l.begin(call)
		if err == nil {
			revision = v.at
		}
		return err
	}); err != nil {
		return err
	}
	if l.historyAge == 0 {
		return fmt.Errorf("%w: etcd's own history still has it, and the URL says compaction=off; %s", errors.ErrUnsupported, advice)
	}
	for _, m := range l.cluster.members {
		err := l.handle.Do(ctx, func(call *remote.Call) (err error) {
			call.Aside(func() {
				err = m.do(call, call, func(ctx context.Context, c *clientv3.Client) error { return scrub(ctx, c, revision) })
			})
			return err
		})
		if errors.Is(err, rpctypes.ErrPermissionDenied) {
			return fmt.Errorf("%w: etcd's files still have it, and only its root user may remove it; %s", errors.ErrUnsupported, advice)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func scrub(ctx context.Context, client *clientv3.Client, revision int64) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	// Each member removes the keys in its own time, and this waits for that even if another was asked first.
	if _, err := client.Compact(ctx, revision, clientv3.WithCompactPhysical()); err != nil && !errors.Is(err, rpctypes.ErrCompacted) {
		return err
	}
	_, err := client.Defragment(ctx, client.Endpoints()[0])
	return err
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
