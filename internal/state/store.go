// Package state keeps the log's live objects in memory and is the only way to change them. It knows
// objects as bytes, and touches nothing but a storage.Log.
//
// A write takes this path:
//
//  1. Update runs the caller's function against the current view. It yields a transaction that is
//     conditional on the versions that it replaces, and joins the queue.
//  2. The committer appends all that queued during its last flush as one batch. There is no timer: a lone
//     writer is flushed at once, and under load the batches grow by themselves.
//  3. The follower reads the log and publishes the next view together with its events. Nothing else makes
//     a change visible, so nothing is visible before it is durable, whoever wrote it.
//  4. The committer answers the batch's writers once the view has their changes.
package state

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/keelson-io/keelson/storage"
)

// Options tune a Store. A zero field takes its default.
type Options struct {
	// FeedBytes bounds the recent changes that are kept in memory. Older ones are read from the log.
	FeedBytes int
	// PastAge and PastBytes bound the past that the log keeps of each resource.
	PastAge   time.Duration
	PastBytes int64
}

const (
	defaultFeedBytes = 8 << 20
	defaultPastAge   = time.Hour
	defaultPastBytes = 32 << 20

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
	grown   chan struct{} // tells the compactor that much has been written
}

// Open loads the live objects of a log.
func Open(ctx context.Context, log storage.Log, logger *slog.Logger, options Options) (*Store, error) {
	options.FeedBytes = cmp.Or(options.FeedBytes, defaultFeedBytes)
	options.PastAge = cmp.Or(options.PastAge, defaultPastAge)
	options.PastBytes = cmp.Or(options.PastBytes, defaultPastBytes)
	s := &Store{
		log: log, logger: logger, options: options,
		feed:  newFeed(options.FeedBytes),
		locks: keyLocks{held: map[storage.Key]*keyLock{}},
		queue: queue{filled: make(chan struct{}, 1)},
		grown: make(chan struct{}, 1),
	}
	if err := s.load(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

// Run commits, follows and compacts until ctx ends. It returns an error only if the log holds something
// that this program cannot read.
func (s *Store) Run(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	var parts sync.WaitGroup
	defer parts.Wait()
	defer stop()
	parts.Go(func() { s.commit(ctx) })
	parts.Go(func() { s.compact(ctx) })
	return s.follow(ctx)
}

// View returns the live objects. It has every write that Update has acknowledged.
func (s *Store) View() *View { return s.feed.view.Load() }

// Ping checks that the log answers.
func (s *Store) Ping(ctx context.Context) error {
	_, err := s.log.Head(ctx)
	return err
}

// Reach returns a view that is at least as new as a revision that a client names, or a *FutureError.
func (s *Store) Reach(ctx context.Context, revision int64) (*View, error) {
	if view := s.View(); view.Revision >= revision {
		return view, nil
	}
	head, err := s.log.Head(ctx)
	if err != nil {
		return nil, err
	}
	if head < revision {
		return nil, &FutureError{Asked: revision, Head: head}
	}
	return s.await(ctx, revision)
}

// await waits until the follower has published a revision that the log is known to have.
func (s *Store) await(ctx context.Context, revision int64) (*View, error) {
	for {
		view, advanced := s.feed.current()
		if view.Revision >= revision {
			return view, nil
		}
		select {
		case <-advanced:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (s *Store) load(ctx context.Context) error {
	b := newBuilder()
	revision, err := s.log.Snapshot(ctx, func(c storage.Change) error {
		obj, err := unpack(&c)
		if err == nil {
			b.set(c.Key, obj)
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("load the stored objects: %w", err)
	}
	s.builder = b
	s.feed.restart(b.view(revision))
	return nil
}

func (s *Store) follow(ctx context.Context) error {
	trouble := complaint{logger: s.logger, what: "follow the store"}
	for {
		changes, err := s.log.Follow(ctx, s.View().Revision)
		switch {
		case err == nil:
			err = s.apply(changes)
		case errors.Is(err, storage.ErrCompacted):
			err = s.load(ctx)
		}
		if ctx.Err() != nil {
			return nil //nolint:nilerr // The end of ctx is the cause of err, and the way to stop.
		}
		if err != nil && !errors.Is(err, storage.ErrUnavailable) {
			return err
		}
		if trouble.report(err); err != nil {
			select {
			case <-time.After(retryDelay):
			case <-ctx.Done():
			}
		}
	}
}

func (s *Store) apply(changes []storage.Change) error {
	events := make([]*Event, len(changes))
	for i := range changes {
		c := &changes[i]
		obj, err := unpack(c)
		if err != nil {
			return err
		}
		events[i] = &Event{Revision: c.Revision, New: obj, Old: s.builder.set(c.Key, obj), scope: c.Scope}
	}
	s.feed.publish(s.builder.view(changes[len(changes)-1].Revision), events)
	return nil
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
