package delegate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/keelson-io/keelson/internal/api/rest"
	"github.com/keelson-io/keelson/internal/guard/flow"
	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/storage"
)

const (
	// pollTime is the longest that "changes" waits.
	pollTime = 20 * time.Second
	// batchBytes is the size from which a batch takes no more changes of a resource.
	batchBytes = 4 << 20

	maxPlurals, maxTxns, maxKeys = 256, 512, 1000
	maxNameBytes                 = 1024
	parallelTxns                 = 64
)

// scope keeps every request within its group.
func (g *group) scope(plural string) (storage.Scope, error) {
	// With a dot it would name a resource of another group.
	if len(validation.IsDNS1035Label(plural)) > 0 {
		return storage.Scope{}, apierrors.NewBadRequest(fmt.Sprintf("%.100q is not the plural of a resource", plural))
	}
	resource := plural + "." + g.name
	if g.service.Store.For(resource) != g.service.Store {
		return storage.Scope{}, apierrors.NewBadRequest(
			resource + " have a store of their own, which a separate server cannot use; move them to the main store")
	}
	return storage.Scope{Workspace: g.workspace, Resource: resource}, nil
}

func (g *group) scopes(plurals []string) (scopes []storage.Scope, err error) {
	if len(plurals) > maxPlurals {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("a server may have at most %d resources", maxPlurals))
	}
	scopes = make([]storage.Scope, len(plurals))
	for i := 0; i < len(plurals) && err == nil; i++ {
		scopes[i], err = g.scope(plurals[i])
	}
	return scopes, err
}

func changeOf(plural string, obj *state.Object) *Change {
	if obj == nil {
		return nil
	}
	return &Change{Key: Key{plural, obj.Namespace, obj.Name, obj.Revision}, Content: new(obj.Content())}
}

func (g *group) snapshot(w io.Writer, q *Query) error {
	scopes, err := g.scopes(q.Plurals)
	if err != nil {
		return err
	}
	view, out := g.service.Store.View(), json.NewEncoder(w)
	objects, count := make([][]*state.Object, len(scopes)), 0
	for i, scope := range scopes {
		objects[i] = slices.Collect(view.Collection(scope).From("", ""))
		count += len(objects[i])
	}
	err = out.Encode(Batch{Head: view.Revision, Through: view.Revision, Count: count})
	for i, plural := range q.Plurals {
		for j := 0; j < len(objects[i]) && err == nil; j++ {
			err = out.Encode(changeOf(plural, objects[i][j]))
		}
	}
	return err
}

func (g *group) changes(ctx context.Context, q *Query) (*Batch, error) {
	store := g.service.Store
	scopes, err := g.scopes(q.Plurals)
	if err != nil {
		return nil, err
	}
	if _, err := store.Reach(ctx, q.After); errors.As(err, new(*state.FutureError)) {
		return &Batch{Head: store.View().Revision}, nil
	} else if err != nil {
		return nil, err
	}
	waiting, cancel := context.WithTimeout(ctx, pollTime)
	defer cancel()
	on := func(channel any) reflect.SelectCase {
		return reflect.SelectCase{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(channel)}
	}
	purges := store.WatchPurges(q.After)
	defer purges.Stop()
	watchers, signals := make([]*state.Watcher, len(scopes)), []reflect.SelectCase{on(waiting.Done()), on(purges.Ready())}
	for i, scope := range scopes {
		watchers[i] = store.Watch(scope, state.Interest{}, q.After)
		defer watchers[i].Stop()
		signals = append(signals, on(watchers[i].Ready()))
	}
	for {
		head := store.View().Revision
		batch, err := &Batch{Head: head, Through: head}, checkPurges(ctx, purges, scopes, head)
		for i := 0; i < len(watchers) && err == nil; i++ {
			err = batch.gather(ctx, q.Plurals[i], watchers[i])
		}
		switch {
		case errors.Is(err, storage.ErrCompacted):
			return &Batch{Head: batch.Head, Compacted: true}, nil
		case errors.Is(err, state.ErrStranded):
			return nil, state.ErrAway
		case err != nil:
			return nil, err
		case len(batch.Changes) > 0 || !q.Wait || waiting.Err() != nil:
			batch.Changes = slices.DeleteFunc(batch.Changes, func(c Change) bool { return c.Revision > batch.Through })
			slices.SortFunc(batch.Changes, func(a, b Change) int { return cmp.Compare(a.Revision, b.Revision) })
			return batch, nil
		}
		if reflect.Select(signals); ctx.Err() != nil {
			// This server is stopping, or the client has gone. Either way there is no news.
			return &Batch{Head: batch.Head, Through: batch.Through}, nil
		}
	}
}

// checkPurges has a follower load its objects anew after a purge among them, so that it forgets its recent changes.
func checkPurges(ctx context.Context, purges *state.Watcher, scopes []storage.Scope, through int64) error {
	for {
		events, reached, err := purges.Next(ctx)
		for _, e := range events {
			if key, purged := state.Purged(e); purged && slices.Contains(scopes, key.Scope) {
				return storage.ErrCompacted
			}
		}
		if err != nil || reached >= through {
			return err
		}
	}
}

// gather adds a watcher's changes up to Through and perhaps beyond, or lowers that if they are too many.
func (b *Batch) gather(ctx context.Context, plural string, w *state.Watcher) error {
	for size := 0; ; {
		events, reached, err := w.Next(ctx)
		if err != nil {
			return err
		}
		for _, e := range events {
			c := changeOf(plural, e.New)
			if c == nil {
				c = &Change{Key: Key{plural, e.Old.Namespace, e.Old.Name, e.Revision}}
			} else {
				size += len(c.Content.JSON)
			}
			if b.Changes = append(b.Changes, *c); size >= batchBytes {
				b.Through = min(b.Through, e.Revision)
				return nil
			}
		}
		if reached >= b.Through {
			return nil
		}
	}
}

// append runs the transactions side by side, so that they share flushes.
func (g *group) append(ctx context.Context, txns *[]Txn) ([]Result, error) {
	if len(*txns) > maxTxns {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("a batch may have at most %d transactions", maxTxns))
	}
	// The events are not charged: the group's server writes for all its users, and one of them would hold back the rest.
	g.ticket.Storing(bytesOf(*txns), 0, 0)
	results := make([]Result, len(*txns))
	var writes errgroup.Group
	writes.SetLimit(parallelTxns)
	for i, txn := range *txns {
		writes.Go(func() (failure error) {
			// The handler's recovery does not reach this goroutine.
			defer func() {
				if cause := recover(); cause != nil {
					failure = fmt.Errorf("a transaction panicked: %v", cause)
				}
			}()
			switch revision, err := g.appendOne(ctx, txn); {
			case errors.Is(err, storage.ErrConflict):
				results[i].Conflict = true
			case err != nil:
				results[i].Refusal = rest.StatusOf(err)
			default:
				results[i].Revision = revision
			}
			return nil
		})
	}
	return results, writes.Wait()
}

// bytesOf returns what a batch is charged for.
func bytesOf(txns []Txn) int64 {
	bytes := len(txns) * flow.AttemptBytes
	for _, txn := range txns {
		for _, c := range txn.Changes {
			if c.Content != nil {
				bytes += len(c.Content.JSON)
			}
		}
	}
	return int64(bytes)
}

func (g *group) appendOne(ctx context.Context, txn Txn) (int64, error) {
	if len(txn.Changes) == 0 || len(txn.Changes)+len(txn.Conditions) > 2*maxKeys || len(txn.User+txn.Verb+txn.Subresource) > maxNameBytes {
		return 0, apierrors.NewBadRequest(fmt.Sprintf(
			"a transaction has from 1 to %d changes, and a user and a verb of at most %d bytes", maxKeys, maxNameBytes))
	}
	var failure error
	keyOf := func(k Key) storage.Key {
		scope, err := g.scope(k.Plural)
		failure = cmp.Or(failure, err)
		return storage.Key{Scope: scope, Namespace: k.Namespace, Name: k.Name}
	}
	finished := rest.Finished{User: &user.DefaultInfo{Name: txn.User}, Verb: txn.Verb, Subresource: txn.Subresource, Valid: txn.Valid}
	for _, c := range txn.Conditions {
		finished.Conditions = append(finished.Conditions, storage.Condition{Key: keyOf(c), Revision: c.Revision})
	}
	for _, c := range txn.Changes {
		finished.Changes = append(finished.Changes, rest.FinishedChange{Key: keyOf(c.Key), Content: c.Content})
	}
	if failure != nil {
		return 0, failure
	}
	return g.service.StoreFinished(ctx, finished)
}
