package etcd

import (
	"context"
	"fmt"
	"math"
	"net/url"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/internal/archive"
	"github.com/keelson-io/keelson/storage/internal/remote"
)

// An edit of the archive is one transaction: of at most 64 × 64 operations and, by default, 1.5 MiB.
const (
	editChanges = 400
	editBytes   = 384 << 10
	// editOverhead is more than the edit for one change takes besides the version that it files.
	editOverhead = 4 << 10
)

// store is the Log as an archive.Store.
type store struct{ *Log }

// past is a view as an archive.View.
type past struct {
	*view
	mark string
}

func valueOf(kvs found) string {
	if len(kvs) == 0 {
		return ""
	}
	return string(kvs[0].Value)
}

func (s store) Read(ctx context.Context, work func(archive.View) error) error {
	return s.do(ctx, func(call *remote.Call) error {
		v, got, err := s.begin(call, span{from: s.keys.filed()})
		if err != nil {
			return err
		}
		return work(past{view: v, mark: valueOf(got[0])})
	})
}

func (s store) Write(ctx context.Context, edit *archive.Edit) (written bool, err error) {
	err = s.do(ctx, func(call *remote.Call) error {
		return s.transact(call, []span{{from: s.keys.filed()}}, func(v *view, got []found) ([]clientv3.Op, error) {
			if written = valueOf(got[0]) == edit.Before; !written {
				return nil, nil
			}
			ops := append(v.raiseHorizon(edit.Horizon), clientv3.OpPut(s.keys.filed(), edit.After))
			for _, doomed := range edit.Deletes {
				ops = append(ops, clientv3.OpDelete(s.keys.in(pairs, doomed.From), clientv3.WithRange(s.keys.in(pairs, doomed.To))))
			}
			for _, pair := range edit.Puts {
				ops = append(ops, clientv3.OpPut(s.keys.in(pairs, pair.Key), string(pair.Value)))
			}
			for _, revision := range edit.Shed {
				ops = append(ops, clientv3.OpDelete(s.keys.at(changes, revision)))
			}
			return ops, nil
		})
	})
	if isTooLarge(err) {
		err = fmt.Errorf("%w: %w", storage.ErrTooLarge, err)
	}
	return written && err == nil, err
}

func (p past) State() archive.State {
	return archive.State{Base: p.head.base, Head: p.head.Revision, Horizon: p.head.horizon, Mark: p.mark}
}

func (p past) Get(wanted []archive.Span) ([][]archive.Pair, error) {
	defer p.call.Progress()
	spans := make([]span, len(wanted))
	for i, s := range wanted {
		spans[i] = span{from: p.keys.in(pairs, s.From), to: p.keys.in(pairs, s.To), limit: int64(s.Limit)}
	}
	got, err := p.get(spans)
	all, folder := make([][]archive.Pair, len(got)), p.keys.in(pairs, "")
	for i, kvs := range got {
		for _, kv := range kvs {
			all[i] = append(all[i], archive.Pair{Key: strings.TrimPrefix(string(kv.Key), folder), Value: kv.Value})
		}
	}
	return all, err
}

func (p past) Rows(revisions []int64) ([]archive.Row, error) {
	defer p.call.Progress()
	return p.fetch(revisions[:min(len(revisions), readRows)])
}

func (p past) RowsAfter(revision int64, limit int) ([]archive.Row, error) {
	defer p.call.Progress()
	got, err := p.get([]span{p.keys.between(changes, revision, math.MaxInt64, int64(min(limit, readRows)))})
	if err != nil {
		return nil, err
	}
	return decodeRows(got[0])
}

func (p past) Live(keys []storage.Key) ([]int64, error) {
	spans := make([]span, len(keys))
	for i, key := range keys {
		spans[i].from = p.keys.live(key)
	}
	got, err := p.get(spans)
	revisions := make([]int64, len(got))
	for i := 0; err == nil && i < len(got); i++ {
		var at pointer
		err = decode(got[i], &at)
		revisions[i] = at.Revision
	}
	return revisions, err
}

func (p past) LiveIn(shelf storage.Shelf, bornBy int64) (revisions []int64, err error) {
	within := scopeName(shelf.Scope) + "/"
	if shelf.Namespace != "" {
		within += url.PathEscape(shelf.Namespace) + "/"
	}
	err = p.pointers(p.keys.all(live+within), func(at pointer) error {
		if at.Born <= bornBy {
			revisions = append(revisions, at.Revision)
		}
		return nil
	})
	return revisions, err
}
