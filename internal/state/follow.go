package state

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/keelson-io/keelson/storage"
)

// follow turns the log's changes into views and events until ctx ends.
func (s *Store) follow(ctx context.Context) error {
	trouble := complaint{logger: s.logger, what: "follow the store"}
	for call := s.barrier.dial(ctx); ; {
		changes, err := s.log.Follow(call, s.revision())
		switch {
		case err == nil:
			if err = s.apply(changes); s.options.Observer != nil {
				s.options.Observer.Followed(time.Since(changes[0].Recorded))
			}
		case errors.Is(err, storage.ErrCompacted):
			err = s.load(ctx)
		case call.Err() != nil && ctx.Err() == nil:
			call = s.barrier.dial(ctx)
			continue
		}
		if ctx.Err() != nil {
			return nil //nolint:nilerr // The end of ctx is the cause of err, and the way to stop.
		}
		if err != nil && !errors.Is(err, storage.ErrUnavailable) {
			return err
		}
		if trouble.report(err); err != nil {
			pause(ctx, retryDelay)
		}
	}
}

func (s *Store) apply(changes []storage.Change) error {
	events := make([]*Event, 0, len(changes))
	for i := range changes {
		c := &changes[i]
		obj, err := unpackStored(c)
		if err != nil {
			return err
		}
		old := s.builder.set(c.Key, obj)
		grown := usageOf(obj).Minus(usageOf(old))
		if old == nil && c.Workspace > Base {
			old = s.builder.inherited(c.Key)
		}
		if old, obj = shown(old), shown(obj); old != nil || obj != nil {
			events = append(events, &Event{Revision: c.Revision, New: obj, Old: old, scope: c.Scope, grown: grown})
		}
	}
	s.feed.publish(s.builder.view(changes[len(changes)-1].Revision), events)
	return s.heedPurges(events)
}

// load replaces the view with a snapshot of the log.
func (s *Store) load(ctx context.Context) error {
	// A snapshot takes as long as it needs, but one that stalls has lost its connection.
	moving, stall := context.WithCancel(ctx)
	defer stall()
	watchdog := time.AfterFunc(callLimit, stall)
	defer watchdog.Stop()
	if s.barrier == nil {
		watchdog.Stop()
	}

	b := s.builder.emptied()
	revision, err := s.log.Snapshot(moving, func(c storage.Change) error {
		if s.barrier != nil {
			watchdog.Reset(callLimit)
		}
		obj, err := unpackStored(&c)
		if err == nil {
			b.set(c.Key, obj)
		}
		return err
	})
	if err != nil && moving.Err() != nil && ctx.Err() == nil {
		err = fmt.Errorf("%w: it sent nothing for %s", storage.ErrUnavailable, callLimit)
	}
	if err != nil {
		return fmt.Errorf("load the stored objects: %w", err)
	}
	s.builder = b
	s.feed.restart(b.view(revision))
	s.For("").purger.seen.Add(1) // It may have missed one.
	return nil
}

func pause(ctx context.Context, length time.Duration) {
	select {
	case <-time.After(length):
	case <-ctx.Done():
	}
}
