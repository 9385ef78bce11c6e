package state

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/keelson-io/keelson/storage"
)

// Tie notes in a main store that a resource is kept in another, as a server's first start on them would. It is
// for stores that a restore has filled and that no server uses: a start without the other is then refused.
func Tie(ctx context.Context, main storage.Log, resource string, own storage.Log) error {
	id := rand.Text()
	err := editPlacements(ctx, own, func(t *Txn) (err error) {
		if marker := t.View.Get(markerKey(resource)); marker != nil {
			id, err = idIn(marker)
		} else {
			t.Put(markerKey(resource), placementOf(id))
		}
		return err
	})
	if err == nil {
		err = editPlacements(ctx, main, func(t *Txn) error {
			t.Delete(markerKey(resource))
			recorded, err := idIn(t.View.Get(recordKey(resource)))
			if recorded != id {
				t.Put(recordKey(resource), placementOf(id))
			}
			return err
		})
	}
	if err != nil {
		return fmt.Errorf("note where %s are kept: %w; the first start of a server with that store does it too", resource, err)
	}
	return nil
}

// editPlacements runs a transaction that sees only the placements of a log, whose other objects may be sealed.
func editPlacements(ctx context.Context, log storage.Log, edit func(*Txn) error) error {
	b := newBuilder()
	revision, err := log.Snapshot(ctx, func(c storage.Change) error {
		if c.Resource != placements {
			return nil
		}
		obj, err := unpack(&c)
		b.set(c.Key, obj)
		return err
	})
	if err != nil {
		return err
	}
	t := &Txn{View: b.view(revision), Now: time.Now(), author: Author{Verb: "update"}}
	if err := edit(t); err != nil || len(t.txn.Changes) == 0 {
		return err
	}
	results, err := log.Append(ctx, []storage.Txn{t.txn})
	if err != nil {
		return err
	}
	return results[0].Err
}
