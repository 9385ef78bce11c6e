// Package flow keeps one client or one workspace from taking the server from the others. It reads FlowSchemas and
// PriorityLevelConfigurations through a kind.Reader, and changes nothing.
//
// What it shares out is the processor, and all work is counted as time on a core:
//
//   - A flow that has used little is light. Its requests run at once.
//   - Any other request waits for a seat. There is one for each core, and they go by fair queuing: evenly among
//     workspaces, within each among its levels by their shares, and within each of those evenly among flows.
//   - A request has a seat only while it computes. It pauses for whatever it waits for, be that its client, a webhook
//     or the store, and a long answer waits for its turn again after each piece.
//   - It is charged the time that it ran, and a price for the bytes that it is about to send or store, since other
//     goroutines do that work.
//   - An order among requests does not help one that the runtime has yet to read from its socket. So while light flows
//     are about, the seated ones get only half of the cores, and the connections of a flow that sends
//     a crowd of requests are read slowly.
//
// scheduler.go decides all this with no I/O and no clock of its own. This file adds the lock, the timer and the waiting.
package flow

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/keelson-io/keelson/internal/guard/authz"
	"github.com/keelson-io/keelson/kind"
)

// The prices of work that is done outside a request's own goroutine.
const (
	// sentByte is for framing, encryption and the kernel, and storedByte for the log and the view.
	sentByte   = 2 * time.Nanosecond
	storedByte = 5 * time.Nanosecond
	// wokenWatcher is for each watcher that a write wakes, besides the bytes that it is sent.
	wokenWatcher = time.Microsecond
)

const (
	// longestWait is how long a request may wait to begin.
	longestWait = 15 * time.Second
	// timeSlice is how long a request that can share its seat keeps it.
	timeSlice   = 2 * time.Millisecond
	sweepPeriod = 10 * time.Second

	// eventsName is the level and the schema of watch events. No object can have this name.
	eventsName = "(watch-events)"
	// The standard names of these headers, as net/http spells them.
	schemaHeader, levelHeader = "X-Kubernetes-Pf-Flowschema-Uid", "X-Kubernetes-Pf-Prioritylevel-Uid"
)

// Gate is the flow control of one server. It has no goroutine, and keeps nothing of a workspace that is idle.
type Gate struct {
	epoch time.Time
	// rules maps the id of a workspace to its latest *rules.
	rules   sync.Map
	events  *schema
	holdOff func(context.Context, time.Duration)
	// contended is whether any request waited for a seat when the lock was last given up.
	contended atomic.Bool

	mu        sync.Mutex
	scheduler *scheduler
	timer     *time.Timer
	// alarm is when the timer fires, and sweepAt when the next sweep is due.
	alarm, sweepAt instant
}

// NewGate returns the gate of a server that has so many cores.
func NewGate(cores int) *Gate {
	events := unlimited(eventsName)
	events.delivers, events.concurrency = true, math.MaxInt
	return &Gate{
		epoch: time.Now(), scheduler: newScheduler(cores), alarm: never, sweepAt: never,
		events: &schema{name: eventsName, level: events, labels: labels{eventsName, eventsName}},
	}
}

// OnCrowd has a gate that is not yet in use call holdOff, which must be quick, with the context of a request after
// which its connection should not be read for some time.
func (g *Gate) OnCrowd(holdOff func(context.Context, time.Duration)) { g.holdOff = holdOff }

// Busy returns the part of the server's cores, from 0 to 1, that requests took over the last second.
func (g *Gate) Busy() float64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.scheduler.busy(time.Since(g.epoch))
}

// Close stops the timer, once there are no more requests.
func (g *Gate) Close() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.timer != nil {
		g.timer.Stop()
	}
	return nil
}

func (g *Gate) lock() (now instant) {
	g.mu.Lock()
	return time.Since(g.epoch)
}

// unlock first hands out what has become free, and sees to it that the timer does so later.
func (g *Gate) unlock(now instant) {
	defer g.mu.Unlock()
	if g.sweepAt == never && len(g.scheduler.nodes) > 0 {
		g.sweepAt = now + sweepPeriod
	}
	again := min(g.scheduler.dispatch(now), g.sweepAt)
	g.contended.Store(len(g.scheduler.root.backlog) > 0)
	if again >= g.alarm {
		return
	}
	if g.alarm = again; g.timer == nil {
		g.timer = time.AfterFunc(again-now, g.ring)
	} else {
		g.timer.Reset(again - now)
	}
}

func (g *Gate) ring() {
	now := g.lock()
	defer g.unlock(now)
	if g.alarm = never; g.sweepAt <= now {
		g.sweepAt = never
		g.scheduler.sweep(now, func(workspace int64) {
			if workspace != 0 {
				g.rules.Delete(workspace)
			}
		})
	}
}

func (g *Gate) rulesOf(workspace int64, cluster kind.Reader) (*rules, error) {
	// Workspaces that have changed none of the standard objects share their rules.
	if heir, ok := cluster.(authz.Heir); ok && workspace != 0 {
		if owner := heir.Owner(schemaResource); owner == heir.Owner(levelResource) {
			workspace = owner
		}
	}
	schemas, levels := cluster.Revision(schemaResource), cluster.Revision(levelResource)
	if kept, ok := g.rules.Load(workspace); ok {
		if r := kept.(*rules); r.schemaRevision == schemas && r.levelRevision == levels {
			return r, nil
		}
	}
	r, err := readRules(cluster, workspace == 0)
	if err == nil {
		g.rules.Store(workspace, r)
	}
	return r, err
}

// Ticket is one request's standing with the gate. One goroutine uses it at a time. The methods of a nil Ticket, and of
// one that has not been admitted or is done, do nothing.
type Ticket struct {
	gate *Gate
	request
}

// Admit classifies a request by the present objects of its workspace, names the outcome in the answer's headers, and
// returns once the request may run. After it, unless it fails, the caller must call the ticket's Done.
func (g *Gate) Admit(
	ctx context.Context, t *Ticket, workspace int64, cluster kind.Reader, a *authorizer.AttributesRecord, answer http.Header,
) error {
	r, err := g.rulesOf(workspace, cluster)
	if err != nil {
		return err
	}
	s, distinguisher := r.classify(a)
	answer[schemaHeader], answer[levelHeader] = s.uid, s.level.uid
	now := g.lock()
	why, gap := g.scheduler.arrive(now, &t.request, class{workspace, s, distinguisher})
	if gap > 0 && g.holdOff != nil {
		g.holdOff(ctx, gap)
	}
	if why != "" {
		g.unlock(now)
	} else if why = g.await(ctx, now, t); why == "" {
		t.gate = g
		return nil
	}
	return tooMany(s, why)
}

func tooMany(s *schema, why refusal) error {
	cause := "too many of its requests are waiting"
	switch why {
	case concurrencyLimit:
		cause = "too many of its requests are under way"
	case timedOut, cancelled:
		cause = "this request has waited too long for its turn"
	}
	// People search for the first words.
	return apierrors.NewTooManyRequests(fmt.Sprintf(
		"Too many requests, please try again later: the FlowSchema %q puts this client at the priority level %q, where %s",
		s.name, s.level.name, cause), 1)
}

// await gives up the lock, and returns once the request runs or has given up.
func (g *Gate) await(ctx context.Context, now instant, t *Ticket) refusal {
	if t.phase == waiting {
		g.scheduler.dispatch(now)
	}
	if t.phase == running {
		g.unlock(now)
		return ""
	}
	seated := make(chan struct{})
	t.wake = seated
	var expired <-chan time.Time
	if !t.begun && !t.flow.level.delivers {
		patience := time.NewTimer(longestWait)
		defer patience.Stop()
		expired = patience.C
	}
	g.unlock(now)

	why := cancelled
	select {
	case <-seated:
		return ""
	case <-expired:
		why = timedOut
	case <-ctx.Done():
	}
	now = g.lock()
	defer g.unlock(now)
	if t.phase == running {
		return ""
	}
	t.wake = nil
	g.scheduler.giveUp(now, &t.request, why)
	return why
}

// Deliver returns once so many bytes of events may be sent to a user's watch. They are charged to the workspace, but
// apart from the user's requests: it is the writer who is held back for them.
func (g *Gate) Deliver(ctx context.Context, workspace int64, user string, bytes int) error {
	t := new(Ticket)
	now := g.lock()
	g.scheduler.arrive(now, &t.request, class{workspace, g.events, user})
	if g.await(ctx, now, t) != "" {
		return ctx.Err()
	}
	t.gate = g
	t.Sending(bytes)
	t.Done()
	return nil
}

func (t *Ticket) admitted() bool { return t != nil && t.gate != nil }

// InCrowd reports whether a request that is not waiting has needed a seat, and others wait for one now.
func (t *Ticket) InCrowd() bool { return t.admitted() && !t.light && t.gate.contended.Load() }

// Pause gives up the request's seat and stops its clock. It comes before anything that the request may wait for.
func (t *Ticket) Pause() {
	// Only a waiting request's phase is changed by others.
	if t.admitted() && t.phase == running {
		now := t.gate.lock()
		defer t.gate.unlock(now)
		t.gate.scheduler.pause(now, &t.request)
	}
}

// Resume starts the clock again without waiting. It is for a request that may hold what others wait for.
func (t *Ticket) Resume() {
	if t.admitted() && t.phase == paused {
		now := t.gate.lock()
		defer t.gate.unlock(now)
		t.gate.scheduler.resume(now, &t.request)
	}
}

// Turn waits until the request may go on. It fails only if ctx ends.
func (t *Ticket) Turn(ctx context.Context) error {
	if !t.admitted() {
		return nil
	}
	now := t.gate.lock()
	t.gate.scheduler.requeue(now, &t.request)
	if t.gate.await(ctx, now, t) != "" {
		return ctx.Err()
	}
	return nil
}

// Share is Turn for a request that has been running for some time, and otherwise only reads the clock.
func (t *Ticket) Share(ctx context.Context) error {
	if !t.admitted() || t.phase != running || time.Since(t.gate.epoch)-t.since < timeSlice {
		return nil
	}
	return t.Turn(ctx)
}

// Sending charges bytes that the request is about to send, and pauses it: its client may be slow.
func (t *Ticket) Sending(bytes int) {
	if t.admitted() {
		now := t.gate.lock()
		defer t.gate.unlock(now)
		t.gate.scheduler.pause(now, &t.request)
		t.gate.scheduler.charge(now, now, &t.request, time.Duration(bytes)*sentByte)
	}
}

// AttemptBytes is added to the stored bytes of a write that another goroutine makes: decoding and judging an object
// costs about as much.
const AttemptBytes = 8 << 10

// Storing charges a write that the request is about to make, and pauses it. The write stores some bytes, and has
// watchers get some events, of so many bytes in all.
func (t *Ticket) Storing(stored, events, sent int64) {
	if t.admitted() {
		now := t.gate.lock()
		defer t.gate.unlock(now)
		s := t.gate.scheduler
		s.pause(now, &t.request)
		s.charge(now, now, &t.request, time.Duration(stored)*storedByte)
		s.cause(now, &t.request, time.Duration(events)*wokenWatcher+time.Duration(sent)*sentByte)
	}
}

// Stored follows Storing once the write is stored, and resumes the request.
func (t *Ticket) Stored() {
	if t.admitted() {
		t.advanced = 0
		t.Resume()
	}
}

// NotStored follows Storing if the write is sure not to be stored, and takes back the charge for its events.
func (t *Ticket) NotStored() {
	if t.admitted() && t.advanced > 0 {
		now := t.gate.lock()
		defer t.gate.unlock(now)
		t.gate.scheduler.refund(&t.request)
	}
}

// Detach pauses a request that may last for long, and takes it from those that its level limits the number of.
func (t *Ticket) Detach() {
	if t.admitted() {
		now := t.gate.lock()
		defer t.gate.unlock(now)
		t.gate.scheduler.detach(now, &t.request)
	}
}

// Done ends the request for the gate.
func (t *Ticket) Done() {
	if t.admitted() {
		g := t.gate
		now := g.lock()
		defer g.unlock(now)
		g.scheduler.leave(now, &t.request)
		t.gate = nil
	}
}
