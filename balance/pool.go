package balance

import (
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// serviceSource names, among the sources of learnt addresses, the Service. The others are given endpoints.
const serviceSource = "service"

// endpoint is a server and what is known of it.
type endpoint struct {
	target
	// requests and streams count what is open on it.
	requests, streams atomic.Int64

	// The rest is guarded by the pool's mutex.
	local bool
	// out is until when it is ejected. Its share then grows to the whole within the pool's settle time.
	out time.Time
	// failing is since when it has failed, or zero.
	failing time.Time
	// busy is until when it has asked, by Retry-After, to be left alone.
	busy    time.Time
	tenants map[*tenant]struct{}
}

// tenant is something long-lived on an endpoint that would be better off on another when this one fails.
type tenant struct {
	// leave is called under the pool's mutex, perhaps more than once.
	leave func()
	// costly says that leaving breaks work under way, so it waits until the endpoint is silent or stays unready.
	costly bool
}

// pool holds the endpoints, and chooses among them. It does no I/O.
type pool struct {
	policy Policy
	settle time.Duration
	logger *slog.Logger
	// changed has a signal when the set of endpoints may differ from the last that all returned.
	changed chan struct{}

	mu        sync.Mutex
	given     []target
	learnt    map[string][]string
	endpoints []*endpoint
	random    *rand.Rand
}

func newPool(policy Policy, settle time.Duration, logger *slog.Logger) *pool {
	return &pool{
		policy: policy, settle: settle, logger: logger, changed: make(chan struct{}, 1),
		learnt: map[string][]string{}, random: rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())),
	}
}

func (p *pool) setGiven(targets []target) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !slices.Equal(p.given, targets) {
		p.given = targets
		p.rebuild()
	}
}

// setLearnt replaces the addresses from one source, and reports whether they differ.
func (p *pool) setLearnt(source string, addresses []string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if slices.Equal(p.learnt[source], addresses) {
		return false
	}
	p.learnt[source] = addresses
	p.rebuild()
	return true
}

func (p *pool) sources() (given []target, learnt map[string][]string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.given, maps.Clone(p.learnt)
}

// rebuild derives the endpoints from their sources. The given ones never leave, so a learnt list that is
// wrong cannot cut the client off.
func (p *pool) rebuild() {
	before := map[target]*endpoint{}
	for _, e := range p.endpoints {
		before[e.target] = e
	}
	p.endpoints = nil
	seen := map[string]bool{}
	add := func(t target, local bool, out time.Time) {
		if seen[t.address] {
			return
		}
		e := before[t]
		if e == nil {
			e = &endpoint{target: t, out: out, tenants: map[*tenant]struct{}{}}
		}
		seen[t.address], e.local = true, local
		p.endpoints = append(p.endpoints, e)
	}
	for i, t := range p.given {
		if len(p.learnt[t.address]) == 0 {
			add(t, i == 0, time.Time{})
		}
		for _, address := range p.learnt[t.address] {
			add(t.at(address), i == 0, time.Time{})
		}
	}
	// The Service's addresses may be out of this client's reach, so each stays out until a check has passed.
	for _, address := range p.learnt[serviceSource] {
		add(target{address: address, host: address, name: serviceName}, false, time.Now().Add(p.settle))
	}
	select {
	case p.changed <- struct{}{}:
	default:
	}
}

func (p *pool) all() []*endpoint {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.endpoints
}

// standing ranks endpoints for one request. A lower one always wins.
type standing int

const (
	preferred standing = iota
	healthy
	// returning is an endpoint whose share, which is still growing, this request is not part of.
	returning
	busy
	ejected
)

// pick returns the best endpoint that has not been tried, or nil if all have. It may be an ejected one.
func (p *pool) pick(now time.Time, stream bool, tried []*endpoint) (best *endpoint, rank standing) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var least, ties int64
	for _, e := range p.endpoints {
		if slices.Contains(tried, e) {
			continue
		}
		s, load := p.standing(e, now), e.load(stream).Load()
		switch {
		case best == nil || s < rank || s == rank && load < least:
			best, rank, least, ties = e, s, load, 1
		case s == rank && load == least:
			if ties++; p.random.Int64N(ties) == 0 {
				best = e
			}
		}
	}
	return best, rank
}

func (p *pool) standing(e *endpoint, now time.Time) standing {
	switch back := now.Sub(e.out); {
	case back < 0:
		return ejected
	case now.Before(e.busy):
		return busy
	case back < p.settle && back < time.Duration(p.random.Int64N(int64(p.settle))):
		return returning
	case e.local && p.policy == LocalFirst:
		return preferred
	}
	return healthy
}

func (e *endpoint) load(stream bool) *atomic.Int64 {
	if stream {
		return &e.streams
	}
	return &e.requests
}

// eject takes an endpoint out after a failure.
func (p *pool) eject(e *endpoint, now time.Time, cause error) {
	p.mu.Lock()
	news := e.failing.IsZero()
	if e.out = now.Add(p.settle); news {
		e.failing = now
	}
	p.mu.Unlock()
	if news {
		p.logger.Warn("an endpoint is out", "endpoint", e.address, "cause", cause)
	}
}

// admit lets an endpoint return after a good health check.
func (p *pool) admit(e *endpoint, now time.Time) {
	p.mu.Lock()
	news := !e.failing.IsZero()
	if now.Before(e.out) {
		e.out = now
	}
	e.failing = time.Time{}
	p.mu.Unlock()
	if news {
		p.logger.Info("an endpoint is back", "endpoint", e.address)
	}
}

// rest keeps requests from an endpoint that is well, but has asked for a pause.
func (p *pool) rest(e *endpoint, until time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	e.busy = until
}

// lodge records a tenant, until the result is called.
func (p *pool) lodge(e *endpoint, t *tenant) (forget func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	e.tenants[t] = struct{}{}
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(e.tenants, t)
	}
}

// vacate sends the tenants of an ejected endpoint away, provided that they have somewhere to go.
func (p *pool) vacate(e *endpoint, now time.Time, silent bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !slices.ContainsFunc(p.endpoints, func(other *endpoint) bool { return !now.Before(other.out) }) {
		return
	}
	for t := range e.tenants {
		if !t.costly || silent || now.Sub(e.failing) >= p.settle {
			t.leave()
		}
	}
}
