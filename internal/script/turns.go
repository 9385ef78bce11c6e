package script

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// turns decides who may occupy a worker. A script gets a share of them, its workspace two shares, and all together
// four. So a script that hangs leaves room for its neighbours, and a workspace that is full of those for the others.
// Among those that have room, the earliest goes first.
type turns struct {
	mu          sync.Mutex
	byScript    map[Owner]int
	byWorkspace map[int64]int
	all         int
	waiting     []*turn
}

type turn struct {
	Owner
	granted chan struct{}
}

// maxWaiting is how many runs of one workspace may wait.
const maxWaiting = 1000

func (t *turns) take(w *waiter, owner Owner, share int) error {
	t.mu.Lock()
	if t.admit(owner, share) {
		t.mu.Unlock()
		return nil
	}
	ahead := 0
	for _, other := range t.waiting {
		if other.Workspace == owner.Workspace {
			ahead++
		}
	}
	if ahead >= maxWaiting {
		t.mu.Unlock()
		return ErrBusy
	}
	own := &turn{owner, make(chan struct{})}
	t.waiting = append(t.waiting, own)
	t.mu.Unlock()

	_, err := receive(w, own.granted, maxWait)
	if err == nil {
		return nil
	}
	if !t.withdraw(own) {
		t.give(owner, share)
	}
	if errors.Is(err, errLate) {
		return ErrBusy
	}
	return err
}

// withdraw reports false for a turn that has been granted meanwhile.
func (t *turns) withdraw(own *turn) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	i := slices.Index(t.waiting, own)
	if i >= 0 {
		t.waiting = slices.Delete(t.waiting, i, i+1)
	}
	return i >= 0
}

func (t *turns) admit(owner Owner, share int) bool {
	if t.all >= 4*share || t.byWorkspace[owner.Workspace] >= 2*share || t.byScript[owner] >= share {
		return false
	}
	if t.byScript == nil {
		t.byScript, t.byWorkspace = map[Owner]int{}, map[int64]int{}
	}
	t.byScript[owner]++
	t.byWorkspace[owner.Workspace]++
	t.all++
	return true
}

func (t *turns) give(owner Owner, share int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	release(t.byScript, owner)
	release(t.byWorkspace, owner.Workspace)
	t.all--
	t.waiting = slices.DeleteFunc(t.waiting, func(next *turn) bool {
		admitted := t.admit(next.Owner, share)
		if admitted {
			close(next.granted)
		}
		return admitted
	})
}

func release[K comparable](counts map[K]int, key K) {
	if counts[key]--; counts[key] == 0 {
		delete(counts, key)
	}
}

var errLate = errors.New("it took too long")

// waiter is one run's waiting. Until the run is slow, its one timer is set for that moment.
type waiter struct {
	ctx   context.Context
	slow  func()
	timer *time.Timer
	late  bool
}

// receive waits for a channel, for at most limit.
func receive[T any](w *waiter, from <-chan T, limit time.Duration) (value T, _ error) {
	began := time.Now()
	if w.late {
		w.timer.Reset(limit)
	}
	for {
		select {
		case value = <-from:
			return value, nil
		case <-w.ctx.Done():
			return value, w.ctx.Err()
		case <-w.timer.C:
			if w.late {
				return value, errLate
			}
			if w.late = true; w.slow != nil {
				w.slow()
			}
			w.timer.Reset(limit - time.Since(began))
		}
	}
}
