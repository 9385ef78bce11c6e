package state

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/memory"
	"github.com/keelson-io/keelson/storage/sqlite"
)

var things = storage.Scope{Resource: "things"}

func key(namespace, name string) storage.Key {
	return storage.Key{Scope: things, Namespace: namespace, Name: name}
}

// start runs a store until the test ends, or stop is called.
func start(t *testing.T, log storage.Log, options Options) (s *Store, stop func()) {
	t.Helper()
	s, err := Open(t.Context(), log, slog.New(slog.NewTextHandler(t.Output(), nil)), options)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- s.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(stop)
	return s, stop
}

func put(t *testing.T, s *Store, k storage.Key, value string) int64 {
	t.Helper()
	_, revision, err := s.Update(t.Context(), Author{}, func(txn *Txn) error {
		txn.Put(k, Content{JSON: []byte(value)})
		return nil
	})
	if err != nil {
		t.Error(err)
	}
	return revision
}

func describe(obj *Object) string {
	if obj == nil {
		return ""
	}
	return fmt.Sprintf("%s/%s=%s@%d", obj.Namespace, obj.Name, obj.JSON(), obj.Revision)
}

// drain returns every event that a watcher has ready.
func drain(t *testing.T, w *Watcher) (all []*Event, err error) {
	for {
		select {
		case <-w.Ready():
		default:
			return all, nil
		}
		events, _, err := w.Next(t.Context())
		if err != nil {
			return all, err
		}
		all = append(all, events...)
	}
}

// The feed is so small that the past comes from the ring and from the log by turns.
func TestRandomOperationsMatchAModel(t *testing.T) {
	drivers := map[string]func(t *testing.T) storage.Log{
		"memory": func(*testing.T) storage.Log { return memory.New() },
		"sqlite": func(t *testing.T) storage.Log {
			log, err := sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "db"))
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { log.Close() })
			return log
		},
	}
	for name, open := range drivers {
		for seed := range uint64(3) {
			t.Run(fmt.Sprint(name, seed), func(t *testing.T) { runModel(t, open(t), rand.New(rand.NewPCG(seed, 1))) })
		}
	}
}

func runModel(t *testing.T, log storage.Log, random *rand.Rand) {
	type step struct {
		revision int64
		change   string
		state    map[string]string // "namespace/name" to its description
	}
	options := Options{FeedBytes: 4096}
	s, stop := start(t, log, options)
	history := []step{{revision: s.View().Revision, state: map[string]string{}}}
	namespaces := []string{"a", "a-b", "a0", "-"}
	for i := range 400 {
		k := key(namespaces[random.IntN(4)], strconv.Itoa(random.IntN(4)))
		id, now, past := k.Namespace+"/"+k.Name, history[len(history)-1], random.IntN(len(history))
		switch choice := random.IntN(20); {
		case choice < 12:
			remove := choice < 4 && now.state[id] != ""
			obj, revision, err := s.Update(t.Context(), Author{}, func(txn *Txn) error {
				if txn.Put(k, Content{JSON: []byte(strconv.Itoa(i))}); remove {
					txn.Delete(k)
				}
				return nil
			})
			if err != nil || revision <= now.revision || remove != (obj == nil) {
				t.Fatalf("step %d: revision %d after %d, object %q, error %v", i, revision, now.revision, describe(obj), err)
			}
			next := step{revision, now.state[id] + ">" + describe(obj), maps.Clone(now.state)}
			if next.state[id] = describe(obj); remove {
				delete(next.state, id)
			}
			history = append(history, next)
		case choice < 16:
			c, err := s.At(t.Context(), things, history[past].revision)
			var got, want []string
			for obj := range c.From(k.Namespace, k.Name) {
				got = append(got, describe(obj))
			}
			for _, other := range slices.Sorted(maps.Keys(history[past].state)) {
				if other >= id {
					want = append(want, history[past].state[other])
				}
			}
			if err != nil || !slices.Equal(got, want) || len(slices.Collect(c.From("", ""))) != len(history[past].state) {
				t.Fatalf("step %d: from %s at %d: got %v, %v; want %v", i, id, history[past].revision, got, err, want)
			}
		case choice < 19:
			w := s.Watch(things, Interest{}, history[past].revision)
			events, err := drain(t, w)
			w.Stop()
			if err != nil || !slices.EqualFunc(events, history[past+1:], func(e *Event, s step) bool {
				return e.Revision == s.revision && describe(e.Old)+">"+describe(e.New) == s.change
			}) {
				t.Fatalf("step %d: %d events after %d, %v; want %d", i, len(events), history[past].revision, err, len(history)-past-1)
			}
		default:
			stop()
			s, stop = start(t, log, options)
		}
	}
}

func TestNoIncrementIsLostBetweenWritersAndReplicas(t *testing.T) {
	log := memory.New()
	a, _ := start(t, log, Options{})
	b, _ := start(t, log, Options{})
	var writers sync.WaitGroup
	var last atomic.Int64
	for i := range 16 {
		writers.Go(func() {
			for range 25 {
				obj, _, err := []*Store{a, b}[i%2].Update(t.Context(), Author{}, func(txn *Txn) error {
					n := 0
					if live := txn.View.Get(key("", "counter")); live != nil {
						n, _ = strconv.Atoi(string(live.JSON()))
					}
					txn.Put(key("", "counter"), Content{JSON: []byte(strconv.Itoa(n + 1))})
					return nil
				})
				if err != nil {
					t.Error(err)
				} else if string(obj.JSON()) == "400" {
					last.Add(1)
				}
			}
		})
	}
	writers.Wait()
	if last.Load() != 1 || len(a.locks.held)+len(b.locks.held) != 0 {
		t.Errorf("the counter reached 400 %d times, and %d locks are left", last.Load(), len(a.locks.held)+len(b.locks.held))
	}
}

func TestAWriteStartsAgainWhenAKeyThatItReadHasChanged(t *testing.T) {
	s, _ := start(t, memory.New(), Options{})
	var seen []string
	_, _, err := s.Update(t.Context(), Author{}, func(txn *Txn) error {
		seen = append(seen, describe(txn.View.Get(key("", "parent"))))
		txn.Require(key("", "parent"))
		txn.Put(key("", "child"), Content{})
		if len(seen) == 1 {
			put(t, s, key("", "parent"), "new")
		}
		return nil
	})
	if err != nil || len(seen) != 2 || !strings.Contains(seen[1], "new") {
		t.Errorf("the attempts saw %q, error %v", seen, err)
	}
}

// gatedLog holds each Append until it is let through.
type gatedLog struct {
	storage.Log
	gate    chan error
	batches []int
}

func (l *gatedLog) Append(ctx context.Context, batch []storage.Txn) ([]storage.Result, error) {
	l.batches = append(l.batches, len(batch))
	if err := <-l.gate; err != nil {
		return nil, err
	}
	return l.Log.Append(ctx, batch)
}

func TestWritesThatQueueDuringAFlushShareTheNextAndShowOnlyAfterIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := &gatedLog{Log: memory.New(), gate: make(chan error)}
		s, _ := start(t, log, Options{})
		for i := range 10 {
			go put(t, s, key("", strconv.Itoa(i)), "v")
			synctest.Wait()
		}
		for _, want := range []int{0, 1, 10} {
			if got := len(slices.Collect(s.View().Collection(things).From("", ""))); got != want {
				t.Errorf("%d objects are visible, want %d", got, want)
			}
			if want < 10 {
				log.gate <- nil
				synctest.Wait()
			}
		}
		if !slices.Equal(log.batches, []int{1, 9}) {
			t.Errorf("the batches were %v", log.batches)
		}
	})
}

func TestAFailedFlushReachesItsWritersAndTheNextOneWorks(t *testing.T) {
	log := &gatedLog{Log: memory.New(), gate: make(chan error, 2)}
	s, _ := start(t, log, Options{})
	log.gate <- storage.ErrUnavailable
	log.gate <- nil
	_, _, err := s.Update(t.Context(), Author{}, func(txn *Txn) error {
		txn.Put(key("", "a"), Content{})
		return nil
	})
	if !errors.Is(err, storage.ErrUnavailable) || s.View().Get(key("", "a")) != nil {
		t.Errorf("got %v, and the object is %q", err, describe(s.View().Get(key("", "a"))))
	}
	if put(t, s, key("", "a"), "v") == 0 {
		t.Error("the next write failed")
	}
}

func TestASlowWatcherIsToldOfCompactionAndAnIdleOneOutlivesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := start(t, memory.New(), Options{FeedBytes: 1024, Retention: Retention{Bytes: 1024}})
		slow := s.Watch(things, Interest{}, s.View().Revision)
		idle := s.Watch(things, Interest{Field: "metadata.namespace", Value: "quiet"}, s.View().Revision)
		first := put(t, s, key("busy", "a"), "v")
		if _, err := drain(t, idle); err != nil {
			t.Fatal(err)
		}
		for range 100 {
			put(t, s, key("busy", "a"), strings.Repeat("v", 100))
		}
		time.Sleep(trimGap)
		synctest.Wait()

		if _, err := drain(t, slow); !errors.Is(err, storage.ErrCompacted) {
			t.Errorf("the slow watcher got %v", err)
		}
		if _, err := s.At(t.Context(), things, first); !errors.Is(err, storage.ErrCompacted) {
			t.Errorf("a look into the compacted past got %v", err)
		}
		if len(idle.Ready()) != 0 {
			t.Error("changes in another namespace woke the idle watcher")
		}
		revision := put(t, s, key("quiet", "b"), "v")
		if events, err := drain(t, idle); err != nil || len(events) != 1 || events[0].Revision != revision {
			t.Errorf("the idle watcher got %d events, %v", len(events), err)
		}
	})
}

func TestThePastIsCompactedByAge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := start(t, memory.New(), Options{FeedBytes: 1})
		first := put(t, s, key("", "a"), "1")
		put(t, s, key("", "a"), "2")
		for _, want := range []error{nil, storage.ErrCompacted} {
			time.Sleep(defaultPastAge - 2*compactPeriod)
			if _, err := s.At(t.Context(), things, first); !errors.Is(err, want) {
				t.Errorf("got %v, want %v", err, want)
			}
		}
	})
}

func TestARevisionBeyondTheLogIsRefusedAtOnce(t *testing.T) {
	s, _ := start(t, memory.New(), Options{})
	head := put(t, s, key("", "a"), "v")
	var future *FutureError
	if _, err := s.Reach(t.Context(), head+1); !errors.As(err, &future) || future.Head != head {
		t.Errorf("got %v", err)
	}
}

func TestANewerObjectFormatIsRefusedByName(t *testing.T) {
	log := memory.New()
	txn := storage.Txn{
		Conditions: []storage.Condition{{Key: key("", "a")}},
		Changes:    []storage.Change{{Key: key("", "a"), Body: []byte{deflatedJSON + 1, 0}, Index: []byte{0}}},
	}
	if _, err := log.Append(t.Context(), []storage.Txn{txn}); err != nil {
		t.Fatal(err)
	}
	if _, err := Open(t.Context(), log, slog.Default(), Options{}); err == nil || !strings.Contains(err.Error(), "object format 4") {
		t.Errorf("got %v", err)
	}
}
