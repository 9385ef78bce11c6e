package state

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/keelson-io/keelson/storage"
)

const (
	// patience is how long the log may take to tell its head, and the view to reach that. Then the log is away.
	patience = 3 * time.Second
	// headAttempts lets a question outlive a pool of connections that were cut.
	headAttempts = 3
	// heartbeat is the longest that a server goes without asking, so that an idle one notices too.
	heartbeat = time.Second
	// watchPatience is how long watchers wait for a log that is away, before they are sent to another server.
	watchPatience = 5 * time.Second
	// callLimit bounds a call on a connection that has died silently while others work.
	callLimit = 10 * time.Second
)

// ErrAway says that the view is true, but perhaps of the past. It names no cause: clients get it before they are authenticated.
var ErrAway = fmt.Errorf("%w: this server cannot confirm that it is up to date; try again, or try another replica", storage.ErrUnavailable)

// barrier is how a server that shares its log knows that its view is the present. One question for the head
// is under way at a time. Whoever arrives meanwhile waits for the next, because the answer to this one may
// have been true only before they came.
type barrier struct {
	asked chan struct{}

	mu   sync.Mutex
	next *question
	// contact has ended while the log is away.
	contact context.Context
	lose    context.CancelFunc
	// redial ends the follower's call, which may be waiting on a dead connection.
	redial context.CancelFunc
}

type question struct {
	answered chan struct{}
	err      error
}

func newBarrier() *barrier {
	b := &barrier{asked: make(chan struct{}, 1), redial: func() {}}
	b.contact, b.lose = context.WithCancel(context.Background())
	return b
}

// Sync returns once the view has every change that was durable when it was called, whichever server made it.
// While the log is away it fails at once with ErrAway. On a log that is not shared it does nothing.
func (s *Store) Sync(ctx context.Context) error {
	b := s.barrier
	if b == nil {
		return nil
	}
	b.mu.Lock()
	if b.contact.Err() != nil {
		b.mu.Unlock()
		return ErrAway
	}
	if b.next == nil {
		b.next = &question{answered: make(chan struct{})}
		notify(b.asked)
	}
	q := b.next
	b.mu.Unlock()
	select {
	case <-q.answered:
		return q.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// confirm answers the barrier's questions until ctx ends, or the log turns out to have lost changes.
func (s *Store) confirm(ctx context.Context) error {
	b := s.barrier
	defer b.fail(nil)
	trouble := complaint{logger: s.logger, what: "keep up with the store"}
	timer := time.NewTimer(heartbeat)
	defer timer.Stop()
	for confirmed := time.Now(); ; {
		select {
		case <-b.asked:
		case <-timer.C:
		case <-ctx.Done():
			return nil
		}
		before := s.revision()
		err := s.ask(ctx, b.take())
		if ctx.Err() != nil {
			return nil
		}
		if err != nil && !errors.Is(err, storage.ErrUnavailable) {
			return err
		}
		if trouble.report(err); err == nil {
			confirmed = time.Now()
			timer.Reset(heartbeat)
			continue
		}
		if s.revision() == before {
			b.interruptFollower()
		}
		if time.Since(confirmed) >= watchPatience {
			s.feed.strand(true)
		}
		timer.Reset(retryDelay)
	}
}

// ask answers one question, at the latest when patience runs out.
func (s *Store) ask(ctx context.Context, q *question) error {
	b := s.barrier
	awaited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	failed := make(chan struct{})
	spare := context.AfterFunc(awaited, func() {
		b.fail(q)
		close(failed)
	})
	err := s.catchUp(ctx, awaited)
	switch {
	case !spare():
		<-failed
		return cmp.Or(err, fmt.Errorf("%w: it took more than %s to answer", storage.ErrUnavailable, patience))
	case err != nil:
		b.fail(q)
		return err
	}
	if b.away() {
		s.feed.strand(false)
		b.regain()
	}
	q.answer(nil)
	return nil
}

// catchUp asks for the head, and waits until the view has reached it. The call to the log outlasts awaited, so
// that a driver gets to its own time limit, at which it gives up a dead connection.
func (s *Store) catchUp(ctx, awaited context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	seen := s.revision()
	head, err := s.log.Head(ctx)
	for attempt := 1; err != nil && attempt < headAttempts && awaited.Err() == nil; attempt++ {
		head, err = s.log.Head(ctx)
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return fmt.Errorf("%w: it did not answer within %s", storage.ErrUnavailable, callLimit)
	case err != nil:
		return err
	case head < seen:
		return fmt.Errorf("the store has gone back from revision %d to %d, so it has lost acknowledged writes, as after a failover "+
			"to a standby that lagged; stop every replica, then start them again on the store that is to count", seen, head)
	}
	if err := s.await(awaited, head); err != nil {
		return fmt.Errorf("%w: it is at revision %d, and this server still at %d", storage.ErrUnavailable, head, s.revision())
	}
	return nil
}

// take returns the question that is to be asked now. It is nil if no one waits.
func (b *barrier) take() (q *question) {
	b.mu.Lock()
	defer b.mu.Unlock()
	select {
	case <-b.asked:
	default:
	}
	q, b.next = b.next, nil
	return q
}

func (q *question) answer(err error) {
	if q != nil {
		q.err = err
		close(q.answered)
	}
}

// fail marks the log as away, which ends the calls to it, and releases all who wait.
func (b *barrier) fail(asked *question) {
	b.mu.Lock()
	b.lose()
	b.mu.Unlock()
	asked.answer(ErrAway)
	b.take().answer(ErrAway)
}

func (b *barrier) away() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.contact.Err() != nil
}

func (b *barrier) regain() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.contact, b.lose = context.WithCancel(context.Background())
}

func (b *barrier) interruptFollower() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.redial()
}

// dial returns the context for the follower's calls, until interruptFollower ends it.
func (b *barrier) dial(ctx context.Context) context.Context {
	if b == nil {
		return ctx
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	ctx, b.redial = context.WithCancel(ctx)
	return ctx
}

// bound runs calls to the log. If that is shared, they fail as soon as it is away, or after the limit.
func (s *Store) bound(ctx context.Context, limit time.Duration, calls func(context.Context) error) error {
	b := s.barrier
	if b == nil {
		return calls(ctx)
	}
	b.mu.Lock()
	contact := b.contact
	b.mu.Unlock()
	if contact.Err() != nil {
		return ErrAway
	}
	bounded, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	defer context.AfterFunc(contact, cancel)()
	err := calls(bounded)
	if err != nil && bounded.Err() != nil && ctx.Err() == nil {
		return fmt.Errorf("%w: it did not answer in time", storage.ErrUnavailable)
	}
	return err
}
