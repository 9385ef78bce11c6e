package etcd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/internal/archive"
	"github.com/keelson-io/keelson/storage/internal/remote"
	"github.com/keelson-io/keelson/storage/internal/stamp"
)

const (
	// A commit takes transactions until the next would pass either of these. etcd's default limit is 1.5 MiB.
	commitChanges = 256
	commitBytes   = 1 << 20
	// maxChanges bounds a transaction that is a commit by itself. A change takes up to 2 of 64 × 64 operations.
	maxChanges = 1000
)

// Append implements storage.Log. A large batch becomes several commits.
func (l *Log) Append(ctx context.Context, batch []storage.Txn) ([]storage.Result, error) {
	results := make([]storage.Result, 0, len(batch))
	for most := len(batch); len(results) < len(batch); {
		rest := batch[len(results):]
		part := rest[:min(fitting(rest), most)]
		outcome, err := l.appendCommit(ctx, part)
		switch {
		case err == nil:
			results = append(results, outcome...)
		case !errors.Is(err, storage.ErrTooLarge):
			return nil, err
		case len(part) > 1:
			most = len(part) / 2
		default:
			results = append(results, storage.Result{Err: err})
		}
	}
	return results, nil
}

// fitting returns how many of the first transactions go into one commit.
func fitting(txns []storage.Txn) int {
	var changes, bytes int64
	for n, txn := range txns {
		for i := range txn.Changes {
			changes, bytes = changes+1, bytes+txn.Changes[i].Size()
		}
		if changes > commitChanges || bytes > commitBytes {
			return max(n, 1)
		}
	}
	return len(txns)
}

func (l *Log) appendCommit(ctx context.Context, txns []storage.Txn) ([]storage.Result, error) {
	if n := len(txns[0].Changes); n > maxChanges {
		return nil, fmt.Errorf("%w: it changes %d keys, and on etcd the limit is %d", storage.ErrTooLarge, n, maxChanges)
	}
	d := newDraft(l.keys, txns)
	token := l.handle.NewToken()
	var tooLarge bool
	err := l.do(ctx, func(call *remote.Call) error {
		err := l.transact(call, d.spans, func(v *view, got []found) ([]clientv3.Op, error) { return d.plan(v, got, token) })
		tooLarge = isTooLarge(err)
		return err
	})
	if err != nil {
		d.changes = nil
	}
	if l.handle.Appended(d.changes, token); tooLarge {
		return nil, fmt.Errorf("%w: it is beyond etcd's --max-request-bytes, by default 1.5 MiB; send a smaller object, or raise that",
			storage.ErrTooLarge)
	}
	return d.results, err
}

// isTooLarge reports whether a request was beyond the limit that only the server knows. Far beyond it, its gRPC layer
// refuses the request first.
func isTooLarge(err error) bool {
	return err != nil && (errors.Is(err, rpctypes.ErrRequestTooLarge) || strings.Contains(err.Error(), "message larger than max"))
}

// draft works out one commit, afresh for each attempt.
type draft struct {
	txns  []storage.Txn
	spans []span
	// Where among the spans each key's pointer is.
	pointerAt map[storage.Key]int

	results []storage.Result
	changes []storage.Change
}

func newDraft(keys keys, txns []storage.Txn) *draft {
	d := &draft{txns: txns, pointerAt: map[storage.Key]int{}}
	for _, txn := range txns {
		for _, c := range txn.Conditions {
			if _, ok := d.pointerAt[c.Key]; !ok {
				d.pointerAt[c.Key], d.spans = len(d.spans), append(d.spans, span{from: keys.live(c.Key)})
			}
		}
	}
	return d
}

func (d *draft) plan(v *view, got []found, token int64) ([]clientv3.Op, error) {
	pointers := make([]pointer, len(got))
	for _, i := range d.pointerAt {
		if err := decode(got[i], &pointers[i]); err != nil {
			return nil, err
		}
	}
	rows := d.decide(v.head, pointers)
	if len(d.changes) == 0 {
		return nil, nil
	}

	var ops []clientv3.Op
	entry := commit{parent: v.head.Position}
	for i := range rows {
		c := &rows[i].Change
		entry.bytes += c.Size()
		ops = append(ops, clientv3.OpPut(v.keys.at(changes, c.Revision), encodeRow(&rows[i])))
		// etcd lets a transaction write a key once, so only a key's last change sets its pointer.
		if at := d.pointerAt[c.Key]; pointers[at].Revision == c.Revision {
			ops = append(ops, clientv3.OpPut(d.spans[at].from, encode(&pointers[at])))
		} else if pointers[at].Revision == 0 && c.Deleted {
			ops = append(ops, clientv3.OpDelete(d.spans[at].from))
		}
	}
	if entry.bytes > 8*editOverhead {
		// A version that etcd only just takes must still fit when the archive files it, with that edit's other keys.
		ops = append(ops, clientv3.OpGet(v.keys.in(pairs, strings.Repeat(" ", editOverhead+2*len(rows[0].Name)))))
	}
	last := d.changes[len(d.changes)-1]
	v.head.Position = remote.Position{Revision: last.Revision, Token: token}
	v.head.recorded, v.head.bytes = last.Recorded.UnixMicro(), v.head.bytes+entry.bytes
	return append(ops, clientv3.OpPut(v.keys.at(commits, last.Revision), entry.encode())), nil
}

// decide runs the transactions against the pointers, and returns the rows of their changes.
func (d *draft) decide(h head, pointers []pointer) (rows []archive.Row) {
	next := stamp.Head{Revision: h.Revision, Recorded: stamp.Time(h.recorded)}
	d.results, d.changes = make([]storage.Result, len(d.txns)), nil
	violated := func(c storage.Condition) bool { return pointers[d.pointerAt[c.Key]].Revision != c.Revision }
	for i, txn := range d.txns {
		if slices.ContainsFunc(txn.Conditions, violated) {
			d.results[i].Err = storage.ErrConflict
			continue
		}
		for _, c := range txn.Changes {
			c = next.Next(c)
			p := &pointers[d.pointerAt[c.Key]]
			r := archive.Row{Change: c, Previous: archive.Pointer(*p)}
			d.changes, rows, *p = append(d.changes, c), append(rows, r), pointer(r.Pointer())
			d.results[i].Revisions = append(d.results[i].Revisions, c.Revision)
		}
	}
	return rows
}

// Rebase implements storage.Log.
func (l *Log) Rebase(ctx context.Context, revision int64) error {
	mark, err := archive.Empty(ctx, l.history)
	if err != nil {
		return err
	}
	return l.do(ctx, func(call *remote.Call) error {
		anyChange, filed, all := l.keys.all(changes), l.keys.filed(), l.keys.all(pairs)
		anyChange.limit = 1
		return l.transact(call, []span{anyChange, {from: filed}}, func(v *view, got []found) ([]clientv3.Op, error) {
			if len(got[0]) > 0 || valueOf(got[1]) != mark {
				return nil, storage.ErrConflict
			}
			v.head.recorded = newHead().recorded
			return append(v.raiseBase(max(revision, v.head.Revision)),
				clientv3.OpDelete(filed), clientv3.OpDelete(all.from, clientv3.WithRange(all.to))), nil
		})
	})
}
