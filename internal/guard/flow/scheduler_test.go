package flow

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/flowcontrol/v1"
)

// world runs clients against a scheduler on a clock of its own.
type world struct {
	*scheduler
	now     instant
	callers []*caller
}

// client is some callers in one flow, each of which sends a request, rests, and sends the next.
type client struct {
	class
	callers int
	// A request computes for work, then waits for something else for idle, and leaves caused to others.
	work, idle, caused, rest time.Duration

	done, refused int
	longestWait   time.Duration
}

type caller struct {
	*client
	request
	arrived, due instant
	working      bool
}

func newWorld(cores int, clients ...*client) *world {
	w := &world{scheduler: newScheduler(cores)}
	for _, c := range clients {
		w.add(c)
	}
	return w
}

func (w *world) add(c *client) {
	for range c.callers {
		w.callers = append(w.callers, &caller{client: c, due: w.now})
	}
}

// run lets time pass, and returns with the clients' counts for that time.
func (w *world) run(length time.Duration) {
	for _, c := range w.callers {
		c.done, c.refused, c.longestWait = 0, 0, 0
	}
	for end := w.now + length; w.now < end; {
		for _, c := range w.callers {
			if c.due <= w.now {
				w.step(c)
			}
		}
		next := min(w.dispatch(w.now), end)
		for _, c := range w.callers {
			if c.phase == running && !c.working {
				c.working, c.due, c.longestWait = true, w.now+c.work, max(c.longestWait, w.now-c.arrived)
			}
			next = min(next, c.due)
		}
		w.now = max(next, w.now)
	}
}

func (w *world) step(c *caller) {
	switch c.phase {
	case outside:
		c.arrived, c.due = w.now, never
		if why, _ := w.arrive(w.now, &c.request, c.class); why != "" {
			c.refused, c.due = c.refused+1, w.now+time.Second
		}
	case running:
		w.pause(w.now, &c.request)
		w.cause(w.now, &c.request, c.caused)
		c.working, c.due = false, w.now+c.idle
	case paused:
		w.leave(w.now, &c.request)
		c.done, c.due = c.done+1, w.now+c.rest
	}
}

// cores returns how many a client kept busy over a time.
func (c *client) cores(over time.Duration) float64 {
	return (time.Duration(c.done) * (c.work + requestWork)).Seconds() / over.Seconds()
}

func in(workspace int64, l *level, user string) class {
	return class{workspace, &schema{name: l.name, level: l}, user}
}

func weighing(name string, weight float64) *level {
	l := unlimited(name)
	l.weight = weight
	return l
}

func flood(c class) *client { return &client{class: c, callers: 8, work: 2 * time.Millisecond} }

func renewer(c class) *client {
	return &client{class: c, callers: 1, work: 100 * time.Microsecond, rest: 100 * time.Millisecond}
}

func near(t *testing.T, what string, got, want float64) {
	t.Helper()
	if math.Abs(got-want) > 0.1*want {
		t.Errorf("%s: got %.3f, want about %.3f", what, got, want)
	}
}

const aWhile = 2 * time.Second

func TestAFloodAloneGetsEveryCoreAndInCompanyHalf(t *testing.T) {
	l := unlimited("all")
	flooder, other := flood(in(0, l, "flooder")), renewer(in(0, l, "other"))
	w := newWorld(4, flooder)
	w.run(aWhile)
	near(t, "alone", flooder.cores(aWhile), 4)
	near(t, "busy", w.busy(w.now), 1)
	w.add(other)
	w.run(aWhile)
	near(t, "in company", flooder.cores(aWhile), 2)
	if other.longestWait != 0 || other.done == 0 {
		t.Errorf("the light client made %d requests, and waited for up to %s", other.done, other.longestWait)
	}
}

func TestWorkspacesShareEvenlyWhateverTheirLevelsAndFlows(t *testing.T) {
	for seed := range uint64(8) {
		random := rand.New(rand.NewPCG(seed, 0))
		w, byWorkspace := newWorld(2), make([][]*client, 2+random.IntN(3))
		for workspace := range byWorkspace {
			for i := range 1 + random.IntN(6) {
				l := weighing(fmt.Sprint("level", i), math.Pow(10, -2*random.Float64()))
				c := &client{class: in(int64(workspace+2), l, "user"), callers: 6, work: time.Duration(1+random.IntN(8)) * time.Millisecond}
				byWorkspace[workspace] = append(byWorkspace[workspace], c)
				w.add(c)
			}
		}
		w.run(time.Second)
		w.run(aWhile)
		var shares []float64
		for _, clients := range byWorkspace {
			var cores float64
			for _, c := range clients {
				cores += c.cores(aWhile)
			}
			shares = append(shares, cores)
		}
		near(t, fmt.Sprintf("seed %d, the largest of %.2f", seed, shares), slices.Max(shares), slices.Min(shares))
	}
}

func TestLevelsShareByWeightAndFlowsByCostNotByCount(t *testing.T) {
	high, low := weighing("high", 0.3), weighing("low", 0.1)
	many := &client{class: in(0, high, "many"), callers: 40, work: time.Millisecond}
	dear := &client{class: in(0, high, "dear"), callers: 3, work: 10 * time.Millisecond}
	lowly := flood(in(0, low, "lowly"))
	newWorld(2, many, dear, lowly).run(aWhile)
	near(t, "many cheap requests", many.cores(aWhile), 0.75)
	near(t, "a few dear ones", dear.cores(aWhile), 0.75)
	near(t, "the low level", lowly.cores(aWhile), 0.5)
}

func TestALevelBorrowsWhatOthersLendUpToItsLimit(t *testing.T) {
	limited := func(shares, lendable int32, borrowing *int32) *v1.PriorityLevelConfiguration {
		return &v1.PriorityLevelConfiguration{Spec: v1.PriorityLevelConfigurationSpec{Limited: &v1.LimitedPriorityLevelConfiguration{
			NominalConcurrencyShares: &shares, LendablePercent: &lendable, BorrowingLimitPercent: borrowing,
		}}}
	}
	for _, c := range []struct {
		lendable  int32
		borrowing *int32
		cores     float64
	}{{100, nil, 4}, {50, nil, 2.5}, {0, nil, 1}, {100, new(int32(50)), 1.5}, {100, new(int32(0)), 1}} {
		levels := divide(map[string]*v1.PriorityLevelConfiguration{"busy": limited(10, 0, c.borrowing), "idle": limited(30, c.lendable, nil)}, true)
		flooder := flood(in(0, levels["busy"], "flooder"))
		newWorld(4, flooder).run(aWhile)
		near(t, fmt.Sprintf("with %d%% lendable", c.lendable), flooder.cores(aWhile), c.cores)
	}
}

func TestRequestsThatWaitForSomethingElseHoldNoSeat(t *testing.T) {
	l := unlimited("all")
	stuck := &client{class: in(0, l, "stuck"), callers: 100, work: 100 * time.Microsecond, idle: time.Hour}
	writers := &client{class: in(0, l, "writers"), callers: 64, work: 100 * time.Microsecond, idle: 10 * time.Millisecond}
	newWorld(2, stuck, writers).run(time.Second)
	near(t, "writes that all wait for one flush", float64(writers.done), 64*100)
}

func TestASeatIsTakenFromARequestThatKeepsIt(t *testing.T) {
	l := unlimited("all")
	stuck := &client{class: in(0, l, "stuck"), callers: lightRequests + 2, work: time.Hour}
	other := flood(in(0, l, "other"))
	w := newWorld(2, stuck)
	w.run(time.Millisecond)
	w.add(other)
	w.run(aWhile)
	if other.longestWait > 2*seatTime || other.cores(aWhile) < 0.9 {
		t.Errorf("the other client waited for up to %s, and got %.2f cores", other.longestWait, other.cores(aWhile))
	}
}

func TestAWriterIsHeldBackForTheEventsThatItCausesAndNoOneElse(t *testing.T) {
	l := unlimited("all")
	writer := &client{class: in(0, l, "writer"), callers: 8, work: time.Millisecond, caused: 50 * time.Millisecond}
	other := flood(in(0, l, "other"))
	w := newWorld(2, writer, other)
	w.run(time.Second)
	w.run(2 * aWhile)
	near(t, "writes", float64(writer.done), 2*aWhile.Seconds()*0.5/0.05)
	if got := other.cores(2 * aWhile); got < 1.8 {
		t.Errorf("the other client got %.2f cores", got)
	}
}

func TestPastUseIsNotHeldAgainstAnyone(t *testing.T) {
	l := unlimited("all")
	early, late := flood(in(2, l, "user")), flood(in(3, l, "user"))
	w := newWorld(2, early)
	w.run(aWhile)
	w.add(late)
	w.run(time.Second / 2)
	near(t, "the workspace that had the server to itself", early.cores(time.Second/2), late.cores(time.Second/2))
}

func TestAFlowThatIsFullIsRefusedAndItsNeighbourIsNot(t *testing.T) {
	for _, l := range []*level{
		{name: "queue", weight: 1, concurrency: 3, flowQueue: 5, levelQueue: 100},
		{name: "reject", weight: 1, concurrency: 8},
	} {
		crowd := &client{class: in(0, l, "crowd"), callers: 20, work: time.Microsecond, idle: time.Hour}
		other := renewer(in(0, l, "other"))
		newWorld(2, crowd, other).run(time.Second / 2)
		if crowd.refused != 12 || other.refused != 0 || other.done != 5 {
			t.Errorf("%s: %d of the crowd were refused; the other client had %d refused and %d done",
				l.name, crowd.refused, other.refused, other.done)
		}
	}
}

func TestOnlyACrowdIsToldToKeepItsDistance(t *testing.T) {
	s, l := newScheduler(2), unlimited("all")
	requests := make([]request, 1000)
	s.arrive(0, new(request), in(0, l, "other"))
	for i := range requests {
		want := min(time.Duration(max(i+1-lightRequests-crowd, 0))*crowdGap, longestGap)
		if _, gap := s.arrive(0, &requests[i], in(0, l, "crowd")); gap != want {
			t.Fatalf("request %d: a gap of %s, want %s", i, gap, want)
		}
	}
	if _, gap := s.arrive(0, new(request), in(0, l, "other")); gap != 0 {
		t.Errorf("another flow gets a gap of %s", gap)
	}
}

// Whatever is done in whichever order, the books agree with the requests, no seat stays free that someone could use,
// and nothing is left once all have gone.
func TestRandomCallsKeepTheBooks(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 1))
		free := unlimited("free")
		free.free = true
		levels := []*level{
			free, unlimited("all"), {name: "queue", weight: 0.2, ceiling: 0.3, concurrency: 3, flowQueue: 4, levelQueue: 6},
			{name: "reject", weight: 0.01, ceiling: 0.01, concurrency: 2},
		}
		s, requests, now := newScheduler(1+random.IntN(4)), make([]request, 60), instant(0)
		for range 3000 {
			now += time.Duration(random.ExpFloat64() * float64(time.Millisecond))
			r, work := &requests[random.IntN(len(requests))], time.Duration(random.IntN(20))*time.Millisecond
			switch call := random.IntN(8); {
			case r.phase == outside:
				s.arrive(now, r, in(random.Int64N(3), levels[random.IntN(len(levels))], fmt.Sprint(random.IntN(3))))
			case r.phase == waiting && call == 0:
				s.giveUp(now, r, cancelled)
			case r.phase != waiting:
				[]func(){
					func() { s.pause(now, r) }, func() { s.resume(now, r) }, func() { s.requeue(now, r) }, func() { s.detach(now, r) },
					func() { s.charge(now, now, r, work) }, func() { s.cause(now, r, 10*work) }, func() { s.leave(now, r) },
					func() { s.sweep(now, func(int64) {}) },
				}[call]()
			}
			if problem := audit(s, requests, now, s.dispatch(now)); problem != "" {
				t.Fatalf("seed %d, at %s: %s", seed, now, problem)
			}
		}

		for left := true; left; now = max(now, min(s.dispatch(now), now+time.Second)) {
			left = false
			for i := range requests {
				if r := &requests[i]; r.phase == waiting {
					left = true
				} else if r.phase != outside {
					s.leave(now, r)
				}
			}
			if now > time.Hour {
				t.Fatalf("seed %d: a request waits for ever", seed)
			}
		}
		now += time.Hour
		s.dispatch(now)
		if s.sweep(now, func(int64) {}); len(s.nodes)+len(s.seated)+len(s.parked)+s.root.children+s.root.queued+s.root.underWay != 0 {
			t.Fatalf("seed %d: %d nodes are left", seed, len(s.nodes))
		}
	}
}

func audit(s *scheduler, requests []request, now, again instant) (problem string) {
	var queued, underWay, seated int
	for i := range requests {
		r := &requests[i]
		if r.phase == waiting && !r.begun {
			queued++
		}
		if r.counts {
			underWay++
			if f := r.flow; f.underWay > f.level.concurrency {
				return "a flow has more requests under way than its level allows"
			}
		}
		if r.seated {
			seated++
		}
		if f := r.flow; r.phase == waiting && (r.begun || f.underWay < f.level.concurrency) {
			held := len(s.seated) >= s.cores || s.inCompany(now) || !f.ceiling.ready(now) || !f.parent.ceiling.ready(now)
			if !held || again == never {
				return "a request waits for nothing"
			}
		}
	}
	if queued != s.root.queued || underWay != s.root.underWay || seated != len(s.seated) || seated > s.cores || again <= now {
		return fmt.Sprintf("%d queued, %d under way and %d seated, but the books say %d, %d and %d; next call at %s",
			queued, underWay, seated, s.root.queued, s.root.underWay, len(s.seated), again)
	}
	return ""
}
