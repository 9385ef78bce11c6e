package memory_test

import (
	"slices"
	"testing"
	"time"

	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/memory"
)

func TestTimesStayWithinASecondHoweverOftenTheyAreThinned(t *testing.T) {
	log, now := memory.New(), time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	defer log.Close()
	recorded := map[int64]time.Time{}
	var keys []storage.Key
	for _, namespace := range []string{"a", "b", "c", "d", "e"} {
		keys = append(keys, storage.Key{Scope: storage.Scope{Resource: "things"}, Namespace: namespace, Name: "one"})
	}
	for _, gaps := range [][]time.Duration{{0}, {800 * time.Millisecond, 50 * time.Millisecond}, {time.Minute}} {
		for _, key := range keys {
			for _, gap := range gaps {
				now = now.Add(gap)
				results, err := log.Append(t.Context(), []storage.Txn{{Changes: []storage.Change{{Key: key, Body: []byte("x"), Recorded: now}}}})
				if err != nil {
					t.Fatal(err)
				}
				recorded[results[0].Revisions[0]] = now
			}
		}
	}
	for _, key := range slices.Backward(keys) {
		if err := log.Compact(t.Context(), map[storage.Shelf]storage.Retention{key.Shelf(): {}}); err != nil {
			t.Fatal(err)
		}
	}
	thinned := 0
	for revision, exact := range recorded {
		moment, err := log.When(t.Context(), storage.Moment{Revision: revision})
		if early := exact.Sub(moment.Recorded); err != nil || early >= time.Second {
			t.Errorf("the time of %d is %s early: %v", revision, early, err)
		} else if early > 0 {
			thinned++
		}
	}
	if thinned == 0 {
		t.Error("no time was thinned out")
	}
}
