package memory

import (
	"context"
	"errors"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/internal/archive"
)

// metered counts the pairs and the rows that the archive reads of its store.
type metered struct {
	store
	read *int
}

func (m metered) Read(ctx context.Context, work func(archive.View) error) error {
	return m.store.Read(ctx, func(archive.View) error { return work(m) })
}

func (m metered) Get(spans []archive.Span) ([][]archive.Pair, error) {
	got, err := m.store.Get(spans)
	for _, pairs := range got {
		*m.read += len(pairs)
	}
	return got, err
}

func (m metered) Rows(revisions []int64) ([]archive.Row, error) {
	*m.read += len(revisions)
	return m.store.Rows(revisions)
}

// The archive is the same for every driver, so what it reads here it reads of any.
func TestAQuestionReadsNoMoreOfALongPastThanOfAShortOne(t *testing.T) {
	const alive = 20
	key := func(name any) storage.Key {
		return storage.Key{Scope: storage.Scope{Resource: "pods"}, Namespace: "default", Name: fmt.Sprint(name)}
	}
	costs := func(rounds int) map[string]int {
		l := New()
		write := func(c storage.Change, round int) {
			c.Recorded, c.Valid = time.Unix(int64(round), 0), time.Unix(int64(round-3), 0)
			txn := storage.Txn{Conditions: []storage.Condition{{Key: c.Key, Revision: l.live.Get(c.Key).Revision}}, Changes: []storage.Change{c}}
			if results, err := l.Append(t.Context(), []storage.Txn{txn}); err != nil || results[0].Err != nil {
				t.Fatal(results, err)
			}
		}
		for round := range rounds {
			write(storage.Change{Key: key("busy"), Body: fmt.Append(nil, round)}, round)
			if write(storage.Change{Key: key(round), Body: []byte("body")}, round); round >= alive {
				write(storage.Change{Key: key(round - alive), Deleted: true}, round)
			}
		}
		if err := l.Tidy(t.Context(), math.MaxInt64, time.Time{}); err != nil {
			t.Fatal(err)
		}
		read, costs := 0, map[string]int{}
		past := archive.New(metered{store{l}, &read}, archive.Limits{})
		measure := func(name string, got, want int, err error) {
			if err != nil || got != want {
				t.Fatalf("%s: got %d answers and error %v, want %d", name, got, err, want)
			}
			costs[name], read = read, 0
		}
		middle, err := past.When(t.Context(), storage.Moment{Recorded: time.Unix(int64(rounds/2), 0)})
		measure("a time", 1, 1, err)
		changes, err := past.At(t.Context(), key(""), middle.Revision)
		measure("a list", len(changes), alive+1, err)
		changes, err = past.At(t.Context(), key("busy"), middle.Revision)
		measure("a get", len(changes), 1, err)
		query := storage.Query{Scope: key("").Scope, After: middle.Revision, Through: math.MaxInt64, BackdatedTo: middle.Recorded, Limit: 100}
		versions, err := past.Versions(t.Context(), query)
		measure("a valid time", len(versions), 9, err)
		query.Namespace, query.Name, query.After, query.BackdatedTo = "default", fmt.Sprint(rounds/2), l.base, time.Time{}
		versions, err = past.Versions(t.Context(), query)
		measure("a history", len(versions), 2, err)
		return costs
	}
	short, long := costs(200), costs(10_000)
	for name, cost := range long {
		if cost > 2*short[name] {
			t.Errorf("%s reads %d records of a past 50 times as long, and %d of the short one", name, cost, short[name])
		}
	}
}

func TestAPastThatIsTrimmedLeavesLittleOfItsTimes(t *testing.T) {
	const changes, perSecond = 10_000, 500
	l, key := New(), storage.Key{Scope: storage.Scope{Resource: "pods"}, Namespace: "default", Name: "busy"}
	for i := range changes {
		c := storage.Change{Key: key, Body: fmt.Append(nil, i), Recorded: time.Unix(0, 0).Add(time.Duration(i) * time.Second / perSecond)}
		txn := storage.Txn{Conditions: []storage.Condition{{Key: key, Revision: l.live.Get(key).Revision}}, Changes: []storage.Change{c}}
		if results, err := l.Append(t.Context(), []storage.Txn{txn}); err != nil || results[0].Err != nil {
			t.Fatal(results, err)
		}
	}
	left := 0
	err := errors.Join(
		l.Tidy(t.Context(), math.MaxInt64, time.Time{}),
		l.Compact(t.Context(), map[storage.Shelf]storage.Retention{key.Shelf(): {}}),
		store{l}.Read(t.Context(), func(v archive.View) error {
			got, err := v.Get([]archive.Span{{To: "\xff"}})
			for _, pair := range got[0] {
				left += len(pair.Key) + len(pair.Value)
			}
			return err
		}),
	)
	if err != nil || left > changes/2 {
		t.Errorf("%d changes have left %d bytes: %v", changes, left, err)
	}
}
