// Package script runs users' JavaScript within bounds of time, stack and memory, in worker processes that it starts
// when they are first needed. Objects go in and come out as JSON.
package script

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/keelson-io/keelson/internal/script/worker"
	"github.com/keelson-io/keelson/internal/span"
)

const (
	// A run that takes longer than patience, its wait included, is reported as slow.
	patience = 5 * time.Millisecond
	// maxWait bounds the wait for a turn, and again for a new worker to start.
	maxWait = 10 * time.Second
	// maxIdle is how long a worker outlives its last call.
	maxIdle = time.Minute
)

// ErrBusy says that a script did not get its turn in time. It says nothing of the script's verdict.
var ErrBusy = errors.New("too many runs are waiting for a worker")

// Failure is a run that went wrong: by an exception, or by passing a bound.
type Failure struct{ error }

// Owner is whose run it is. No script, and no workspace, can occupy all workers.
type Owner struct {
	Workspace int64
	Script    string
}

// Pool runs scripts. The zero Pool is ready, and has no process and no goroutine until it is used.
type Pool struct {
	turns turns

	mu     sync.Mutex
	idle   []*process
	closed bool
}

// Run carries out a call. If that takes more than a moment it calls slow, if set, once and on the caller's goroutine.
// Its error is a *Failure, ErrBusy or the context's.
func (p *Pool) Run(ctx context.Context, owner Owner, call *worker.Call, slow func()) (*worker.Answer, error) {
	_, step := span.Start(ctx, "script "+owner.Script)
	defer step.End()
	w := &waiter{ctx: ctx, slow: slow, timer: time.NewTimer(patience)}
	defer w.timer.Stop()
	if err := p.turns.take(w, owner, share()); err != nil {
		return nil, err
	}
	defer p.turns.give(owner, share())
	for {
		running, fresh, err := p.worker(w)
		if err != nil {
			return nil, err
		}
		running.calls <- call
		answer, err := running.await(w, call.Timeout)
		switch {
		case errors.Is(err, errLost) && !fresh:
			// It may have been lost while it was idle, and a run has no effect that a second one could double.
			continue
		case errors.Is(err, errLate):
			return nil, &Failure{fmt.Errorf("it ran for more than its %s", call.Timeout)}
		case err != nil:
			return nil, err
		}
		if p.rest(running); answer.Failure != "" {
			return nil, &Failure{errors.New(answer.Failure)}
		}
		return answer, nil
	}
}

// share is how many workers one script may occupy.
func share() int { return min(max(runtime.GOMAXPROCS(0)/2, 2), 8) }

// worker returns the worker that was used last, so that the others can retire, or else a new one.
func (p *Pool) worker(w *waiter) (_ *process, fresh bool, err error) {
	p.mu.Lock()
	if last := len(p.idle) - 1; last >= 0 {
		defer p.mu.Unlock()
		warm := p.idle[last]
		p.idle = slices.Delete(p.idle, last, last+1)
		return warm, false, nil
	}
	p.mu.Unlock()
	started, err := startProcess()
	if err == nil {
		_, err = started.await(w, maxWait)
	}
	if err != nil && w.ctx.Err() == nil {
		err = &Failure{fmt.Errorf("no worker process could be started for it: %w", err)}
	}
	return started, true, err
}

// await returns the next answer, or else ends the process.
func (p *process) await(w *waiter, limit time.Duration) (*worker.Answer, error) {
	answer, err := receive(w, p.answers, limit)
	if answer != nil {
		return answer, nil
	}
	if p.stop(); err == nil {
		err = &Failure{p.end}
	}
	return nil, err
}

func (p *Pool) rest(idle *process) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.closed:
		idle.stop()
		return
	case idle.retire == nil:
		idle.retire = time.AfterFunc(maxIdle, func() { p.retire(idle) })
	default:
		idle.retire.Reset(maxIdle)
	}
	p.idle = append(p.idle, idle)
}

// retire ends a worker, unless it has just been taken.
func (p *Pool) retire(old *process) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.Index(p.idle, old); i >= 0 {
		p.idle = slices.Delete(p.idle, i, i+1)
		old.stop()
	}
}

// Close ends the idle workers. Each of the others ends with its run.
func (p *Pool) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, idle := range p.idle {
		idle.retire.Stop()
		idle.stop()
	}
	p.idle, p.closed = nil, true
	return nil
}

func (f *Failure) Unwrap() error { return f.error }
