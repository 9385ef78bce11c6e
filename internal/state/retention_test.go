package state

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/memory"
)

func pastBytes(t *testing.T, s *Store) map[string]int64 {
	t.Helper()
	pasts, err := s.Pasts(t.Context(), storage.AllWorkspaces)
	if err != nil {
		t.Fatal(err)
	}
	bytes := map[string]int64{}
	for _, p := range pasts {
		bytes[p.Resource+"/"+p.Namespace] += p.Bytes
	}
	return bytes
}

func TestEachResourceKeepsItsPastForItsOwnAge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := start(t, memory.New(), Options{
			Retention: Retention{Age: 2 * time.Hour}, RetentionFor: map[string]Retention{"secrets": {Age: time.Hour}, "pods": {Age: 3 * time.Hour}},
		})
		resources := []string{"events", "secrets", "things", "pods"}
		for _, resource := range slices.Repeat(append(resources, "leases.coordination.k8s.io"), 2) {
			put(t, s, storage.Key{Scope: storage.Scope{Resource: resource}, Name: "a"}, "v")
		}
		began := time.Now()
		for i, age := range []time.Duration{briefPastAge, time.Hour, 2 * time.Hour, 3 * time.Hour} {
			for _, after := range []bool{false, true} {
				if time.Sleep(time.Until(began.Add(age - time.Second))); after {
					time.Sleep(compactPeriod)
				}
				if got := pastBytes(t, s)[resources[i]+"/"]; (got == 0) != after {
					t.Errorf("%s have %d bytes of past after %v", resources[i], got, time.Since(began))
				}
			}
		}
		if got := pastBytes(t, s)["leases.coordination.k8s.io/"]; got > 0 {
			t.Errorf("leases still have %d bytes of past", got)
		}
	})
}

func TestABusyNamespaceLosesItsOwnPastAndNotAnothers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit = 20_000
		s, _ := start(t, memory.New(), Options{Retention: Retention{Bytes: limit}})
		for range 3 {
			put(t, s, key("quiet", "a"), "v")
		}
		quiet := pastBytes(t, s)["things/quiet"]
		for range 100 {
			put(t, s, key("busy", "a"), strings.Repeat("v", 1000))
		}
		time.Sleep(compactPeriod)
		if got := pastBytes(t, s); got["things/quiet"] != quiet || got["things/busy"] > limit-quiet || got["things/busy"] < limit-quiet-1100 {
			t.Errorf("got %v, want %d bytes for the quiet one, and the rest of %d for the busy one", got, quiet, limit)
		}
	})
}

// countingLog counts the rounds that look for too much past.
type countingLog struct {
	storage.Log
	rounds atomic.Int64
}

func (l *countingLog) Compact(ctx context.Context, retention map[storage.Shelf]storage.Retention) error {
	l.rounds.Add(1)
	return l.Log.Compact(ctx, retention)
}

func TestATinyLimitIsAppliedOnceASecondAndNotAfterEachWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit, writes, gap = 2000, 200, 10 * time.Millisecond
		log := &countingLog{Log: memory.New()}
		s, _ := start(t, log, Options{Retention: Retention{Bytes: limit}})
		for range writes {
			put(t, s, key("", "a"), strings.Repeat("v", 500))
			time.Sleep(gap)
		}
		time.Sleep(trimGap / 2)
		if rounds, past := log.rounds.Load(), pastBytes(t, s)["things/"]; rounds != 3 || past > limit {
			t.Errorf("after %d rounds the past has %d bytes, want 3 rounds and at most %d", rounds, past, limit)
		}
	})
}

func TestAStoreWithLittleRoomKeepsLess(t *testing.T) {
	for want, log := range map[Retention]storage.Log{
		{7 * 24 * time.Hour, 4 << 30}:  &remoteLog{Log: memory.New()},
		{7 * 24 * time.Hour, 32 << 20}: memory.New(),
		{6 * time.Hour, 32 << 20}:      sharedMemory{memory.New()},
	} {
		if p := newPolicy(log, Options{}); p.of("pods") != want {
			t.Errorf("%T: got %v, want %v", log, p.of("pods"), want)
		}
	}
}

type sharedMemory struct{ *memory.Log }

func (sharedMemory) Shared() bool { return true }

func TestAPurgeLeavesTheVersionInNoServersMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := sharedMemory{memory.New()}
		s, _ := start(t, log, Options{})
		replica, _ := start(t, log, Options{})
		before := put(t, s, key("", "other"), "1")
		put(t, s, key("", "leaked"), strings.Repeat("a secret ", 10))
		secret := weak.Make(&s.View().Get(key("", "leaked")).body[0])
		put(t, s, key("", "other"), "2")
		replaced := put(t, s, key("", "leaked"), "harmless")
		put(t, s, key("", "other"), "3")
		synctest.Wait()
		if runtime.GC(); secret.Value() == nil {
			t.Fatal("the version is gone before the purge")
		}
		purges := replica.Purges()

		if err := s.Purge(t.Context(), key("", "leaked")); err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
		if runtime.GC(); secret.Value() != nil || replica.Purges() == purges {
			t.Errorf("the version is still held, or the replica still counts %d purges", purges)
		}
		if _, err := drain(t, replica.Watch(things, Interest{}, before)); !errors.Is(err, storage.ErrCompacted) {
			t.Errorf("a watch over the purged version got %v", err)
		}
		if events, err := drain(t, replica.Watch(things, Interest{}, replaced)); err != nil || len(events) != 1 {
			t.Errorf("a watch from after it got %d events, %v", len(events), err)
		}
		if was, err := log.At(t.Context(), key("", "other"), before); err != nil || len(was) != 1 || was[0].Erased {
			t.Errorf("the past of another key is %v, %v", was, err)
		}
	})
}

// scrubbing counts its scrubs, and fails them with an error if it has one.
type scrubbing struct {
	storage.Log
	err    error
	scrubs atomic.Int32
}

func (l *scrubbing) Scrub(context.Context) error {
	l.scrubs.Add(1)
	return l.err
}

func TestAPurgeThatWasCutShortIsFinishedAfterARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := memory.New()
		s, stop := start(t, &scrubbing{Log: log, err: storage.ErrUnavailable}, Options{})
		if err := s.Purge(t.Context(), key("", "a")); !errors.Is(err, storage.ErrUnavailable) {
			t.Fatalf("got %v", err)
		}
		stop()
		next := &scrubbing{Log: log}
		s, _ = start(t, next, Options{})
		if time.Sleep(3 * compactPeriod); next.scrubs.Load() != 1 || len(s.orders()) > 0 {
			t.Errorf("got %d scrubs, and %d orders are left", next.scrubs.Load(), len(s.orders()))
		}
	})
}

func TestAPurgeSaysSoIfTheFilesCannotBeCleaned(t *testing.T) {
	s, _ := start(t, &scrubbing{Log: memory.New(), err: fmt.Errorf("%w: do it by hand", errors.ErrUnsupported)}, Options{})
	if err := s.Purge(t.Context(), key("", "a")); !errors.Is(err, errors.ErrUnsupported) || len(s.orders()) > 0 {
		t.Errorf("got %v, and %d orders are left", err, len(s.orders()))
	}
}

func TestAReplicaThatLagsALittleIsNotOvertakenByTidying(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := sharedMemory{memory.New()}
		s, _ := start(t, log, Options{Retention: Retention{Bytes: 1}})
		first := put(t, s, key("", "a"), "v")
		for range 2 * tidyChanges {
			put(t, s, key("", "a"), "v")
		}
		for _, want := range []error{nil, storage.ErrCompacted} {
			time.Sleep(replicaLag - time.Second)
			if _, err := log.Follow(t.Context(), first); !errors.Is(err, want) {
				t.Errorf("got %v, want %v", err, want)
			}
			time.Sleep(compactPeriod)
		}
	})
}
