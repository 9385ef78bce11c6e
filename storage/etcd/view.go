package etcd

import (
	"context"
	"errors"
	"slices"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/keelson-io/keelson/storage/internal/remote"
)

// maxOps is etcd's default limit on the operations of a transaction.
const maxOps = 128

// found is the keys of one span.
type found = []*mvccpb.KeyValue

// view is the store at one of etcd's revisions.
type view struct {
	*Log
	call     *remote.Call
	head     head
	modified int64 // the etcd revision of the head
	at       int64
}

// do runs work on the store, again if etcd's history was compacted past its view.
func (l *Log) do(ctx context.Context, work func(*remote.Call) error) error {
	return l.handle.Do(ctx, func(call *remote.Call) error { return afresh(func() error { return work(call) }) })
}

func afresh(work func() error) (err error) {
	for range 10 {
		if err = work(); !errors.Is(err, rpctypes.ErrCompacted) {
			break
		}
	}
	return err
}

// begin reads the head and the spans at the latest revision. With ErrRolledBack it returns the view too.
func (l *Log) begin(call *remote.Call, spans ...span) (*view, []found, error) {
	v, seen := &view{Log: l, call: call}, call.Seen
	nextCommit := l.keys.between(commits, seen.Revision, seen.Revision+maxChanges, 1)
	got, err := v.get(append([]span{{from: l.keys.head()}, nextCommit}, spans...))
	if err != nil {
		return nil, nil, err
	}
	var ok bool
	if len(got[0]) > 0 {
		v.modified = got[0][0].ModRevision
		v.head, ok = decodeHead(got[0][0].Value)
	}
	if !ok {
		return nil, nil, damaged(l.keys.head())
	}
	continues := seen == v.head.Position || seen.Revision < v.head.horizon
	for _, next := range got[1] {
		c, _ := decodeCommit(next.Value)
		continues = continues || c.parent == seen
	}
	if !continues {
		return v, nil, remote.ErrRolledBack
	}
	l.handle.Observe(v.head.Position, v.head.horizon)
	return v, got[2:], nil
}

// get reads any number of spans. The first read of a view fixes its revision.
func (v *view) get(spans []span) ([]found, error) {
	got := make([]found, 0, len(spans))
	for part := range slices.Chunk(spans, maxOps) {
		gets := make([]clientv3.Op, len(part))
		for i, s := range part {
			gets[i] = clientv3.OpGet(s.from, clientv3.WithRange(s.to), clientv3.WithLimit(s.limit), clientv3.WithRev(v.at))
		}
		response, err := v.cluster.read(v.call, gets...)
		if err != nil {
			return nil, err
		}
		if v.at == 0 {
			v.at = response.Header.Revision
		}
		for i := range part {
			got = append(got, rangeOf(response, i))
		}
	}
	return got, nil
}
