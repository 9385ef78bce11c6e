package state

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/keelson-io/keelson/internal/span"
	"github.com/keelson-io/keelson/storage"
)

// A batch ends at whichever of these it reaches first, so that one flush cannot take long.
const (
	batchTxns  = 512
	batchBytes = 4 << 20
)

const (
	// gatherTime is how far apart flushes are kept for patient writers. A flush costs about as much as a write,
	// whatever its size, and a quick disk would have one for every few of them.
	gatherTime = 4 * time.Millisecond
	// leastCompany is how many writers a batch must have had for the next to wait. With fewer, it would wait for no one.
	leastCompany = 3
)

// queue holds the transactions that wait for the committer.
type queue struct {
	mu      sync.Mutex
	waiting []*submission
	closed  bool
	// filled has a signal if someone may be waiting, and urgent if one of them is not patient.
	filled, urgent chan struct{}
	// flushing is held from a batch's append until the view has it.
	flushing sync.Mutex
}

type submission struct {
	txn    storage.Txn
	result storage.Result
	// reservation, if set, lasts until the answer, also if the writer has left.
	reservation Reservation
	done        chan struct{}
}

func errStopped() error { return fmt.Errorf("%w: the server is shutting down", storage.ErrUnavailable) }

// submit has a transaction committed, and returns once the view shows the outcome: the transaction's
// changes, or after a conflict the change that caused it.
func (s *Store) submit(ctx context.Context, txn storage.Txn, reservation Reservation, patient bool) ([]int64, error) {
	_, step := span.Start(ctx, "commit")
	defer step.End()
	sub := &submission{txn: txn, reservation: reservation, done: make(chan struct{})}
	q := &s.queue
	q.mu.Lock()
	if q.closed {
		q.mu.Unlock()
		answer([]*submission{sub}, errStopped())
		return nil, sub.result.Err
	}
	if q.waiting = append(q.waiting, sub); !patient {
		notify(q.urgent)
	}
	q.mu.Unlock()
	notify(q.filled)

	select {
	case <-sub.done:
		return sub.result.Revisions, sub.result.Err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// gather lets the queue grow until a time, or until it has a writer that is not patient.
func (q *queue) gather(ctx context.Context, until time.Time) {
	if left := time.Until(until); left > 0 && len(q.urgent) == 0 {
		select {
		case <-q.urgent:
		case <-time.After(left):
		case <-ctx.Done():
		}
	}
}

// take removes the next batch from the queue, and returns it with its size.
func (q *queue) take() (batch []*submission, bytes int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	n := 0
	for ; n < len(q.waiting) && n < batchTxns && bytes < batchBytes; n++ {
		for i := range q.waiting[n].txn.Changes {
			bytes += q.waiting[n].txn.Changes[i].Size()
		}
	}
	batch, q.waiting = q.waiting[:n], append([]*submission(nil), q.waiting[n:]...)
	select {
	case <-q.urgent:
	default:
	}
	if len(q.waiting) > 0 {
		notify(q.filled)
		notify(q.urgent)
	}
	return batch, bytes
}

func (q *queue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	answer(q.waiting, errStopped())
	q.waiting = nil
}

func (s *Store) commit(ctx context.Context) {
	defer s.queue.close()
	trouble := complaint{logger: s.logger, what: "write to the store"}
	var written growth
	var gatherUntil time.Time
	for {
		select {
		case <-s.queue.filled:
		case <-ctx.Done():
			return
		}
		if s.queue.gather(ctx, gatherUntil); ctx.Err() != nil {
			return
		}
		// Requests that are ready to run get to join this batch. With none, the yield returns at once.
		runtime.Gosched()
		batch, bytes := s.queue.take()
		if len(batch) == 0 {
			continue
		}
		sent, began := false, time.Now()
		if len(batch) >= leastCompany {
			gatherUntil = began.Add(gatherTime)
		}
		err := s.bound(ctx, callLimit, func(ctx context.Context) error {
			sent = true
			return s.flush(ctx, batch)
		})
		if err != nil && ctx.Err() != nil {
			err = errStopped()
		}
		if err != nil && sent {
			err = fmt.Errorf("the write may still take effect, so read before you repeat it: %w", err)
		}
		if answer(batch, err); ctx.Err() != nil {
			return
		}
		if trouble.report(err); s.options.Observer != nil {
			s.options.Observer.Committed(len(batch), time.Since(began), err)
		}
		s.noteGrowth(&written, len(batch), bytes)
	}
}

func (s *Store) flush(ctx context.Context, batch []*submission) error {
	s.queue.flushing.Lock()
	defer s.queue.flushing.Unlock()
	txns := make([]storage.Txn, len(batch))
	for i, sub := range batch {
		txns[i] = sub.txn
	}
	results, err := s.log.Append(ctx, txns)
	if err != nil {
		return err
	}
	var last int64
	conflicts := false
	for i, result := range results {
		batch[i].result = result
		if errors.Is(result.Err, storage.ErrConflict) {
			conflicts = true
		} else if result.Err == nil {
			last = max(last, result.Revisions[len(result.Revisions)-1])
		}
	}
	if conflicts {
		// The losers start again, and must then see what they lost to.
		return s.reachHead(ctx)
	}
	return s.await(ctx, last)
}

// answer releases the writers of a batch, with their own results unless there is an error for all.
func answer(batch []*submission, err error) {
	for _, sub := range batch {
		if err != nil {
			sub.result = storage.Result{Err: err}
		}
		if sub.reservation != nil {
			sub.reservation.Settle(err != nil || sub.result.Err == nil)
		}
		close(sub.done)
	}
}

// notify leaves a signal in a channel of capacity one, unless one is there.
func notify(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}
