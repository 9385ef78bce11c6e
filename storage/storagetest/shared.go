package storagetest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/keelson-io/keelson/storage"
)

// share gives the test several handles on its store. A store that is not shared has one, which then plays
// each part.
func (s *subject) share(handles int) {
	s.Helper()
	for len(s.others) < handles-1 && s.log.Shared() {
		log, err := s.open()
		s.must(err)
		s.others = append(s.others, log)
	}
}

// turn makes the next handle the one that the subject's methods use.
func (s *subject) turn() {
	all := append(slices.Clone(s.others), s.log)
	s.log, s.others = all[0], all[1:]
}

func (s *subject) checkEach() {
	s.Helper()
	for range len(s.others) + 1 {
		s.turn()
		s.checkAll()
	}
}

func openedAtOnce(s *subject) {
	if !s.log.Shared() {
		s.checkAll()
		return
	}
	s = &subject{T: s.T, driver: s.driver, open: s.driver.New(s.T), others: make([]storage.Log, 4)}
	failures := make([]error, len(s.others))
	var openers sync.WaitGroup
	for i := range s.others {
		openers.Go(func() { s.others[i], failures[i] = s.open() })
	}
	openers.Wait()
	s.must(errors.Join(failures...))
	s.begin(s.others[0], s.others[1:]...)
	s.append(s.put(key("pods", "a"), "body"))
	s.checkEach()
}

func othersChanges(s *subject) {
	s.share(2)
	a := key("pods", "a")
	for round := range 4 {
		stale, before := s.put(a, "stale"), s.model.head
		outcome := s.startFollower(s.Context())
		s.turn()
		s.append(at(epoch().AddDate(0, 0, -round), s.put(a, "from a clock that is further behind each time")))
		got := <-outcome
		s.must(got.err)
		s.wantChanges("Follow", got.changes, s.model.changesAfter(before))
		s.turn()
		s.wantWritten(s.append(stale, s.put(a, "fresh")), false, true)
		s.turn()
	}
	s.checkEach()
}

func othersCompaction(s *subject) {
	s.share(3)
	for range 3 {
		s.churn("pods", 200, "body")
		s.turn()
	}
	retention := s.everywhere(storage.Retention{Bytes: 1000})
	var compactors sync.WaitGroup
	for _, log := range append(s.others, s.log) {
		compactors.Go(func() {
			if err := log.Compact(s.Context(), retention); err != nil {
				s.Error(err)
			}
		})
	}
	compactors.Wait()
	s.model.compact(retention)
	s.checkEach()
}

func othersRebase(s *subject) {
	s.share(2)
	outcome := s.startFollower(s.Context())
	s.turn()
	s.rebase(s.model.head + 1000)
	s.wantError("a waiting Follow", (<-outcome).err, storage.ErrCompacted)
	s.turn()
	s.append(s.put(key("pods", "a"), "body"))
	s.checkEach()
}

// busyHandles has each handle write without pause, until the slowest has had its share. Each batch has
// a key of its own, on which a conflict would be false, and one that all fight over.
func busyHandles(s *subject) {
	const writers, share = 3, 15
	s.share(writers)
	type commit struct {
		txn       storage.Txn
		revisions []int64
	}
	var (
		running  sync.WaitGroup
		finished atomic.Int32
		commits  [writers][]commit
	)
	handles := append(slices.Clone(s.others), s.log)
	for w := range writers {
		running.Go(func() {
			var own int64
			for round := 0; finished.Load() < writers; round++ {
				name := fmt.Sprint(w)
				batch := []storage.Txn{write(key("pods", name), own, "own"), write(key("leases", fmt.Sprint(round)), 0, name)}
				results, err := handles[w%len(handles)].Append(s.Context(), batch)
				if err != nil || results[0].Err != nil {
					s.Errorf("writer %d, round %d: got %v, %v", w, round, results, err)
					finished.Store(writers)
					return
				}
				for i, result := range results {
					if result.Err == nil {
						commits[w] = append(commits[w], commit{batch[i], result.Revisions})
					}
				}
				if own = results[0].Revisions[0]; round == share {
					finished.Add(1)
				}
			}
		})
	}
	running.Wait()
	all := slices.Concat(commits[:]...)
	slices.SortFunc(all, func(a, b commit) int { return slices.Compare(a.revisions, b.revisions) })
	for _, c := range all {
		if !s.model.allows(c.txn) || c.revisions[0] <= s.model.head {
			s.Fatalf("revision %d was given out twice, or against a condition", c.revisions[0])
		}
		s.model.apply(c.txn, c.revisions)
	}
	s.checkEach()
}

func randomHandles(s *subject) {
	s.share(3)
	w := &walk{subject: s, Rand: rand.New(rand.NewPCG(1, 1)), now: epoch()}
	for range 200 {
		for range w.IntN(3) {
			s.turn()
		}
		w.step()
	}
	s.checkEach()
}
