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

// charge counts what an attempt would store, as far as earlier attempts have not paid for it. It comes before the wait
// for keys and for the log: otherwise a flow could line up any number of writes during one slow flush, past the gate.
func (w *write) charge(paid *state.Impact) {
	if ticket := w.request.Ticket; ticket != nil {
		due := w.txn.Impact()
		ticket.Storing(topUp(&paid.Stored, due.Stored), topUp(&paid.Events, due.Events), topUp(&paid.Sent, due.Sent))
	}
}

// topUp raises what is paid to what is due, and returns by how much.
func topUp(paid *int64, due int64) int64 {
	more := max(due-*paid, 0)
	*paid += more
	return more
}

// turnToDelete paces the deletion of a collection. Other goroutines do the work, so each object pays ahead.
func (s *Service) turnToDelete(ctx context.Context, r *Request, obj *state.Object) error {
	if err := r.Ticket.Turn(ctx); err != nil {
		return err
	}
	// Decoding and judging an object costs about as much as storing this many more bytes.
	const attemptBytes = 8 << 10
	due := s.Store.Impact(r.scope(), obj)
	r.Ticket.Storing(due.Stored+attemptBytes, due.Events, due.Sent)
	return nil
}
