package storagetest

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/keelson-io/keelson/storage"
)

func history(k storage.Key, after int64, limit int) storage.Query {
	return storage.Query{Scope: k.Scope, Namespace: k.Namespace, Name: k.Name, After: after, Through: math.MaxInt64, Limit: limit}
}

// edit gives a key versions that differ a little from each other.
func (s *subject) edit(k storage.Key, versions int) {
	for range versions {
		n := len(s.model.log)
		body := fmt.Sprint(strings.Repeat("some text ", 20), n, " and more text after it")
		s.append(at(epoch().Add(time.Duration(n)*time.Second), s.put(k, body)))
	}
}

func longLife(s *subject) {
	a := key("pods", "a")
	s.edit(a, 19)
	s.tidy(s.model.head, time.Time{})
	s.append(s.remove(a))
	s.edit(a, 10)
	s.tidy(s.model.head-3, time.Time{})
	s.edit(a, 3)
	s.restart()
	for _, v := range s.model.log {
		s.checkAt(a, v.Revision)
	}
	for _, limit := range []int{1, 9, 100} {
		s.checkVersions(history(a, s.model.base, limit))
	}
	s.compact(s.everywhere(storage.Retention{Since: epoch().Add(5 * time.Second), Bytes: math.MaxInt64}))
	s.checkVersions(history(a, s.model.base, 100))
	s.checkVersions(history(a, s.model.horizon(a).Revision, 100))
	s.checkFiled()
}

func shortLives(s *subject) {
	for round := range 24 {
		var batch []storage.Txn
		for i := range 24 {
			batch = append(batch, s.put(key("jobs", fmt.Sprint(round, "-", i)), "body"))
			if old := key("jobs", fmt.Sprint(round-1-i%5*i%7, "-", i)); s.model.live[old].Revision != 0 {
				batch = append(batch, s.remove(old))
			}
		}
		if s.append(batch...); round%10 == 0 {
			s.tidy(s.model.head, time.Time{})
		}
	}
	for i := 0; i < len(s.model.log); i += 61 {
		s.checkAt(key("jobs", ""), s.model.log[i].Revision)
	}
	s.checkAt(key("jobs", ""), math.MaxInt64)
}

func moments(s *subject) {
	check := func() {
		s.checkWhen(storage.Moment{Recorded: epoch().Add(-time.Hour)})
		s.checkWhen(storage.Moment{Revision: math.MaxInt64})
		for _, v := range s.model.log {
			s.checkWhen(storage.Moment{Revision: v.Revision})
			s.checkWhen(storage.Moment{Recorded: v.Recorded})
			s.checkWhen(storage.Moment{Recorded: v.Recorded.Add(-1)})
		}
	}
	check()
	for range 3 {
		s.edit(key("leases", "a"), 2)
		s.append(s.put(key("pods", "a"), "at the same time"))
		s.compact(s.everywhere(storage.Retention{}))
	}
	s.edit(key("leases", "a"), 2)
	check()
	s.tidy(s.model.head, epoch().Add(5*time.Second))
	s.restart()
	check()
}

func purged(s *subject) {
	leaked, gone, other := key("secrets", "leaked"), key("secrets", "gone"), key("secrets", "other")
	for range 2 {
		s.edit(other, 2)
		s.edit(leaked, 20)
		s.edit(gone, 2)
		s.append(s.remove(gone))
	}
	s.purge(leaked, s.model.head)
	s.purge(gone, s.model.head)
	s.purge(key("secrets", "never written"), s.model.head)
	s.checkAll()
	s.edit(leaked, 2)
	s.restart()
	s.checkFiled()
	s.checkVersions(history(leaked, s.model.base, 100))
	s.checkAt(key("secrets", ""), s.model.log[10].Revision)
	if !s.model.log[10].Erased || s.model.log[0].Erased {
		s.Fatal("the model has erased the wrong versions")
	}
}

func appendedErased(s *subject) {
	a := key("secrets", "a")
	erased := s.put(a, "")
	erased.Changes[0].Erased, erased.Changes[0].Index = true, nil
	s.append(erased)
	s.edit(a, 1)
	s.restart()
	s.checkFiled()
}

func forgottenShelves(s *subject) {
	stays, brief := key("pods", "a"), key("pods", "a")
	brief.Namespace = "brief"
	s.edit(stays, 1)
	s.edit(brief, 2)
	s.append(s.remove(brief))
	s.compact(s.everywhere(storage.Retention{Since: epoch().Add(time.Hour)}))
	s.compact(s.everywhere(storage.Retention{Forget: true}))
	s.checkAll()
	s.compact(s.everywhere(storage.Retention{Since: epoch().Add(time.Hour), Forget: true}))
	if _, known := s.model.horizons[brief.Shelf()]; known {
		s.Fatal("the model has not forgotten the shelf")
	}
	s.checkFiled()
	s.edit(brief, 2)
	for _, v := range s.model.log {
		s.checkAt(brief, v.Revision)
	}
	s.checkFiled()
}

func erasedWorkspace(s *subject) {
	stays, first, second := key("pods", "a"), key("pods", "a"), key("pods", "a")
	first.Workspace, second.Workspace, second.Namespace = 7, 7, "second"
	for _, k := range []storage.Key{stays, first, second} {
		s.edit(k, 2)
	}
	s.append(s.remove(first), s.remove(second))
	s.compact(map[storage.Shelf]storage.Retention{first.Shelf(): {Since: epoch().Add(time.Hour), Forget: true}})
	s.compact(map[storage.Shelf]storage.Retention{second.Shelf(): {Erase: true}, forgotten(first.Scope): {Erase: true}})
	s.checkFiled()
	if pasts, err := s.log.Shelves(s.Context(), storage.ShelfQuery{Workspace: 7}); err != nil || len(pasts) > 0 {
		s.Fatalf("got %+v and error %v, want no shelves", pasts, err)
	}
}
