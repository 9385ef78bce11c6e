// Package state keeps the log's live objects in memory and is the only way to change them. It knows
// objects as bytes, and touches nothing but a storage.Log.
//
// A write takes this path:
//
//  1. Update runs the caller's function against the current view. It yields a transaction that is
//     conditional on the versions that it replaces, and joins the queue.
//  2. The committer appends all that queued during its last flush as one batch. A lone writer is
//     flushed at once, and under load the batches grow by themselves. It waits for more only if all in the queue are patient.
//  3. The follower reads the log and publishes the next view together with its events. Nothing else makes
//     a change visible, so nothing is visible before it is durable, whoever wrote it.
//  4. The committer answers the batch's writers once the view has their changes.
//
// Servers that share a log differ only in how far their followers have come. barrier.go hides that, and
// apart.go lets a resource have a log of its own.
package state

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/keelson-io/keelson/storage"
)

// Options tune a Store. A zero field takes its default.
type Options struct {
	// FeedBytes bounds the recent changes that are kept in memory. Older ones are read from the log.
	FeedBytes int
	// Retention bounds the past that the log keeps of each resource, and RetentionFor that of some.
	Retention    Retention
	RetentionFor map[string]Retention
	// Apart has the resources that are kept in stores of their own.
	Apart map[string]Apart
	// Observer, if set, is told how the stores fare.
	Observer Observer
}

// Observer is called by the committer and the follower, and must be quick.
type Observer interface {
	Committed(transactions int, took time.Duration, err error)
	// Followed gets the age of the oldest change that a new view brings.
	Followed(lag time.Duration)
}

const (
	defaultFeedBytes = 8 << 20

	// retryDelay spaces out attempts on a log that fails.
	retryDelay = 100 * time.Millisecond
)

// FutureError is the answer to a question about a revision that the log has not reached.
type FutureError struct{ Asked, Head int64 }

func (e *FutureError) Error() string {
	return fmt.Sprintf("revision %d is beyond the head of the log, %d", e.Asked, e.Head)
}

// Store is the log together with its view and feed. It takes writes while Run runs.
type Store struct {
	log     storage.Log
	logger  *slog.Logger
	options Options

	builder *builder // the follower's
	feed    *feed
	locks   keyLocks
	queue   queue
	policy  policy
	// These tell the compactor that so much has been written that it should trim, or tidy.
	grown, untidy chan struct{}
	purger        purger
	lately        lately
	barrier       *barrier // nil unless the log is shared

	// The main store has the others by their resources, and each of those has apart.
	others map[string]*Store
	apart  *apart
}

// Open loads the live objects of a log. It does not touch the logs of Options.Apart: see Run.
func Open(ctx context.Context, log storage.Log, logger *slog.Logger, options Options) (*Store, error) {
	options.FeedBytes = cmp.Or(options.FeedBytes, defaultFeedBytes)
	s := newStore(log, logger, options)
	if len(options.Apart) > 0 {
		s.others, s.builder.elsewhere = map[string]*Store{}, s.elsewhere
	}
	for resource, given := range options.Apart {
		other := newStore(given.Log, logger.With("resource", resource), options)
		other.apart = &apart{
			main: s, resource: resource, transient: given.Transient, tried: make(chan error), impatient: make(chan struct{}),
		}
		s.others[resource] = other
	}
	if err := s.load(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

func newStore(log storage.Log, logger *slog.Logger, options Options) *Store {
	s := &Store{
		log: log, logger: logger, options: options,
		lately:  lately{opened: time.Now()},
		builder: newBuilder(),
		feed:    newFeed(options.FeedBytes),
		locks:   keyLocks{held: map[storage.Key]*keyLock{}},
		queue:   queue{filled: make(chan struct{}, 1), urgent: make(chan struct{}, 1)},
		policy:  newPolicy(log, options),
		grown:   make(chan struct{}, 1),
		untidy:  make(chan struct{}, 1),
		purger:  purger{turn: make(chan struct{}, 1)},
	}
	s.feed.view.Store(s.builder.view(0))
	if log.Shared() {
		s.barrier = newBarrier()
	}
	return s
}

// Run commits, follows and compacts until ctx ends. It returns an error only if the log holds something
// that this program cannot read, or has lost changes. A store apart has a Run of its own, which is to begin
// after CheckPlacement, and logs its errors instead.
func (s *Store) Run(ctx context.Context) error {
	if s.apart != nil {
		s.runApart(ctx)
		return nil
	}
	return s.run(ctx)
}

func (s *Store) run(ctx context.Context) error {
	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error { s.commit(ctx); return nil })
	parts.Go(func() error { s.compact(ctx); return nil })
	parts.Go(func() error { return s.follow(ctx) })
	if s.barrier != nil {
		parts.Go(func() error { return s.confirm(ctx) })
	}
	return parts.Wait()
}

// View returns the live objects. It has every write that Update has acknowledged, and after Sync those of
// other servers.
func (s *Store) View() *View {
	if s.apart != nil {
		return s.apart.join(s.feed.view.Load())
	}
	return s.feed.view.Load()
}

func (s *Store) revision() int64 { return s.feed.view.Load().Revision }

// Shared reports whether other servers may be using the log.
func (s *Store) Shared() bool { return s.barrier != nil }

// Ping checks that the log answers, and that the view keeps up with it.
func (s *Store) Ping(ctx context.Context) error {
	if s.barrier != nil {
		return s.Sync(ctx)
	}
	_, err := s.log.Head(ctx)
	return err
}

// Reach returns a view that is at least as new as a revision that a client names, or a *FutureError.
func (s *Store) Reach(ctx context.Context, revision int64) (*View, error) {
	if err := s.attached(); err != nil {
		return nil, err
	}
	if s.revision() < revision {
		if err := s.reachHead(ctx); err != nil {
			return nil, err
		}
	}
	view := s.View()
	if view.Revision < revision {
		return nil, &FutureError{Asked: revision, Head: view.Revision}
	}
	return view, nil
}

// reachHead is Sync for any log: the view of one that is not shared lags too, by the batch that is being answered.
func (s *Store) reachHead(ctx context.Context) error {
	if s.barrier != nil {
		return s.Sync(ctx)
	}
	head, err := s.log.Head(ctx)
	if err != nil {
		return err
	}
	return s.await(ctx, head)
}

// await waits until the follower has published a revision that the log is known to have.
func (s *Store) await(ctx context.Context, revision int64) error {
	for {
		view, advanced := s.feed.current()
		if view.Revision >= revision {
			return nil
		}
		select {
		case <-advanced:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// complaint logs a lasting failure once when it begins and once when it ends.
type complaint struct {
	logger  *slog.Logger
	what    string
	failing bool
}

func (c *complaint) report(err error) {
	if err != nil && !c.failing {
		c.logger.Error("cannot "+c.what, "error", err)
	} else if err == nil && c.failing {
		c.logger.Info("can " + c.what + " again")
	}
	c.failing = err != nil
}
