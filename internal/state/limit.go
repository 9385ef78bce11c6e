package state

import (
	"context"

	"github.com/keelson-io/keelson/storage"
)

// Limiter decides whether there is room for a transaction, just before it goes to the log.
type Limiter interface {
	// Reserve may wait. Unless it fails, the reservation is settled once the view shows the outcome.
	Reserve(ctx context.Context, t *Txn) (Reservation, error)
}

// Reservation is room that is held for a transaction.
type Reservation interface {
	// Settle must be quick. stored is false only if nothing can have been written.
	Settle(stored bool)
}

// Need says how readily a limiter may refuse a transaction.
type Need int

// The needs.
const (
	Ordinary Need = iota
	// Pressing may exceed a limit by a little.
	Pressing
	// Essential is counted, and never refused.
	Essential
)

// Limit puts the transaction under a limiter, unless that is nil.
func (t *Txn) Limit(limiter Limiter, need Need) { t.limiter, t.need = limiter, need }

// Need returns what Limit was given.
func (t *Txn) Need() Need { return t.need }

// Afford returns the limiter's refusal of the writes so far, if any, and holds nothing.
func (t *Txn) Afford(ctx context.Context) error {
	reservation, err := t.reserve(ctx)
	if reservation != nil {
		reservation.Settle(false)
	}
	return err
}

func (t *Txn) reserve(ctx context.Context) (Reservation, error) {
	if t.limiter == nil || len(t.txn.Changes) == 0 {
		return nil, nil
	}
	return t.limiter.Reserve(ctx, t)
}

// Effect is what one write of a transaction does to its key.
type Effect struct {
	storage.Key
	// Before is what the key has stored, and After what it will have. Shown is what readers see there, which is more than
	// Before for a standard object.
	Before, After, Shown Usage
}

// AppendEffects appends those of the transaction's writes.
func (t *Txn) AppendEffects(effects []Effect) []Effect {
	for i := range t.txn.Changes {
		c := &t.txn.Changes[i]
		stored := t.View.stored(c.Key)
		e := Effect{Key: c.Key, Before: usageOf(stored), Shown: usageOf(stored)}
		if stored == nil {
			e.Shown = usageOf(t.View.Inherited(c.Key))
		}
		if !c.Deleted {
			e.After = usageOf(&Object{body: c.Body})
		}
		effects = append(effects, e)
	}
	return effects
}
