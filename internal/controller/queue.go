package controller

import (
	"context"
	"log/slog"
	"runtime"
	"sync"
	"time"
)

const (
	// restFactor holds a paced key to a tenth of one core, unless that needs more than longestRest.
	restFactor  = 9
	longestRest = 5 * time.Second
)

// Work describes what a Queue does with its keys.
type Work[K comparable] struct {
	// Task says what Do does, for the log.
	Task string
	// Do is called again, ever later, until it succeeds. It never runs twice at once for one key.
	Do func(context.Context, K) error
	// Workers is the most keys to work on at once. An idle queue has no goroutine.
	Workers int
	// Paced is for work that reads whole collections: a key then rests several times as long as it took.
	Paced bool
}

// Queue holds the keys that need work. A key that is added many times before its turn is done once.
type Queue[K comparable] struct {
	work   Work[K]
	logger *slog.Logger

	staff *staff

	mu sync.Mutex
	// ctx is nil unless the queue runs.
	ctx    context.Context
	halted bool
	active int
	ready  []K
	// turns has the keys that are ready, being worked on, or resting.
	turns  map[K]*turn
	alarms map[K]*time.Timer
}

type turn struct {
	// wanted is set if the key was added since its work last began.
	wanted bool
	failed failures
	rest   *time.Timer
}

// NewQueue returns an empty queue for a controller that is being constructed. It works for as long as that is in use.
func NewQueue[K comparable](env Env, work Work[K]) *Queue[K] {
	q := &Queue[K]{work: work, logger: env.Logger, staff: env.crew.staff}
	env.crew.queues = append(env.crew.queues, q)
	return q
}

// Add sees to it that work on a key begins after this call.
func (q *Queue[K]) Add(key K) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if t := q.turns[key]; t != nil {
		t.wanted = true
		return
	}
	if q.turns == nil {
		q.turns = map[K]*turn{}
	}
	q.turns[key] = &turn{}
	q.push(key)
}

// AddAfter adds a key later, in place of any earlier such wish.
func (q *Queue[K]) AddAfter(key K, d time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.halted {
		return
	}
	if q.alarms == nil {
		q.alarms = map[K]*time.Timer{}
	}
	if earlier := q.alarms[key]; earlier != nil {
		earlier.Stop()
	}
	var alarm *time.Timer
	alarm = time.AfterFunc(d, func() {
		q.mu.Lock()
		if q.alarms[key] == alarm {
			delete(q.alarms, key)
		}
		q.mu.Unlock()
		q.Add(key)
	})
	q.alarms[key] = alarm
}

func (q *Queue[K]) push(key K) {
	q.ready = append(q.ready, key)
	q.hire()
}

func (q *Queue[K]) hire() {
	if ctx := q.ctx; ctx != nil && q.active < q.work.Workers {
		q.active++
		q.staff.hire(func() {
			for q.workOnce(ctx) {
				// A request from within the process never blocks, so each worker would keep its core from clients for 10 ms.
				runtime.Gosched()
			}
		})
	}
}

func (q *Queue[K]) begin(ctx context.Context) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.ctx = ctx
	for range q.ready {
		q.hire()
	}
}

func (q *Queue[K]) halt() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.ctx, q.halted = nil, true
	for _, t := range q.turns {
		if t.rest != nil {
			t.rest.Stop()
		}
	}
	for _, alarm := range q.alarms {
		alarm.Stop()
	}
}

// next takes a key that is ready. If there is none, the turn is nil and the worker no longer counts.
func (q *Queue[K]) next() (key K, t *turn) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.ready) == 0 || q.ctx == nil {
		q.active, q.ready = q.active-1, nil
		return key, nil
	}
	key, q.ready = q.ready[0], q.ready[1:]
	t = q.turns[key]
	t.wanted = false
	return key, t
}

func (q *Queue[K]) workOnce(ctx context.Context) bool {
	key, t := q.next()
	if t == nil {
		return false
	}
	began := time.Now()
	err := q.work.Do(ctx, key)
	var rest time.Duration
	if q.work.Paced {
		rest = min(restFactor*time.Since(began), longestRest)
	}
	if err == nil {
		t.failed = 0
	} else {
		rest = max(rest, t.failed.add(ctx, q.logger, q.work.Task, err))
	}

	q.mu.Lock()
	defer q.mu.Unlock()
	t.wanted = t.wanted || err != nil
	if rest == 0 || q.halted {
		q.endTurn(key, t)
		return true
	}
	t.rest = time.AfterFunc(rest, func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.endTurn(key, t)
	})
	return true
}

func (q *Queue[K]) endTurn(key K, t *turn) {
	if t.wanted {
		q.push(key)
	} else if delete(q.turns, key); len(q.turns) == 0 {
		q.turns = nil // Most workspaces are idle most of the time.
	}
}
