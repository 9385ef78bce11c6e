package state

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/memory"
)

// rereadLog counts the reads of the past of things.
type rereadLog struct {
	storage.Log
	reads atomic.Int32
}

func (l *rereadLog) Versions(ctx context.Context, q storage.Query) ([]storage.Version, error) {
	if q.Scope == things {
		l.reads.Add(1)
	}
	return l.Log.Versions(ctx, q)
}

// putOn changes an object, whatever it held.
func putOn(t *testing.T, s *Store, name, node string) int64 {
	t.Helper()
	content := Content{JSON: strconv.AppendInt(nil, s.View().Revision, 10), Fields: map[string]string{indexedField: node}}
	_, revision, err := s.Update(t.Context(), Author{}, func(txn *Txn) error {
		txn.Put(key("", name), content)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return revision
}

func TestANodesWatcherNeedsNoLogHoweverFarTheFeedHasMoved(t *testing.T) {
	log := &rereadLog{Log: memory.New()}
	s, _ := start(t, log, Options{FeedBytes: 1024})
	after := s.View().Revision
	want := []int64{putOn(t, s, "a", "n")}
	w := s.Watch(things, Interest{indexedField, "n"}, after)
	for range 5 {
		for range 20 {
			putOn(t, s, "b", "other")
		}
		want = append(want, putOn(t, s, "a", "n"))
	}
	events, err := drain(t, w)
	same := slices.EqualFunc(events, want, func(e *Event, revision int64) bool { return e.Revision == revision })
	if !same || err != nil || log.reads.Load() != 0 {
		t.Errorf("got %d events for %v, with %d reads of the log: %v", len(events), want, log.reads.Load(), err)
	}
}

func TestANodesWatcherGetsEachEventOnceAtAnyPace(t *testing.T) {
	s, _ := start(t, memory.New(), Options{FeedBytes: 8192})
	random, on := rand.New(rand.NewPCG(5, 6)), map[string]string{}
	reached := s.View().Revision
	w := s.Watch(things, Interest{indexedField, "n"}, reached)
	var got, want []int64
	read := func() {
		events, through, err := w.Next(t.Context())
		for _, e := range events {
			if nodeOf(e.Old) == "n" || nodeOf(e.New) == "n" {
				got = append(got, e.Revision)
			}
		}
		reached = through
		if due, _ := slices.BinarySearch(want, reached+1); err != nil || !slices.Equal(got, want[:due]) {
			t.Fatalf("through %d: got %v, want %v: %v", reached, got, want[:due], err)
		}
	}
	for range 60 {
		for range random.IntN(1 << random.IntN(9)) {
			name, node := strconv.Itoa(random.IntN(3)), []string{"n", "other"}[random.IntN(2)]
			if revision := putOn(t, s, name, node); node == "n" || on[name] == "n" {
				want = append(want, revision)
			}
			on[name] = node
		}
		if random.IntN(5) == 0 {
			w.Stop()
			w = s.Watch(things, Interest{indexedField, "n"}, reached)
		}
		for random.IntN(4) > 0 && len(w.Ready()) > 0 {
			<-w.Ready()
			read()
		}
	}
	for len(w.Ready()) > 0 {
		<-w.Ready()
		read()
	}
	if len(got) != len(want) {
		t.Errorf("the watcher rests after %d of %d events", len(got), len(want))
	}
}

func TestAPurgeReachesWhatANodesWatcherHasNotRead(t *testing.T) {
	s, _ := start(t, memory.New(), Options{})
	w := s.Watch(things, Interest{indexedField, "n"}, s.View().Revision)
	putOn(t, s, "a", "n")
	putOn(t, s, "a", "n")
	if err := s.Purge(t.Context(), key("", "a")); err != nil {
		t.Fatal(err)
	}
	if events, err := drain(t, w); len(events) > 0 || !errors.Is(err, storage.ErrCompacted) {
		t.Errorf("got %d events, %v", len(events), err)
	}
}
