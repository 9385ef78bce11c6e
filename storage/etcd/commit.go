package etcd

import (
	"errors"
	"slices"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/keelson-io/keelson/storage/internal/remote"
)

const (
	// A handle gives way for turnPatience to one that keeps losing, in case that one has died.
	turnPatience = 100 * time.Millisecond
	turnPoll     = 2 * time.Millisecond
)

// transact has plan work out a commit from the spans, until one is written. The plan changes the view's head,
// and returns the other operations. If it changes nothing, nothing is written.
//
// Left to race, a handle that is further from etcd than a busy one would never win. So its second loss claims
// the next turn. That is only courtesy: the condition on the head keeps the log right.
func (l *Log) transact(call *remote.Call, spans []span, plan func(*view, []found) ([]clientv3.Op, error)) error {
	select {
	case l.writing <- struct{}{}:
		defer func() { <-l.writing }()
	case <-call.Done():
		return call.Err()
	}
	turn := l.keys.turn()
	var claim []clientv3.Op
	for start := time.Now(); ; {
		v, got, err := l.begin(call, append([]span{{from: turn}}, spans...)...)
		if err != nil {
			return err
		}
		var claimant int64
		claimed := len(got[0]) > 0
		if claimed && decodeInts(got[0][0].Value, &claimant) && !l.handle.Owns(claimant) && time.Since(start) < turnPatience {
			time.Sleep(turnPoll)
			continue
		}
		before := v.head
		ops, err := plan(v, got[1:])
		if err != nil || v.head == before && len(ops) == 0 {
			return err
		}
		if claimed {
			ops = append(ops, clientv3.OpDelete(turn))
		}
		if written, err := v.commit(ops, claim); written || err != nil {
			return err
		}
		claim = []clientv3.Op{clientv3.OpTxn([]clientv3.Cmp{clientv3.Compare(clientv3.CreateRevision(turn), "=", 0)},
			[]clientv3.Op{clientv3.OpPut(turn, encodeInts(l.handle.NewToken()))}, nil)}
		start = time.Now()
	}
}

// commit writes the view's head and the operations if the stored head is unchanged, and runs otherwise if not.
func (v *view) commit(ops, otherwise []clientv3.Op) (written bool, _ error) {
	ops = append(ops, clientv3.OpPut(v.keys.head(), v.head.encode()))
	// The limit is on the sum of the lengths along a path of nested transactions, so halves of it give the most.
	if len(ops) > maxOps/2 {
		var groups []clientv3.Op
		for group := range slices.Chunk(ops, maxOps/2) {
			groups = append(groups, clientv3.OpTxn(nil, group, nil))
		}
		ops = groups
	}
	response, err := v.cluster.write(v.call, clientv3.Compare(clientv3.ModRevision(v.keys.head()), "=", v.modified), ops, otherwise...)
	if err != nil || !response.Succeeded {
		return false, err
	}
	v.handle.Observe(v.head.Position, v.head.horizon)
	return true, nil
}

// raiseHorizon returns the operations that drop the commits which no follower may read any more.
func (v *view) raiseHorizon(horizon int64) []clientv3.Op {
	if horizon <= v.head.horizon {
		return nil
	}
	passed := v.keys.between(commits, v.head.horizon, horizon, 0)
	v.head.horizon = horizon
	return []clientv3.Op{clientv3.OpDelete(passed.from, clientv3.WithRange(passed.to))}
}

func (v *view) raiseBase(base int64) []clientv3.Op {
	v.head.Revision, v.head.base = base, base
	return v.raiseHorizon(base)
}

func (l *Log) skip(call *remote.Call, base int64) error {
	for {
		v, _, err := l.begin(call)
		if !errors.Is(err, remote.ErrRolledBack) {
			return err
		}
		if written, err := v.commit(v.raiseBase(max(base, v.head.Revision+1)), nil); written || err != nil {
			return err
		}
	}
}
