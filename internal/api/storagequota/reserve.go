// Package storagequota holds workspaces to their StorageQuotas, and the server to its own limit. It reads the view,
// trims the log's past, and writes the status of quotas through package rest.
//
// A write is decided just before it joins the store's queue (reserve.go). What counts against a limit is what the view
// has plus what is reserved for the writes under way. The view shows a write a moment before its reservation ends, so
// the sum may be too high but is never too low. A write that fails only by what is reserved therefore waits for that to
// be settled, and is decided again: on one server, no write passes a limit and none is refused below it.
//
// Only live objects can have a write refused. History shares the limit and gives way: it is trimmed in the background
// (keep.go), and a writer that gets too far ahead of the trimming waits for it.
package storagequota

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/keelson-io/keelson/internal/state"
)

const (
	// overshoot is the part of a limit by which history may exceed it before writers wait, and by which it is trimmed
	// below it, so that not every write needs a trim.
	overshoot = 8
	// A pressing write may exceed a limit by that part too, or by leastStretch.
	leastStretch = 64 << 10
	// A rate lets writes be a second ahead of it. Those that it cannot refuse add nothing once they are debtSeconds ahead.
	debtSeconds = 10
)

// demand is what a transaction asks of one limit.
type demand struct {
	// stored is the change in usage. shown is that as the writer sees it, which is what tells growing from shrinking.
	stored, shown state.Usage
	// written is the size of what it writes, and replaced that of what becomes history.
	written, replaced int64
}

func (d *demand) add(e *state.Effect) {
	d.stored, d.shown = d.stored.Plus(e.After).Minus(e.Before), d.shown.Plus(e.After).Minus(e.Shown)
	d.written, d.replaced = d.written+e.After.Bytes, d.replaced+e.Before.Bytes
}

// growth is what to reserve. What a write frees counts only once it is stored.
func (d *demand) growth() state.Usage {
	return state.Usage{Bytes: max(d.stored.Bytes, 0), Objects: max(d.stored.Objects, 0)}
}

// signal wakes all who wait for the next of some event. Its owner's lock guards it.
type signal struct{ next chan struct{} }

func (s *signal) await() <-chan struct{} {
	if s.next == nil {
		s.next = make(chan struct{})
	}
	return s.next
}

func (s *signal) fire() {
	if s.next != nil {
		close(s.next)
		s.next = nil
	}
}

// ledger has the accounts of a workspace that is under a quota and has been written to lately.
type ledger struct {
	mu       sync.Mutex
	accounts map[state.Region]*account
	// settled fires when a reservation ends, and trimmed when the history has been looked at.
	settled, trimmed signal
	// closed is set once the keeper has dropped the ledger.
	closed bool
}

// account is the usage of one region.
type account struct {
	live     *state.Tally
	reserved state.Usage
	// past is the history as it was last measured, plus what this server's writes have added since. added is all that
	// they have added.
	past, added int64
	// debts has one for each quota with a rate.
	debts map[id]debt

	// holders counts the reservations, and idle is set by each sweep and unset by each write.
	holders int
	idle    bool
}

// debt is the bytes that had been written ahead of a rate at a time.
type debt struct {
	bytes, rate int64
	at          time.Time
}

// left returns what is not paid off by now.
func (d debt) left(now time.Time) int64 {
	return int64(max(float64(d.bytes)-now.Sub(d.at).Seconds()*float64(d.rate), 0))
}

// claim is the demand on one quota in one region.
type claim struct {
	quota  *quota
	region state.Region
	// bytes is the limit that holds for it.
	bytes int64
	demand

	// account is set once the claim is reserved. first is set for one claim of each account, which stands for all.
	account *account
	first   bool
	charged int64
}

// reservation implements state.Reservation.
type reservation struct {
	keeper    *Keeper
	workspace int64
	// whole is the demand on the server, and held what is reserved there.
	whole demand
	held  int64
	need  state.Need
	// measurement is the number of the server's first that began after the write.
	measurement int64
	// quotas has the names of the quotas that the transaction writes, unless it is the keeper's own.
	quotas []string

	ledger *ledger
	claims []claim
}

// Reserve implements state.Limiter. Quotas are those of the workspace of the transaction's last write.
func (k *Keeper) Reserve(ctx context.Context, t *state.Txn) (state.Reservation, error) {
	var room [4]state.Effect
	effects := t.AppendEffects(room[:0])
	r := &reservation{keeper: k, need: t.Need(), workspace: effects[len(effects)-1].Workspace}
	for i := range effects {
		r.add(&effects[i])
	}
	if len(r.claims) > 0 {
		if err := untilDecided(ctx, r.reserve); err != nil {
			return nil, err
		}
	}
	if err := untilDecided(ctx, func(waited bool) (<-chan struct{}, bool, error) { return k.server.reserve(r, waited) }); err != nil {
		r.settleClaims(false)
		return nil, err
	}
	return r, nil
}

// untilDecided calls decide until that names nothing to wait for. A write waits for trimming only once.
func untilDecided(ctx context.Context, decide func(waited bool) (wait <-chan struct{}, trimming bool, err error)) error {
	for waited := false; ; {
		wait, trimming, err := decide(waited)
		if wait == nil {
			return err
		}
		select {
		case <-wait:
			waited = waited || trimming
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (r *reservation) spared() bool { return r.need == state.Essential }

// stretch returns a limit on bytes as it holds for the transaction.
func (r *reservation) stretch(limit int64) int64 {
	if r.need == state.Pressing {
		return limit + max(limit/overshoot, leastStretch)
	}
	return limit
}

func (r *reservation) add(e *state.Effect) {
	r.whole.add(e)
	if e.Workspace != r.workspace {
		return
	}
	if e.Resource == quotaResource && !r.spared() {
		r.quotas = append(r.quotas, e.Name)
	}
	var room [8]*quota
	for _, q := range r.keeper.quotasFor(room[:0], r.workspace, e.Namespace) {
		region, covered := q.regionFor(e.Shelf())
		if !covered {
			continue
		}
		i := slices.IndexFunc(r.claims, func(c claim) bool { return c.quota.id == q.id && c.region == region })
		if i < 0 {
			first := !slices.ContainsFunc(r.claims, func(c claim) bool { return c.region == region })
			i, r.claims = len(r.claims), append(r.claims, claim{quota: q, region: region, bytes: r.stretch(q.bytes), first: first})
		}
		r.claims[i].add(e)
	}
}

// reserve takes all claims, or none.
func (r *reservation) reserve(waited bool) (wait <-chan struct{}, trimming bool, err error) {
	k, spared, now := r.keeper, r.spared(), time.Now()
	l := k.lockLedger(r.workspace)
	defer l.mu.Unlock()
	var refusal error
	var count *atomic.Int64
	var unsure, behind bool
	for i := range r.claims {
		c := &r.claims[i]
		c.account = l.account(k.store, c.region)
		used := c.account.live.Usage()
		over := used.Bytes + c.account.past - c.quota.bytes
		if over > 0 && c.account.past > 0 {
			k.chores.trim(r.workspace)
		}
		if spared {
			continue
		}
		if refusal == nil {
			count, refusal = c.judge(&k.refused, used, now)
		}
		unsure = unsure || c.exceeds(used.Plus(c.account.reserved))
		behind = behind || c.account.past > 0 && (over > c.quota.bytes/overshoot || over > 0 && c.exceeds(used))
	}
	switch {
	case behind && !waited:
		return l.trimmed.await(), true, nil
	case refusal != nil:
		count.Add(1)
		return nil, false, refusal
	case unsure:
		return l.settled.await(), false, nil
	}
	for i := range r.claims {
		r.claims[i].take(now, spared)
	}
	r.ledger = l
	return nil, false, nil
}

func (c *claim) exceeds(used state.Usage) bool { return c.exceedsBytes(used) || c.exceedsObjects(used) }

func (c *claim) exceedsBytes(used state.Usage) bool {
	return c.shown.Bytes > 0 && used.Bytes+c.stored.Bytes > c.bytes
}

func (c *claim) exceedsObjects(used state.Usage) bool {
	return c.shown.Objects > 0 && used.Objects+c.stored.Objects > c.quota.objects
}

// judge returns the refusal of a claim that does not fit even if no other write is under way, and where to count it.
func (c *claim) judge(counts *refusals, used state.Usage, now time.Time) (*atomic.Int64, error) {
	if d := c.account.debts[c.quota.id]; d.bytes > 0 && d.rate != c.quota.rate {
		c.account.debts[c.quota.id] = debt{d.left(now), c.quota.rate, now}
	}
	switch owed := c.account.debts[c.quota.id].left(now); {
	case c.exceedsObjects(used):
		return &counts.objects, c.tooManyObjects(used)
	case c.exceedsBytes(used):
		return &counts.bytes, c.tooManyBytes(used)
	case c.quota.rate > 0 && c.shown.Bytes >= 0 && owed > c.quota.rate:
		return &counts.rate, c.tooFast(owed)
	}
	return nil, nil
}

func (c *claim) take(now time.Time, spared bool) {
	a := c.account
	if a.holders++; c.first {
		a.reserved = a.reserved.Plus(c.growth())
	}
	if c.quota.rate == 0 {
		return
	}
	if a.debts == nil {
		a.debts = map[id]debt{}
	}
	owed := a.debts[c.quota.id].left(now)
	if c.charged = c.written; (spared || c.shown.Bytes < 0) && owed/debtSeconds > c.quota.rate {
		c.charged = 0
	}
	a.debts[c.quota.id] = debt{owed + c.charged, c.quota.rate, now}
}

// Settle implements state.Reservation.
func (r *reservation) Settle(stored bool) {
	r.settleClaims(stored)
	r.keeper.server.settle(r, stored)
	if stored && (r.ledger != nil || len(r.quotas) > 0) {
		r.keeper.chores.report(r.workspace, r.quotas)
	}
}

func (r *reservation) settleClaims(stored bool) {
	l := r.ledger
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range r.claims {
		c := &r.claims[i]
		a := c.account
		if a.holders--; c.first {
			a.reserved = a.reserved.Minus(c.growth())
		}
		if c.first && stored {
			a.past, a.added = a.past+c.replaced, a.added+c.replaced
		}
		if d, owes := a.debts[c.quota.id]; owes && !stored {
			d.bytes -= c.charged
			a.debts[c.quota.id] = d
		}
	}
	l.settled.fire()
}

// lockLedger returns the ledger of a workspace, locked.
func (k *Keeper) lockLedger(workspace int64) *ledger {
	for {
		found, ok := k.ledgers.Load(workspace)
		if !ok {
			found, _ = k.ledgers.LoadOrStore(workspace, &ledger{accounts: map[state.Region]*account{}})
			k.chores.report(workspace, nil)
		}
		l := found.(*ledger)
		if l.mu.Lock(); !l.closed {
			return l
		}
		l.mu.Unlock()
	}
}

func (l *ledger) account(store *state.Store, region state.Region) *account {
	a := l.accounts[region]
	if a == nil {
		a = &account{live: store.Tally(region)}
		l.accounts[region] = a
	}
	a.idle = false
	return a
}

// sweepLedgers drops the accounts that no write has used since the last sweep, and reports whether any is left.
func (k *Keeper) sweepLedgers(now time.Time) (left bool) {
	for workspace, found := range k.ledgers.Range {
		l := found.(*ledger)
		l.mu.Lock()
		for region, a := range l.accounts {
			maps.DeleteFunc(a.debts, func(_ id, d debt) bool { return d.rate == 0 || d.left(now) == 0 })
			if a.idle && a.holders == 0 && len(a.debts) == 0 {
				a.live.Stop()
				delete(l.accounts, region)
			}
			a.idle = true
		}
		if l.closed = len(l.accounts) == 0; l.closed {
			l.trimmed.fire()
			k.ledgers.Delete(workspace)
		}
		left = left || !l.closed
		l.mu.Unlock()
	}
	return left
}
