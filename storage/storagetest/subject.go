package storagetest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/keelson-io/keelson/storage"
)

// subject is a Log under test, beside its model. Each method does the same to both, and fails the test if they differ.
type subject struct {
	*testing.T
	driver Driver
	open   func() (storage.Log, error)
	log    storage.Log
	others []storage.Log // further handles on a shared store
	model  *model
}

func newSubject(t *testing.T, driver Driver) *subject {
	s := &subject{T: t, driver: driver, open: driver.New(t)}
	log, err := s.open()
	s.must(err)
	s.begin(log)
	return s
}

// begin takes charge of the handles on an empty store.
func (s *subject) begin(log storage.Log, others ...storage.Log) {
	s.log, s.others = log, others
	s.Cleanup(func() {
		for _, log := range append(s.others, s.log) {
			s.must(log.Close())
		}
	})
	base, err := s.log.Head(s.Context())
	s.must(err)
	s.model = newModel(base)
}

func (s *subject) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *subject) wantError(call string, got, want error) {
	s.Helper()
	if !errors.Is(got, want) {
		s.Fatalf("%s: got error %v, want %v", call, got, want)
	}
}

// restart closes and opens a durable store. With any other, the test goes on with the same Log.
func (s *subject) restart() {
	s.Helper()
	if s.driver.Durable {
		s.must(s.log.Close())
		log, err := s.open()
		s.must(err)
		s.log = log
	}
}

// epoch is the time from which tests count. It has no bearing on a driver's own clock.
func epoch() time.Time {
	return time.Date(2001, 2, 3, 4, 5, 6, 0, time.UTC)
}

func key(resource, name string) storage.Key {
	return storage.Key{Scope: storage.Scope{Resource: resource}, Namespace: "default", Name: name}
}

// write is a transaction that replaces the version of a key that has this revision.
func write(key storage.Key, revision int64, body string) storage.Txn {
	return storage.Txn{
		Conditions: []storage.Condition{{Key: key, Revision: revision}},
		Changes: []storage.Change{
			{Key: key, Body: []byte(body), Index: []byte("index"), Recorded: epoch(), User: "alice", Verb: "update"},
		},
	}
}

// put is a transaction that writes over whatever is live now.
func (s *subject) put(key storage.Key, body string) storage.Txn {
	return write(key, s.model.live[key].Revision, body)
}

func (s *subject) remove(key storage.Key) storage.Txn {
	txn := s.put(key, "")
	txn.Changes[0] = storage.Change{Key: key, Deleted: true, Recorded: epoch(), User: "bob", Verb: "delete"}
	return txn
}

func join(txns ...storage.Txn) (all storage.Txn) {
	for _, txn := range txns {
		all.Conditions, all.Changes = append(all.Conditions, txn.Conditions...), append(all.Changes, txn.Changes...)
	}
	return all
}

func at(recorded time.Time, txn storage.Txn) storage.Txn {
	txn.Changes[0].Recorded = recorded
	return txn
}

// append returns which of the transactions were written.
func (s *subject) append(batch ...storage.Txn) (written []bool) {
	s.Helper()
	results, err := s.log.Append(s.Context(), batch)
	s.must(err)
	if len(results) != len(batch) {
		s.Fatalf("Append: got %d results for %d transactions", len(results), len(batch))
	}
	for i, txn := range batch {
		written = append(written, s.model.allows(txn))
		if !written[i] {
			s.wantError(fmt.Sprintf("transaction %d", i), results[i].Err, storage.ErrConflict)
			continue
		}
		s.must(results[i].Err)
		revisions := append([]int64{s.model.head}, results[i].Revisions...)
		if !slices.IsSorted(revisions) || len(slices.Compact(revisions)) != len(txn.Changes)+1 {
			s.Fatalf("Append: got revisions %v for %d changes after %d", results[i].Revisions, len(txn.Changes), s.model.head)
		}
		s.model.apply(txn, results[i].Revisions)
	}
	return written
}

func (s *subject) compact(retention map[storage.Shelf]storage.Retention) {
	s.Helper()
	s.must(s.log.Compact(s.Context(), retention))
	s.model.compact(retention)
}

// everywhere gives each shelf the same retention.
func (s *subject) everywhere(keep storage.Retention) map[storage.Shelf]storage.Retention {
	retention := map[storage.Shelf]storage.Retention{}
	for shelf := range s.model.horizons {
		retention[shelf] = keep
	}
	return retention
}

func (s *subject) tidy(followed int64, since time.Time) {
	s.Helper()
	s.must(s.log.Tidy(s.Context(), followed, since))
	if s.model.followed = max(s.model.followed, min(followed, s.model.head)); since.After(s.model.untimed) {
		s.model.untimed = since
	}
}

func (s *subject) purge(key storage.Key, followed int64) {
	s.Helper()
	s.must(s.log.Purge(s.Context(), key, followed))
	s.model.purge(key, followed)
	s.model.followed = max(s.model.followed, min(followed, s.model.head))
}

// checkAll compares everything that can be read, and the first revision that no longer can.
func (s *subject) checkAll() {
	s.Helper()
	s.checkSnapshot()
	s.checkShelves(storage.ShelfQuery{Workspace: storage.AllWorkspaces})
	s.checkFollow(s.model.followed)
	if s.model.followed > 0 {
		s.checkFollow(s.model.followed - 1)
	}
	scopes := map[storage.Scope]bool{{Resource: "never written"}: true}
	for shelf := range s.model.horizons {
		scopes[shelf.Scope] = true
	}
	for scope := range scopes {
		horizon := s.model.horizon(storage.Key{Scope: scope}).Revision
		s.checkVersions(storage.Query{Scope: scope, After: horizon, Through: math.MaxInt64, Limit: math.MaxInt})
		if s.checkAt(storage.Key{Scope: scope}, horizon); horizon > 0 {
			s.checkVersions(storage.Query{Scope: scope, After: horizon - 1, Through: s.model.head, Limit: 1})
		}
	}
}

// checkFiled is checkAll before and after the past has been compressed, and after a restart.
func (s *subject) checkFiled() {
	s.Helper()
	s.checkAll()
	s.tidy(s.model.head, time.Time{})
	s.restart()
	s.checkAll()
}

func (s *subject) snapshot() (revision int64, live []storage.Change, err error) {
	revision, err = s.log.Snapshot(s.Context(), func(c storage.Change) error {
		live = append(live, c)
		return nil
	})
	slices.SortFunc(live, byRevision)
	return revision, live, err
}

func (s *subject) checkSnapshot() {
	s.Helper()
	head, err := s.log.Head(s.Context())
	s.must(err)
	revision, live, err := s.snapshot()
	s.must(err)
	if head != s.model.head || revision != s.model.head {
		s.Fatalf("got head %d and a snapshot at %d, want %d", head, revision, s.model.head)
	}
	s.wantChanges("Snapshot", live, s.model.liveAt(head))
}

func (s *subject) checkShelves(query storage.ShelfQuery) {
	s.Helper()
	want := s.model.pasts()
	maps.DeleteFunc(want, func(shelf storage.Shelf, p storage.Past) bool {
		return query.Workspace != storage.AllWorkspaces && shelf.Workspace != query.Workspace ||
			query.Trimmable && (p.Live > 0 && p.Bytes == 0 || shelf.Namespace == storage.Forgotten)
	})
	got, err := s.log.Shelves(s.Context(), query)
	s.must(err)
	for _, p := range got {
		w := want[p.Shelf]
		if p.Shelf != w.Shelf || !sameMoment(p.Horizon, w.Horizon) || p.Last != w.Last || p.Live != w.Live || p.Bytes != w.Bytes ||
			!p.Oldest.Equal(w.Oldest) {
			s.Fatalf("Shelves %+v: got\n%+v, want\n%+v", query, p, w)
		}
	}
	if len(got) != len(want) {
		s.Fatalf("Shelves %+v: got %d, want %d", query, len(got), len(want))
	}
}

func sameMoment(a, b storage.Moment) bool {
	return a.Revision == b.Revision && a.Recorded.Equal(b.Recorded)
}

// refused reports whether a read that starts at a revision had to fail, and checks that it then names the horizon.
func (s *subject) refused(call string, err error, selection storage.Key, from int64) bool {
	s.Helper()
	horizon := s.model.horizon(selection)
	if from >= horizon.Revision {
		s.must(err)
		return false
	}
	s.wantError(call, err, storage.ErrCompacted)
	if named, ok := errors.AsType[*storage.CompactedError](err); !ok || !sameMoment(named.Horizon, horizon) {
		s.Fatalf("%s: got %v, want the horizon %+v", call, err, horizon)
	}
	return true
}

func (s *subject) checkAt(selection storage.Key, revision int64) {
	s.Helper()
	call := fmt.Sprintf("At %+v, %d", selection, revision)
	got, err := s.log.At(s.Context(), selection, revision)
	if slices.SortFunc(got, byRevision); !s.refused(call, err, selection, revision) {
		s.wantChanges(call, got, s.model.at(selection, revision))
	}
}

func (s *subject) checkWhen(asked storage.Moment) {
	s.Helper()
	got, err := s.log.When(s.Context(), asked)
	want := s.model.when(asked)
	if asked.Revision != 0 && asked.Revision < s.model.base {
		s.wantError("When", err, storage.ErrCompacted)
	} else if named, ok := errors.AsType[*storage.CompactedError](err); ok {
		if h := named.Horizon; h.Revision <= want.Revision || !h.Recorded.Before(s.model.untimed) || !sameMoment(h, s.model.when(h)) {
			s.Fatalf("When %+v: got %v, want %+v", asked, err, want)
		}
	} else if s.must(err); !sameMoment(got, want) && !s.model.mayBlur(asked, got, want) {
		s.Fatalf("When %+v: got %+v, want %+v", asked, got, want)
	}
}

// checkFollow follows from a revision up to the head.
func (s *subject) checkFollow(after int64) {
	s.Helper()
	if after < s.model.followed {
		// Until it next asks the store, a handle cannot know of another's Tidy.
		if len(s.others) > 0 {
			_, err := s.log.Head(s.Context())
			s.must(err)
		}
		_, err := s.log.Follow(s.Context(), after)
		s.wantError(fmt.Sprintf("Follow after %d", after), err, storage.ErrCompacted)
		return
	}
	for want := s.model.changesAfter(after); len(want) > 0; {
		got, err := s.log.Follow(s.Context(), after)
		s.must(err)
		s.wantChanges(fmt.Sprintf("Follow after %d", after), got, want[:min(max(len(got), 1), len(want))])
		if after, want = got[len(got)-1].Revision, want[len(got):]; !s.model.txnEnds[after] {
			s.Fatalf("Follow stopped within a transaction, at %d", after)
		}
	}
}

// checkVersions pages through all that a query selects.
func (s *subject) checkVersions(query storage.Query) {
	s.Helper()
	for want := s.model.versions(query); ; {
		call := fmt.Sprintf("Versions %+v", query)
		got, err := s.log.Versions(s.Context(), query)
		if s.refused(call, err, selectionOf(query), query.After) {
			return
		}
		s.wantVersions(call, got, want[:min(max(len(got), 1), len(want), query.Limit)])
		if len(got) == 0 {
			return
		}
		query.After, want = got[len(got)-1].Revision, want[len(got):]
	}
}

func (s *subject) wantVersions(call string, got, want []storage.Version) {
	s.Helper()
	flatten := func(versions []storage.Version) (changes []storage.Change) {
		for _, v := range versions {
			changes = append(changes, v.Change, *cmp.Or(v.Previous, &storage.Change{Verb: "no previous version"}))
		}
		return changes
	}
	s.wantChanges(call, flatten(got), flatten(want))
}

func (s *subject) wantChanges(call string, got, want []storage.Change) {
	s.Helper()
	for i := range min(len(got), len(want)) {
		if !same(got[i], want[i]) {
			s.Fatalf("%s: change %d is\n%s, want\n%s", call, i, describe(got[i]), describe(want[i]))
		}
	}
	if len(got) != len(want) {
		s.Fatalf("%s: got %d changes, want %d", call, len(got), len(want))
	}
}

func same(a, b storage.Change) bool {
	return a.Key == b.Key && a.Revision == b.Revision && a.Deleted == b.Deleted && a.User == b.User && a.Verb == b.Verb &&
		a.Subresource == b.Subresource && a.Erased == b.Erased &&
		bytes.Equal(a.Body, b.Body) && bytes.Equal(a.Index, b.Index) && a.Recorded.Equal(b.Recorded) && a.Valid.Equal(b.Valid)
}

func describe(c storage.Change) string {
	const shown = 40
	c.Body = c.Body[:min(len(c.Body), shown)]
	return fmt.Sprintf("%+v", c)
}

func byRevision(a, b storage.Change) int {
	return cmp.Compare(a.Revision, b.Revision)
}
