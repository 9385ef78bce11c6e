package storagetest

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/keelson-io/keelson/storage"
)

// followed is the outcome of a Follow.
type followed struct {
	changes []storage.Change
	err     error
}

// startFollower follows from the head in the background. In the meantime it sees that a second
// follower gets nothing, which also gives the first the time to start waiting.
func (s *subject) startFollower(ctx context.Context) <-chan followed {
	outcome, log, head := make(chan followed, 1), s.log, s.model.head
	go func() {
		changes, err := log.Follow(ctx, head)
		outcome <- followed{changes, err}
	}()
	brief, cancel := context.WithTimeout(s.Context(), 10*time.Millisecond)
	defer cancel()
	_, err := log.Follow(brief, head)
	s.wantError("Follow at the head", err, context.DeadlineExceeded)
	return outcome
}

func followWaits(s *subject) {
	a, outcome := key("pods", "a"), s.startFollower(s.Context())
	s.append(write(a, 1, "a conflict is no change"))
	s.append(s.put(a, "body"))
	got := <-outcome
	s.must(got.err)
	s.wantChanges("Follow", got.changes, s.model.changesAfter(s.model.base))
}

// wantAllToFail makes each call that takes a context.
func (s *subject) wantAllToFail(ctx context.Context, want error) {
	s.Helper()
	a := key("pods", "a")
	_, err := s.log.Append(ctx, []storage.Txn{s.put(a, "body")})
	s.wantError("Append", err, want)
	_, err = s.log.Follow(ctx, s.model.head)
	s.wantError("Follow", err, want)
	_, err = s.log.Head(ctx)
	s.wantError("Head", err, want)
	_, err = s.log.Snapshot(ctx, func(storage.Change) error { return nil })
	s.wantError("Snapshot", err, want)
	_, err = s.log.Versions(ctx, storage.Query{Scope: a.Scope, After: s.model.base, Through: s.model.head, Limit: 1})
	s.wantError("Versions", err, want)
	_, err = s.log.At(ctx, a, s.model.head)
	s.wantError("At", err, want)
	_, err = s.log.When(ctx, storage.Moment{Recorded: epoch()})
	s.wantError("When", err, want)
	_, err = s.log.Shelves(ctx, storage.ShelfQuery{})
	s.wantError("Shelves", err, want)
	s.wantError("Compact", s.log.Compact(ctx, nil), want)
	s.wantError("Purge", s.log.Purge(ctx, a, s.model.head), want)
	s.wantError("Tidy", s.log.Tidy(ctx, s.model.head, epoch()), want)
	s.wantError("Scrub", s.log.Scrub(ctx), want)
	s.wantError("Rebase", s.log.Rebase(ctx, s.model.head+1), want)
}

func cancellation(s *subject) {
	ctx, cancel := context.WithCancel(s.Context())
	outcome := s.startFollower(ctx)
	cancel()
	s.wantError("a waiting Follow", (<-outcome).err, context.Canceled)
	s.wantAllToFail(ctx, context.Canceled)
	s.checkAll()
}

func closing(s *subject) {
	outcome := s.startFollower(s.Context())
	s.must(s.log.Close())
	s.wantError("a waiting Follow", (<-outcome).err, storage.ErrUnavailable)
	s.wantAllToFail(s.Context(), storage.ErrUnavailable)
}

func racingWriters(s *subject) {
	for range 10 {
		txn := s.put(key("leases", "a"), "mine")
		var writers sync.WaitGroup
		wins := make(chan []int64, 4)
		for range cap(wins) {
			writers.Go(func() {
				if results, err := s.log.Append(s.Context(), []storage.Txn{txn}); err != nil {
					s.Error(err)
				} else if results[0].Err == nil {
					wins <- results[0].Revisions
				}
			})
		}
		if writers.Wait(); len(wins) != 1 {
			s.Fatalf("%d writers won, want 1", len(wins))
		}
		s.model.apply(txn, <-wins)
	}
	s.checkAll()
}

// concurrentReaders lets each kind of read race with each round of writes and compaction. The model
// forgets nothing, so it can say afterwards whether an answer was right for its time.
func concurrentReaders(s *subject) {
	all := key("pods", "")
	scope, retention := all.Scope, map[storage.Shelf]storage.Retention{all.Shelf(): {Bytes: 10_000}}
	for round := range 40 {
		after, before := s.model.horizon(all).Revision, s.model.head
		query := storage.Query{Scope: scope, After: after, Through: math.MaxInt64, Limit: 500}
		var (
			racers                                                         sync.WaitGroup
			revision                                                       int64
			live, changes, listed                                          []storage.Change
			history                                                        []storage.Version
			snapshotErr, followErr, historyErr, listErr, compacted, tidied error
		)
		s.model.compact(retention)
		racers.Go(func() { revision, live, snapshotErr = s.snapshot() })
		racers.Go(func() { changes, followErr = s.log.Follow(s.Context(), after) })
		racers.Go(func() { history, historyErr = s.log.Versions(s.Context(), query) })
		racers.Go(func() { compacted = s.log.Compact(s.Context(), retention) })
		racers.Go(func() { listed, listErr = s.log.At(s.Context(), all, before) })
		racers.Go(func() { tidied = s.log.Tidy(s.Context(), before, time.Time{}) })
		s.model.followed = before
		if round > 0 {
			s.append(s.remove(key("pods", fmt.Sprint(round%30))))
		}
		for range 3 {
			s.churn("pods", 30, fmt.Sprint("round ", round))
		}
		racers.Wait()

		s.must(errors.Join(snapshotErr, compacted, tidied))
		if revision != s.model.base && !s.model.txnEnds[revision] {
			s.Fatalf("got a snapshot within a transaction, at %d", revision)
		}
		s.wantChanges("Snapshot", live, s.model.liveAt(revision))
		if !errors.Is(followErr, storage.ErrCompacted) {
			s.must(followErr)
			s.wantChanges("Follow", changes, s.model.changesAfter(after)[:len(changes)])
		}
		if !errors.Is(historyErr, storage.ErrCompacted) {
			s.must(historyErr)
			s.wantVersions("Versions", history, s.model.versions(query)[:len(history)])
		}
		if slices.SortFunc(listed, byRevision); !errors.Is(listErr, storage.ErrCompacted) {
			s.must(listErr)
			s.wantChanges("At", listed, s.model.at(all, before))
		}
	}
	s.compact(retention)
	s.checkAll()
}
