package storagequota

import (
	"bytes"
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/storage"
)

// rewrite stores an object that is too large for a cramped store.
func rewrite(ctx context.Context, k *Keeper, need state.Need) error {
	_, _, err := k.store.Update(ctx, state.Author{}, func(txn *state.Txn) error {
		txn.Put(storage.Key{Scope: storage.Scope{Resource: "configmaps"}, Name: "a"}, state.Content{JSON: bytes.Repeat([]byte("1"), 2*smallBytes)})
		txn.Limit(k, need)
		return nil
	})
	return err
}

func spaceThatIs(cramped bool) (storage.Space, error) {
	if cramped {
		return storage.Space{Used: 1 << 20}, nil
	}
	return storage.Space{Used: 1 << 20, Free: 1 << 20}, nil
}

func TestAWriteIsNotRefusedForRoomThatTrimmingHasFreed(t *testing.T) {
	k := start(t, 0)
	k.options.Space = func(ctx context.Context) (storage.Space, error) {
		pasts, _ := k.store.Trimmable(ctx, storage.AllWorkspaces)
		return spaceThatIs(sum(pasts) > 0)
	}
	for i, need := range []state.Need{state.Essential, state.Essential, state.Ordinary} {
		if err := rewrite(t.Context(), k, need); err != nil {
			t.Errorf("write %d: %v", i, err)
		}
	}
}

func TestAWriteIsNotRefusedByAMeasurementThatBeganBeforeIt(t *testing.T) {
	for crampedFor, wantRefusal := range map[int64]bool{1: false, 2: true} {
		synctest.Test(t, func(t *testing.T) {
			k := start(t, 0)
			k.options.Space = func(context.Context) (storage.Space, error) {
				time.Sleep(time.Millisecond)
				return spaceThatIs(k.server.begun <= crampedFor)
			}
			if err := rewrite(t.Context(), k, state.Essential); err != nil {
				t.Fatal(err)
			}
			notify(k.server.wake)
			synctest.Wait()
			if err := rewrite(t.Context(), k, state.Ordinary); (err != nil) != wantRefusal {
				t.Errorf("cramped for %d measurements: got %v", crampedFor, err)
			}
		})
	}
}
