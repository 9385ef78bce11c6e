package storagetest

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/keelson-io/keelson/storage"
)

func emptyLog(s *subject) {
	s.append()
	s.compact(s.everywhere(storage.Retention{}))
	s.checkAll()
	s.restart()
	s.checkAll()
}

func (s *subject) wantWritten(got []bool, want ...bool) {
	s.Helper()
	if !slices.Equal(got, want) {
		s.Fatalf("written: got %v, want %v", got, want)
	}
}

func conditions(s *subject) {
	a, b, namespace := key("pods", "a"), key("pods", "b"), key("namespaces", "default")
	s.append(s.put(a, "first"), s.put(namespace, "active"))
	stale := s.put(a, "stale")
	inNamespace := join(s.put(b, "late"), storage.Txn{Conditions: s.put(namespace, "").Conditions})
	s.append(s.put(a, "second"), s.remove(namespace))
	s.restart()

	s.wantWritten(s.append(
		write(a, 0, "exists already"),
		stale,
		write(b, s.model.live[a].Revision, "the revision of another key"),
		inNamespace,
		join(s.put(b, "half of a transaction"), stale),
		join(s.put(namespace, "made again"), s.remove(a)),
	), false, false, false, false, false, true)
	s.checkAll()
}

func batchOrder(s *subject) {
	a := key("pods", "a")
	s.wantWritten(s.append(write(a, 0, "first"), write(a, 0, "second")), true, false)
	s.wantWritten(s.append(s.remove(a), s.put(a, "too late"), write(a, 0, "made again")), true, false, true)
	s.checkAll()
}

func plainBytes(s *subject) {
	texts := []string{"", "a", "A", "a ", "a\x00", "a\x00b", "\xff\xfe", "a/b", "/", "%", "_", `'";\`}
	var batch []storage.Txn
	for _, text := range append(texts, "é", "e\u0301", "1", "1.0", strings.Repeat("n", 253)) {
		for _, k := range []storage.Key{
			{Scope: storage.Scope{Workspace: 1, Resource: text}},
			{Scope: storage.Scope{Workspace: math.MaxInt64}, Namespace: text, Name: "b"},
			{Namespace: "a", Name: text},
		} {
			txn := write(k, 0, text)
			txn.Changes[0].Index, txn.Changes[0].User, txn.Changes[0].Subresource = []byte(text), text, text
			batch = append(batch, txn)
		}
	}
	s.append(batch...)
	// Some kinds put no limit on the length of a name. This one does not compress.
	s.append(write(key("roles", fmt.Sprint(rand.New(rand.NewPCG(1, 1)).Perm(2000))), 0, "body"))
	s.append(write(key("secrets", "large"), 0, strings.Repeat("\x00\xff23456", 150_000)))
	s.checkFiled()
	for k := range s.model.live {
		if len(s.model.live) > 40 || len(k.Name) > 100 || k.Resource == "secrets" {
			s.append(s.remove(k))
		}
	}
	s.checkFiled()
}

func times(s *subject) {
	a := key("pods", "a")
	late := epoch().Add(time.Hour + 1234567*time.Nanosecond).In(time.FixedZone("east", 3600))
	backdated := at(late, s.put(a, "backdated"))
	backdated.Changes[0].Valid = time.Date(1969, 7, 20, 20, 17, 40, 999, time.UTC)
	s.append(backdated)
	s.restart()
	s.append(at(epoch(), s.put(a, "from a slow clock")))
	s.checkAll()

	changes, err := s.log.Follow(s.Context(), s.model.log[0].Revision)
	s.must(err)
	want := epoch().Add(time.Hour + 1234*time.Microsecond)
	if !changes[0].Recorded.Equal(want) || !changes[0].Valid.Equal(want) {
		s.Fatalf("got %s, want both times to be %v", describe(changes[0]), want)
	}
}

// churn writes each of many keys once, in transactions of seven.
func (s *subject) churn(resource string, keys int, body string) {
	var batch []storage.Txn
	for i := range keys {
		batch = append(batch, s.put(key(resource, fmt.Sprint(i)), body))
	}
	var joined []storage.Txn
	for txns := range slices.Chunk(batch, 7) {
		joined = append(joined, join(txns...))
	}
	for part := range slices.Chunk(joined, 9) {
		s.append(part...)
	}
}

func farBehind(s *subject) {
	s.churn("small", 1500, "body")
	s.churn("large", 100, strings.Repeat("x", 50_000))
	s.checkAll()
	s.restart()
	s.checkFiled()
}

// wideTransaction is as a Service with hundreds of node ports, each of which it claims by a key.
func wideTransaction(s *subject) {
	for _, change := range []func(storage.Key) storage.Txn{func(k storage.Key) storage.Txn { return s.put(k, "body") }, s.remove} {
		var wide storage.Txn
		for i := range 500 {
			wide = join(wide, change(key("ports", fmt.Sprint(i))))
		}
		s.wantWritten(s.append(s.put(key("pods", "a"), "before"), wide, wide, s.put(key("pods", "b"), "after")), true, true, false, true)
	}
	s.restart()
	s.checkFiled()
}

func versions(s *subject) {
	a, elsewhere := key("pods", "a"), key("pods", "a")
	elsewhere.Workspace = 7
	s.append(s.put(a, "first"), s.put(elsewhere, "other workspace"), s.put(key("services", "a"), "other resource"))
	s.append(s.put(a, "second"))
	s.restart()
	s.append(s.remove(a))
	s.append(s.put(a, "made again"))
	for _, after := range s.model.log {
		for _, through := range s.model.log {
			s.checkVersions(storage.Query{Scope: a.Scope, After: after.Revision, Through: through.Revision, Limit: 2})
		}
	}
	s.checkAll()
}

func retentionLimits(s *subject) {
	a, other := key("pods", "a"), key("services", "a")
	var revisions []int64
	for minute := range time.Duration(6) {
		s.append(at(epoch().Add(minute*time.Minute), s.put(a, "body")), s.put(other, "body"))
		revisions = append(revisions, s.model.live[a].Revision)
	}
	size := s.model.log[0].Size()
	for _, step := range []struct {
		keep    storage.Retention
		horizon int64
	}{
		{storage.Retention{Since: epoch().Add(time.Minute), Bytes: 5 * size}, s.model.base},
		{storage.Retention{Since: epoch().Add(time.Minute + time.Nanosecond), Bytes: 5 * size}, revisions[1]},
		{storage.Retention{Bytes: 3 * size}, revisions[2]},
		{storage.Retention{Bytes: 3*size - 1}, revisions[3]},
		{storage.Retention{Bytes: math.MaxInt64}, revisions[3]},
		{storage.Retention{}, revisions[5]},
	} {
		s.compact(map[storage.Shelf]storage.Retention{a.Shelf(): step.keep})
		if got := s.model.horizon(a).Revision; got != step.horizon {
			s.Fatalf("keeping %+v: got horizon %d, want %d", step.keep, got, step.horizon)
		}
		s.checkAll()
		s.restart()
	}
}

func compactedHead(s *subject) {
	a := key("pods", "a")
	s.append(s.put(a, "body"))
	s.append(at(epoch().Add(time.Hour), s.remove(a)))
	s.compact(s.everywhere(storage.Retention{}))
	s.checkFiled()
	s.append(s.put(a, "has a new revision, and is recorded no earlier"))
	s.checkAll()
}

func longCompaction(s *subject) {
	for range 3 {
		s.churn("pods", 600, "body")
		s.churn("services", 100, "body")
	}
	s.compact(s.everywhere(storage.Retention{Bytes: 1000}))
	s.checkAll()
}

func snapshotError(s *subject) {
	s.churn("pods", 3, "body")
	s.restart()
	stop, visits := errors.New("enough"), 0
	_, err := s.log.Snapshot(s.Context(), func(storage.Change) error {
		visits++
		return stop
	})
	if s.wantError("Snapshot", err, stop); visits != 1 {
		s.Fatalf("got %d visits, want 1", visits)
	}
	s.checkAll()
}
