package rest

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/keelson-io/keelson/internal/guard/flow"
	"github.com/keelson-io/keelson/internal/state"
)

// This file is what a request tells flow control. It has a seat only while it computes.

// standBack comes before an attempt waits for another process, which neither the other writers of its keys nor
// the requests that need its seat are to wait for.
func (w *write) standBack() {
	w.stoodBack = true
	w.txn.Yield()
	w.request.Ticket.Pause()
}

// charge counts what an attempt would store, as far as earlier attempts have not paid for it. It comes before the wait
// for keys and for the log: otherwise a flow could line up any number of writes during one slow flush, past the gate.
func (w *write) charge(paid *state.Impact) error {
	ticket := w.request.Ticket
	if ticket == nil {
		return nil
	}
	due := w.txn.Impact()
	// Any number of writes may have gathered at a webhook with nothing paid. This one holds no keys now, so it can wait.
	if w.stoodBack && due.Events > paid.Events {
		if err := ticket.Turn(w.call.Context); err != nil {
			return err
		}
	}
	ticket.Storing(topUp(&paid.Stored, due.Stored), topUp(&paid.Events, due.Events), topUp(&paid.Sent, due.Sent))
	return nil
}

// settle follows a transaction with what Store.Update has returned. A status is a refusal; after any other error
// the write may be stored yet, so a client gains nothing by hanging up.
func (r *Request) settle(revision int64, err error) {
	if _, refused := errors.AsType[*apierrors.StatusError](err); refused || err == nil && revision == 0 {
		r.Ticket.NotStored()
	} else if err == nil {
		r.Ticket.Stored()
	}
}

// topUp raises what is paid to what is due, and returns by how much.
func topUp(paid *int64, due int64) int64 {
	more := max(due-*paid, 0)
	*paid += more
	return more
}

// turnToDelete paces the deletion of a collection. Other goroutines do the work, so each object pays ahead.
func (s *Service) turnToDelete(ctx context.Context, r *Request, obj *state.Object, dryRun bool) error {
	if err := r.Ticket.Turn(ctx); err != nil {
		return err
	}
	var due state.Impact
	if !dryRun {
		due = s.Store.Impact(r.scope(), obj)
	}
	r.Ticket.Storing(due.Stored+flow.AttemptBytes, due.Events, due.Sent)
	return nil
}
