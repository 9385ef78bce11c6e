package remote

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/keelson-io/keelson/storage"
)

// Announcements only wake a follower. Correctness rests on asking the store, which also shows that it is
// still there.
const (
	slowPoll    = 250 * time.Millisecond
	quickPoll   = 20 * time.Millisecond // while nothing listens
	listenRetry = time.Second
)

// Observe takes note of the store's head and its horizon. A driver calls it with each that it reads,
// so that whoever waits for a Head to be followed never waits for a poll.
func (h *Handle) Observe(head Position, horizon int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	// A commit of this handle is about to be passed to Appended, which saves the follower a read.
	news := head.Revision > h.seen.Revision && !h.Owns(head.Token) || horizon > h.horizon
	if head.Revision >= h.seen.Revision {
		h.seen = head
	}
	if h.horizon = max(h.horizon, horizon); news {
		h.wake()
	}
}

// Appended ends each attempt to commit, with the changes that are known to have been written, if any.
func (h *Handle) Appended(changes []storage.Change, token int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(changes) > 0 {
		if last := changes[len(changes)-1].Revision; last > h.seen.Revision {
			h.seen = Position{last, token}
		}
		if h.followed {
			h.tail.Push(changes)
		}
	}
	h.wake()
}

// announce passes on a rumour of a commit. Nothing but speed depends on its truth.
func (h *Handle) announce(head Position) {
	if !h.Owns(head.Token) {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.announced = head.Revision
		h.wake()
	}
}

func (h *Handle) wake() {
	close(h.moved)
	h.moved = make(chan struct{})
}

// Follow implements that method of storage.Log. Its first call starts the listener.
func (h *Handle) Follow(ctx context.Context, after int64) ([]storage.Change, error) {
	poll := time.NewTimer(h.pollPeriod())
	defer poll.Stop()
	for due := false; ; {
		if err := h.usable(ctx); err != nil {
			return nil, err
		}
		h.mu.Lock()
		compacted, changes, moved := after < h.horizon, h.tail.After(after), h.moved
		behind := after < max(h.seen.Revision, h.announced)
		h.mu.Unlock()
		if compacted {
			return nil, storage.ErrCompacted
		}
		if changes == nil && (behind || due) {
			if err := h.Do(ctx, func(call *Call) (err error) {
				changes, err = h.driver.Read(call, after)
				return err
			}); err != nil {
				return nil, err
			}
			due = false
			poll.Reset(h.pollPeriod())
		}
		if len(changes) > 0 {
			return changes, nil
		}
		select {
		case <-poll.C:
			due = true
		case <-moved:
		case <-ctx.Done():
		case <-h.open.Done():
		}
	}
}

func (h *Handle) pollPeriod() time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.followed && h.open.Err() == nil {
		h.followed = true
		h.listener.Go(h.listen)
	}
	if h.listening {
		return slowPoll
	}
	return quickPoll
}

func (h *Handle) listen() {
	set := func(listening bool) {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.listening = listening
	}
	for {
		err := h.driver.Listen(h.open, func() { set(true) }, h.announce)
		if set(false); err == nil {
			return
		}
		select {
		case <-time.After(listenRetry):
		case <-h.open.Done():
			return
		}
	}
}

// SortRun sorts what a driver has read for a follower, and makes sure that it leaves no hole.
func SortRun(changes []storage.Change, after, head int64) error {
	slices.SortFunc(changes, func(a, b storage.Change) int { return cmp.Compare(a.Revision, b.Revision) })
	next := after + 1
	for i := 0; i < len(changes) && changes[i].Revision == next; i++ {
		next++
	}
	if next <= after+int64(len(changes)) || len(changes) == 0 && after < head {
		return Damaged(next)
	}
	return nil
}

// Damaged is the error for a change that the store should have.
func Damaged(revision int64) error {
	return fmt.Errorf("revision %d is missing or damaged; restore a backup", revision)
}
