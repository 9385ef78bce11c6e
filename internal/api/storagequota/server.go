package storagequota

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/storage"
)

const (
	// By default live objects may take a memoryPart of the memory. The collector needs as much again, and requests the rest.
	memoryPart = 4
	// A quarter of the store's room, and at most mostSpare, is left for what cannot be refused.
	mostSpare = 256 << 20
	// The server is measured again after at most mostUnmeasured bytes have been written, or upon a write after staleAfter.
	// A refusal does not rest on a measurement that is older than freshFor, nor on one of the store's room that began
	// before the write.
	mostUnmeasured  = 64 << 20
	leastUnmeasured = 64 << 10
	staleAfter      = 30 * time.Second
	freshFor        = time.Second
	// A cramped store takes rewrites only of objects up to smallBytes, such as Leases.
	smallBytes = 2 << 10
	// lastPart of the limit is kept for the workspaces that hold less than that.
	lastPart = 10

	noRoom = "all that its store has room for"
)

// bound is a limit, with what sets it and how to raise it.
type bound struct {
	bytes         int64
	cause, remedy string
}

func (b bound) or(other bound) bound {
	if other.bytes < b.bytes {
		return other
	}
	return b
}

// limits are the server's.
type limits struct {
	// live is for live objects, and total for them and history together.
	live, total bound
	// cramped is set if the store has used up half of what was to be left, as by versions that it has yet to drop.
	cramped bool
}

// server is the account of the whole server.
type server struct {
	keeper *Keeper
	wake   chan struct{}

	mu sync.Mutex
	limits
	reserved int64
	// The server is measured again once written reaches step. Both are 0 at first, so the first write waits for that.
	written, step int64
	measuredAt    time.Time
	// begun and ended count the measurements.
	begun, ended int64

	settled, measured signal
}

func (s *server) reserve(r *reservation, waited bool) (wait <-chan struct{}, measuring bool, err error) {
	store, d := s.keeper.store, &r.whole
	s.mu.Lock()
	defer s.mu.Unlock()
	// The operator can always set a quota.
	if !r.spared() && (r.workspace != 0 || len(r.quotas) == 0) {
		used, grows, age := store.LiveBytes(), d.shown.Bytes > 0, time.Since(s.measuredAt)
		limit := r.stretch(s.live.bytes)
		full := grows && used+d.stored.Bytes > limit
		cramped := s.cramped && d.shown.Bytes >= 0 && d.written > smallBytes
		if age > staleAfter {
			notify(s.wake)
		}
		r.measurement = cmp.Or(r.measurement, s.begun+1)
		doubtful := s.ended < r.measurement && (cramped || full && (age > freshFor || s.live.cause == noRoom))
		switch {
		case doubtful || !waited && s.written >= 2*s.step:
			notify(s.wake)
			return s.measured.await(), true, nil
		case full:
			s.keeper.refused.server.Add(1)
			return nil, false, serverFull(s.live, used, d.stored.Bytes)
		case cramped:
			s.keeper.refused.server.Add(1)
			return nil, false, storeCramped()
		case grows && used+s.reserved+d.stored.Bytes > limit:
			return s.settled.await(), false, nil
		case grows && r.workspace != 0 && used+s.reserved+d.stored.Bytes > limit-s.live.bytes/lastPart:
			if err := s.judgeShare(r); err != nil {
				return nil, false, err
			}
		}
	}
	r.held = d.growth().Bytes
	s.reserved += r.held
	return nil, false, nil
}

// judgeShare keeps a large workspace from taking the last of the server.
func (s *server) judgeShare(r *reservation) error {
	l := s.keeper.lockLedger(r.workspace)
	defer l.mu.Unlock()
	if own := l.account(s.keeper.store, state.Region{Workspace: r.workspace}).live.Usage().Bytes; own+r.whole.stored.Bytes > s.live.bytes/lastPart {
		s.keeper.refused.server.Add(1)
		return serverNearlyFull(s.live, own)
	}
	return nil
}

func (s *server) settle(r *reservation, stored bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reserved -= r.held
	s.settled.fire()
	if stored {
		// Before the first measurement only the server itself has written, and start-up is not to wait for anything.
		if s.written += r.whole.written; s.written >= s.step && s.step > 0 {
			notify(s.wake)
		}
	}
}

func (s *server) run(ctx context.Context) {
	for failing := false; ; {
		select {
		case <-s.wake:
		case <-ctx.Done():
			return
		}
		began := time.Now()
		err := s.measure(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			s.keeper.logger.Warn("cannot keep the history within the storage limit", "error", err)
		}
		failing = err != nil
		pause(ctx, min(time.Since(began), freshFor/10)) // Refusals are not to keep a core busy.
	}
}

// measure works out the limits, trims the history to fit them, and releases the writers who wait. If it fails, the
// limits that need no store still hold.
func (s *server) measure(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, choreTimeout)
	defer cancel()
	s.mu.Lock()
	written := s.written
	s.begun++
	s.mu.Unlock()

	k := s.keeper
	pasts, err := k.store.Trimmable(ctx, storage.AllWorkspaces)
	live, past := k.store.LiveBytes(), sum(pasts)
	limits, spaceErr := k.limits(ctx, live+past)
	if live+past+mostUnmeasured/overshoot > limits.total.bytes && k.options.Space != nil {
		spaceErr = k.store.Tidy(ctx)
		limits, _ = k.limits(ctx, live+past)
	}
	total := limits.total
	if allowed := max(total.bytes-live, 0); err == nil && past > allowed {
		past = allowed - allowed/overshoot
		trim := func() error { return k.trimLargest(ctx, pasts, past) }
		if total.cause == noRoom {
			err = k.store.Sparingly(ctx, trim)
		} else {
			err = trim()
		}
		if limits.cramped {
			after, err := k.limits(ctx, live+past)
			limits.cramped = err != nil || after.cramped
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.limits, s.measuredAt, s.written = limits, time.Now(), s.written-written
	s.step = min(max((total.bytes-live-past)/4, total.bytes/(4*overshoot), leastUnmeasured), mostUnmeasured)
	s.ended++
	s.measured.fire()
	return cmp.Or(err, spaceErr)
}

// limits works them out, given how many bytes live objects and history now take.
func (k *Keeper) limits(ctx context.Context, stored int64) (_ limits, err error) {
	const raise = "raise --storage-limit"
	live, total, cramped := bound{bytes: unlimited}, bound{bytes: unlimited}, false
	if k.options.Limit > 0 {
		total = bound{k.options.Limit, "as configured", raise}
	} else if live = (bound{k.memory() / memoryPart, "a quarter of its memory", "add memory, or " + raise}); k.options.InMemory {
		total = live
	}
	if k.options.Space != nil {
		var space storage.Space
		if space, err = k.options.Space(ctx); err == nil {
			if space.Share > 0 && k.options.Limit == 0 {
				total = total.or(bound{space.Share, "its share of a store that others use too", raise})
			}
			// A byte may take more than a byte there. Each measurement gives out half of what is left, and so comes closer.
			spare := min((space.Used+space.Free)/4, mostSpare)
			cramped = space.Free < spare/2
			total = total.or(bound{max(stored+(space.Free-spare)/2, 0), noRoom, "give the store more room"})
		}
	}
	return limits{live.or(total), total, cramped}, err
}

// trimLargest brings the history down to so many bytes. It takes from the workspaces that have the most, down to one
// level, so that the writes of one do not cost the others their past.
func (k *Keeper) trimLargest(ctx context.Context, pasts []storage.Past, keep int64) error {
	var groups [][]storage.Past
	for _, group := range byWorkspace(pasts) {
		groups = append(groups, group)
	}
	slices.SortFunc(groups, func(a, b []storage.Past) int { return cmp.Compare(sum(a), sum(b)) })
	for i, group := range groups {
		kept := min(sum(group), keep/int64(len(groups)-i))
		if keep -= kept; kept < sum(group) {
			if err := k.store.TrimOldest(ctx, group, kept); err != nil {
				return err
			}
		}
	}
	return nil
}

func sum(pasts []storage.Past) (bytes int64) {
	for i := range pasts {
		bytes += pasts[i].Bytes
	}
	return bytes
}

func byWorkspace(pasts []storage.Past) map[int64][]storage.Past {
	groups := map[int64][]storage.Past{}
	for _, p := range pasts {
		groups[p.Workspace] = append(groups[p.Workspace], p)
	}
	return groups
}

// notify leaves a signal in a channel of capacity one, unless one is there.
func notify(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}
