package rest

import (
	"context"

	"github.com/keelson-io/keelson/internal/state"
)

// This file is what a request tells flow control. It has a seat only while it computes.

// standBack comes before an attempt waits for another process, which neither the other writers of its keys nor
// the requests that need its seat are to wait for.
func (w *write) standBack() {
	w.txn.Yield()
	w.request.Ticket.Pause()
}

// prepay counts a change to a large object by what that is now, before the flush. Otherwise a flow could line up any number of
// them during one slow flush, past the gate. It returns the bytes that are paid for.
func (w *write) prepay() int {
	const largeBytes = 8 << 10
	r := w.request
	if r.Ticket == nil || r.Name == "" || !w.stored || w.call.DryRun {
		return 0
	}
	live := w.View.Get(r.key(r.Name))
	if live == nil || live.Size() < largeBytes {
		return 0
	}
	r.Ticket.Stored(live.Size(), w.service.Store.Audience(r.scope(), live))
	return live.Size()
}

// charge counts a transaction that was stored by the object that it left, or else by the one that it removed.
func (w *write) charge(stored *state.Object, prepaid int) {
	r := w.request
	if r.Ticket == nil {
		return
	}
	if stored == nil {
		stored = w.View.Get(r.key(w.call.Name))
	}
	if stored != nil {
		r.Ticket.Stored(max(stored.Size()-prepaid, 0), w.service.Store.Audience(r.scope(), stored))
	}
}

// turnToDelete paces the deletion of a collection. Other goroutines do the work, so each object pays ahead.
func (s *Service) turnToDelete(ctx context.Context, r *Request, obj *state.Object) error {
	if err := r.Ticket.Turn(ctx); err != nil {
		return err
	}
	// Decoding and judging an object costs about as much as storing this many more bytes.
	const attemptBytes = 8 << 10
	r.Ticket.Stored(obj.Size()+attemptBytes, s.Store.Audience(r.scope(), obj))
	r.Ticket.Pause()
	return nil
}
