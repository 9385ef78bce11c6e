package flow

import (
	"cmp"
	"slices"
	"time"
)

const (
	// A flow is light while it uses no more than lightRate of a core, with at most lightRequests running at once.
	// All light flows of a level may use an eighth of the cores, of a workspace a quarter, and of the server half.
	lightRate     = 1.0 / 8
	lightBurst    = 20 * time.Millisecond
	lightRequests = 4

	// For companyTime after a light request, the seated ones are held to half of the cores.
	companyTime = 3 * time.Second
	pacedBurst  = 2 * time.Millisecond

	// ceilingBurst lets short bursts pass a ceiling. The events that one flow causes may take a quarter of the cores.
	ceilingBurst = 100 * time.Millisecond

	// A request that has had a seat for seatTime goes on without it, and a stretch of running counts for at most
	// longestStretch: it may be waiting for something without having said so.
	seatTime       = 50 * time.Millisecond
	longestStretch = 250 * time.Millisecond

	// requestWork is what a request costs outside its handler.
	requestWork = 20 * time.Microsecond
	// Requests cost something before they get here. Those that are refused, or that find a crowd of their flow waiting
	// while there is company, are to arrive a crowdGap apart. Nothing is held back for that for longer than longestGap.
	crowd      = 100
	crowdGap   = 500 * time.Microsecond
	longestGap = 25 * time.Millisecond
	// mostRequests bounds those of a workspace that are queued or under way, whatever its levels allow.
	mostRequests = 10_000
)

// phase is where a request is.
type phase uint8

const (
	outside phase = iota // It has not arrived, was refused, or has left.
	waiting
	running
	paused
)

// request is what the scheduler knows of one.
type request struct {
	flow  *node
	phase phase
	// begun is set once it has run, and counts while it is among those under way.
	begun, counts bool
	// light tells how its latest stretch began: without waiting, or on a seat. seated is set while it has one.
	light, seated bool
	// since is when it began to wait or to run, and began when it first ran.
	since, began instant
	// advanced is how long its flow is held back for a write of its own that is not stored yet.
	advanced time.Duration

	ahead, behind *request
	// wake, if set, is told when it gets a seat.
	wake chan struct{}
}

// refusal is why a request gets 429, in the words of the standard metric.
type refusal string

const (
	queueFull        refusal = "queue-full"
	concurrencyLimit refusal = "concurrency-limit"
	timedOut         refusal = "time-out"
	cancelled        refusal = "cancelled"
)

// class is where a request belongs.
type class struct {
	workspace     int64
	schema        *schema
	distinguisher string
}

// scheduler decides which requests run. It does no I/O, takes no lock and reads no clock. After any other call,
// dispatch hands out the seats.
type scheduler struct {
	cores int
	root  node
	nodes map[address]*node

	seated []*request
	paced  meter
	// company has the last two light flows, the latest first.
	company [2]visit

	parked   []*node
	unparkAt instant

	load    load
	tallies map[labels]*tally
}

type visit struct {
	flow  *node
	until instant
}

func newScheduler(cores int) *scheduler {
	half := float64(cores) / 2
	return &scheduler{
		cores: cores, root: node{light: newMeter(half, 8*lightBurst)}, nodes: map[address]*node{},
		paced: newMeter(half, pacedBurst), unparkAt: never, tallies: map[labels]*tally{},
	}
}

// node finds or makes a node, and those above it.
func (s *scheduler) node(a address) *node {
	if n := s.nodes[a]; n != nil {
		return n
	}
	n, quarter := &node{weight: 1, index: -1}, float64(s.cores)/4
	switch a.depth {
	case workspaceDepth:
		n.parent, n.light = &s.root, newMeter(quarter, 4*lightBurst)
	case levelDepth:
		n.parent = s.node(address{workspace: a.workspace, depth: workspaceDepth})
		n.light, n.ceiling = newMeter(0, 2*lightBurst), newMeter(0, ceilingBurst)
	case flowDepth:
		n.parent = s.node(address{workspace: a.workspace, level: a.level, depth: levelDepth})
		n.light, n.ceiling = newMeter(lightRate, lightBurst), newMeter(quarter, ceilingBurst)
	}
	n.parent.children++
	s.nodes[a] = n
	return n
}

// flowOf returns the flow of a class, with the latest settings of its level.
func (s *scheduler) flowOf(c class) *node {
	l := c.schema.level
	f := s.node(address{c.workspace, l.name, c.schema.name, c.distinguisher, flowDepth})
	if f.level != l {
		f.level, f.tally = l, s.tally(c.schema.labels)
		n, cores := f.parent, float64(s.cores)
		n.level, n.weight, n.ceiling.rate, n.light.rate = l, l.weight, l.ceiling*cores, min(cmp.Or(l.ceiling, 1), lightRate)*cores
		f.refresh()
	}
	return f
}

// arrive lets a request run, puts it in line, or returns why it does neither. If gap is set, the client's next requests
// should not be read for so long.
func (s *scheduler) arrive(now instant, r *request, c class) (why refusal, gap time.Duration) {
	f := s.flowOf(c)
	l := f.level
	light := s.passes(now, f, f.fresh.first != nil || f.underWay >= l.concurrency)
	if !light && !l.free && !l.delivers {
		if why = f.full(); why != "" || f.queued >= crowd && s.inCompany(now) {
			f.spaced = min(max(f.spaced, now)+crowdGap, now+longestGap)
			gap = f.spaced - now
		}
		if why != "" {
			f.tally.refuse(why, 0)
			return why, gap
		}
	}
	*r = request{flow: f, since: now}
	f.holders++
	if light || l.free {
		s.start(now, r, true)
		return "", 0
	}
	r.phase = waiting
	f.tally.queued++
	f.count(1, 0)
	f.fresh.push(r)
	f.refresh()
	return "", gap
}

// full returns why a flow has no room for one more request to wait, if it has none.
func (n *node) full() refusal {
	l, workspace := n.level, n.parent.parent
	switch {
	case l.flowQueue == 0 && n.queued+n.underWay >= l.concurrency:
		return concurrencyLimit
	case l.flowQueue > 0 && (n.queued >= l.flowQueue || n.parent.queued >= l.levelQueue),
		workspace.queued+workspace.underWay >= mostRequests:
		return queueFull
	}
	return ""
}

// passes reports whether a request of a flow may run without a seat, given whether others are in line before it.
func (s *scheduler) passes(now instant, f *node, behind bool) bool {
	light := !behind && f.passing < lightRequests && f.light.ready(now) && f.ceiling.ready(now)
	if !f.level.delivers {
		s.noteCompany(now, f, light)
	}
	for n := f.parent; n != nil && light; n = n.parent {
		light = n.light.ready(now)
	}
	return light
}

// noteCompany keeps track of whether there is anyone to keep cores free for. A flood begins with light requests too,
// and is no company for itself.
func (s *scheduler) noteCompany(now instant, f *node, light bool) {
	switch c := &s.company; {
	case light && c[0].flow == f:
		c[0].until = now + companyTime
	case light:
		c[0], c[1] = visit{f, now + companyTime}, c[0]
	case c[0].flow == f:
		c[0], c[1] = c[1], visit{}
	case c[1].flow == f:
		c[1] = visit{}
	}
}

func (s *scheduler) inCompany(now instant) bool { return now < s.company[0].until }

// start begins a stretch of running.
func (s *scheduler) start(now instant, r *request, light bool) {
	f, waited := r.flow, now-r.since
	r.phase, r.since, r.light = running, now, light
	if light {
		f.passing++
	} else {
		r.seated, s.seated = true, append(s.seated, r)
	}
	f.tally.running++
	if !r.begun {
		r.begun, r.counts, r.began = true, true, now
		f.count(0, 1)
		f.tally.begin(waited)
		s.charge(now, now, r, requestWork)
	}
}

// pause ends a stretch of running, if there is one, and charges it.
func (s *scheduler) pause(now instant, r *request) {
	if r.phase != running {
		return
	}
	r.phase = paused
	r.flow.tally.running--
	if r.light {
		r.flow.passing--
	}
	s.unseat(r)
	stretch := min(now-r.since, longestStretch)
	s.charge(now-stretch, now, r, stretch)
}

func (s *scheduler) unseat(r *request) {
	if r.seated {
		i := slices.Index(s.seated, r)
		r.seated, s.seated = false, slices.Delete(s.seated, i, i+1)
	}
}

// resume lets a paused request go on at once, without a seat. It is charged as before.
func (s *scheduler) resume(now instant, r *request) {
	if r.phase != paused {
		return
	}
	r.phase, r.since = running, now
	r.flow.tally.running++
	if r.light {
		r.flow.passing++
	}
}

// requeue lets a request go on as a new one would, but ahead of those of its flow, and never refuses it.
func (s *scheduler) requeue(now instant, r *request) {
	s.pause(now, r)
	f := r.flow
	if s.passes(now, f, f.resumed.first != nil) || f.level.free {
		s.start(now, r, true)
		return
	}
	r.phase, r.since = waiting, now
	f.resumed.push(r)
	f.refresh()
}

// charge counts work that a request has done between two times.
func (s *scheduler) charge(began, now instant, r *request, work time.Duration) {
	f := r.flow
	s.load.add(now, work)
	f.load.add(now, work)
	f.light.charge(began, now, work)
	if f.level.free {
		return
	}
	f.parent.ceiling.charge(began, now, work)
	if !r.light && s.inCompany(now) {
		s.paced.charge(began, now, work)
	}
	for n := f; n.parent != nil; n = n.parent {
		if r.light {
			n.parent.light.charge(began, now, work)
		}
		// Only seats move a clock. Light work at a quiet time would pile up, and be held against the node much later.
		if !r.light || len(n.parent.backlog) > 0 {
			n.advance(work)
		}
	}
}

// cause counts work that a request has left to others, which will be charged as they do it. It holds back only the
// request's own flow.
func (s *scheduler) cause(now instant, r *request, work time.Duration) {
	if f := r.flow; !f.level.free {
		r.advanced += f.ceiling.charge(now, now, work)
	}
}

// refund takes back what cause has counted for a write that was not stored.
func (s *scheduler) refund(r *request) {
	f := r.flow
	if f.ceiling.due -= r.advanced; f.parked {
		s.unparkAt = min(s.unparkAt, f.ceiling.due)
	}
	r.advanced = 0
}

// withdraw takes a waiting request out of its line.
func (s *scheduler) withdraw(r *request) {
	f := r.flow
	if r.phase = paused; r.begun {
		f.resumed.remove(r)
	} else {
		f.fresh.remove(r)
		f.count(-1, 0)
		f.tally.queued--
	}
}

// giveUp ends a request's wait. One that has not begun is thereby refused.
func (s *scheduler) giveUp(now instant, r *request, why refusal) {
	s.withdraw(r)
	r.flow.refresh()
	if !r.begun {
		r.flow.tally.refuse(why, now-r.since)
		s.leave(now, r)
	}
}

// detach pauses a request, and no longer counts it among those under way.
func (s *scheduler) detach(now instant, r *request) {
	if s.pause(now, r); r.counts {
		r.counts = false
		r.flow.count(0, -1)
		r.flow.tally.end(now - r.began)
		r.flow.refresh()
	}
}

// leave ends a request that is not waiting.
func (s *scheduler) leave(now instant, r *request) {
	s.detach(now, r)
	r.flow.holders--
	r.phase, r.flow = outside, nil
}

// dispatch gives out the seats that are free, and returns when it has to be called again if nothing else happens.
func (s *scheduler) dispatch(now instant) (again instant) {
	if s.unparkAt <= now {
		s.unpark(now)
	}
	seats, company := s.cores, s.inCompany(now)
	if company {
		seats = max(1, seats/2)
	}
	for len(s.root.backlog) > 0 {
		switch {
		case len(s.seated) >= seats:
			if due := s.seated[0].since + seatTime; due > now {
				return min(s.unparkAt, due)
			}
			s.unseat(s.seated[0])
		case company && !s.paced.ready(now):
			return min(s.unparkAt, s.paced.due, s.company[0].until)
		default:
			s.seatNext(now)
		}
	}
	return s.unparkAt
}

// seatNext seats the request that is next in order, or parks the node that it finds over its ceiling on the way.
func (s *scheduler) seatNext(now instant) {
	f := &s.root
	for len(f.backlog) > 0 {
		if f = f.backlog[0]; !f.ceiling.ready(now) {
			f.parked, s.parked, s.unparkAt = true, append(s.parked, f), min(s.unparkAt, f.ceiling.due)
			f.refresh()
			return
		}
	}
	for n := f; n.parent != nil; n = n.parent {
		n.parent.clock = n.tag
	}
	r := cmp.Or(f.resumed.first, f.fresh.first)
	s.withdraw(r)
	s.start(now, r, false)
	f.refresh()
	if r.wake != nil {
		close(r.wake)
		r.wake = nil
	}
}

func (s *scheduler) unpark(now instant) {
	s.unparkAt = never
	s.parked = slices.DeleteFunc(s.parked, func(n *node) bool {
		if n.parked = !n.ceiling.ready(now); n.parked {
			s.unparkAt = min(s.unparkAt, n.ceiling.due)
		}
		n.refresh()
		return !n.parked
	})
}

// sweep forgets the nodes that have no request and owe nothing, and tells of each workspace among them.
func (s *scheduler) sweep(now instant, forgotten func(workspace int64)) {
	for d := flowDepth; d >= workspaceDepth; d-- {
		for a, n := range s.nodes {
			if a.depth != d || n.holders+n.children > 0 || n.parked || !n.light.rested(now) || !n.ceiling.rested(now) {
				continue
			}
			delete(s.nodes, a)
			if n.parent.children--; d == workspaceDepth {
				forgotten(a.workspace)
			}
		}
	}
	if len(s.nodes) == 0 {
		s.nodes = map[address]*node{} // A map never shrinks.
	}
}

// busy is the part of the cores that the last second's requests took.
func (s *scheduler) busy(now instant) float64 { return min(s.load.cores(now)/float64(s.cores), 1) }
