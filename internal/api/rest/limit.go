package rest

import (
	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/kind"
)

// A step towards an object's end may make it larger, by a default or a webhook's note. So that this is no way around a
// quota, it is allowed only so many bytes, and only to an object that has few such steps to take.
const (
	endingAllowance = 512
	mostFinalizers  = 8
)

// limit puts an attempt's transaction under the storage limits. They never stand in the way of a deletion, or of the
// server's own writes. A dry run is refused as the write would be.
func (w *write) limit() error {
	r := w.request
	if r.Unlimited || w.call.Operation == kind.Delete || r.Endpoint.Subresource == "eviction" {
		w.need = state.Essential
	}
	if w.txn.Limit(w.service.Limiter, w.need); w.call.DryRun {
		r.Ticket.Pause()
		return w.txn.Afford(w.call.Context)
	}
	return nil
}

// noteEnding follows the storing of an update, and sees how much the object's deletion depends on it.
func (w *write) noteEnding(obj, old kind.Object) {
	if obj.GetDeletionTimestamp() == nil {
		return
	}
	if w.call.Subresource == "status" {
		w.need = state.Pressing // A node removes a Pod only once it has reported its end.
	}
	if had := len(old.GetFinalizers()); old.GetDeletionTimestamp() != nil && (len(obj.GetFinalizers()) >= had || had > mostFinalizers) {
		return
	}
	var grown int64
	for _, e := range w.txn.AppendEffects(nil) {
		grown += e.After.Bytes - e.Shown.Bytes
	}
	if grown <= endingAllowance {
		w.need = state.Essential
	}
}
