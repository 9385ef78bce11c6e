// Package pace is how a server keeps thousands of agents from calling at once. The server puts its Advice on its
// answers, and an agent's Pace waits as advised. The advice stands before it is needed: a storm begins faster than any
// answer could tell of it, and a server that has gone tells nothing.
package pace

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Header carries Advice, as in "heartbeat=20s, write=3.333s, return=20s".
const Header = "Keelson-Pace"

const (
	// Heartbeat is the time between two reports to a server that is not busy.
	Heartbeat = 10 * time.Second
	// maxHeartbeat and maxReturn together stay below the 50 seconds after which a silent node is Unknown.
	maxHeartbeat = 20 * time.Second
	maxReturn    = 20 * time.Second
	maxWrite     = 10 * time.Second

	// What all nodes together may do in a second, while the server has room.
	heartbeats, writes, returns = 250, 1500, 250

	// longestRow is how many writes a node sends without a pause.
	longestRow = 10

	firstBackoff = 250 * time.Millisecond
	maxBackoff   = 8 * time.Second
)

// Advice is what a server asks of each of its agents.
type Advice struct {
	// Heartbeat is the time until the next report.
	Heartbeat time.Duration
	// Write is the mean time between two writes about Pods.
	Write time.Duration
	// Return is the time over which agents spread their first calls after losing the server.
	Return time.Duration
}

// Advise shares what a server can bear among its nodes. busy goes from 0 to 1.
func Advise(nodes int, busy float64) Advice {
	// Up to half its capacity a server has room. From there the rates fall.
	strain := 2 * min(max(busy-0.5, 0), 0.5)
	share := func(perSecond int, slower float64) time.Duration {
		return time.Duration(float64(nodes) * slower / float64(perSecond) * float64(time.Second)).Truncate(time.Millisecond)
	}
	// Writes give way least. Users wait for them, and unlike heartbeats they are only put off, not saved.
	return Advice{
		Heartbeat: max(share(heartbeats, 1+strain), time.Duration(float64(Heartbeat)*(1+strain))),
		Write:     share(writes, 1+strain/4),
		Return:    share(returns, 1+strain),
	}.bounded()
}

func (a Advice) bounded() Advice {
	return Advice{
		Heartbeat: min(max(a.Heartbeat, time.Second), maxHeartbeat).Truncate(time.Millisecond),
		Write:     min(max(a.Write, 0), maxWrite),
		Return:    min(max(a.Return, 0), maxReturn),
	}
}

func (a Advice) String() string {
	return fmt.Sprintf("heartbeat=%s, write=%s, return=%s", a.Heartbeat, a.Write, a.Return)
}

// parse passes over what it does not know, which a later server may add.
func parse(text string) Advice {
	a := Advice{Heartbeat: Heartbeat}
	for item := range strings.SplitSeq(text, ",") {
		name, value, _ := strings.Cut(strings.TrimSpace(item), "=")
		switch duration, err := time.ParseDuration(value); {
		case err != nil:
		case name == "heartbeat":
			a.Heartbeat = duration
		case name == "write":
			a.Write = duration
		case name == "return":
			a.Return = duration
		}
	}
	return a.bounded()
}

// Pace is one agent's side. It is safe for concurrent use.
type Pace struct {
	mu     sync.Mutex
	advice Advice
	// paidUntil is the end of the share of the writes so far, and back the time before which nothing is to be sent.
	paidUntil, back time.Time
	// inRow is how many writes may still follow the last at once.
	inRow int
}

// New returns a Pace that has had no advice, and delays nothing but retries.
func New() *Pace { return &Pace{advice: Advice{Heartbeat: Heartbeat}} }

// Observe takes the header of any answer.
func (p *Pace) Observe(header http.Header) {
	text, retry := header.Get(Header), header.Get("Retry-After")
	if text == "" && retry == "" {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if text != "" {
		p.advice = parse(text)
	}
	if seconds, err := strconv.Atoi(retry); err == nil && seconds > 0 {
		wait := time.Duration(min(seconds, int(maxWrite/time.Second))) * time.Second
		p.back = later(p.back, time.Now().Add(wait+upTo(wait)))
	}
}

// Heartbeat returns the time until the next report. It varies, so that agents which start together drift apart.
func (p *Pace) Heartbeat() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.advice.Heartbeat*9/10 + upTo(p.advice.Heartbeat/5)
}

// Write waits for the turn of one write, of so many that are waiting. Those go out in a row, which costs both ends less than
// waking for each, at a random point of the time that is their share, since what has happened on this node may have happened on all.
func (p *Pace) Write(ctx context.Context, waiting int) error {
	p.mu.Lock()
	turn := later(time.Now(), p.back)
	if p.inRow = min(p.inRow, waiting); p.inRow == 0 {
		p.inRow = min(max(waiting, 1), longestRow)
		from, share := later(turn, p.paidUntil), time.Duration(p.inRow)*p.advice.Write
		turn, p.paidUntil = from.Add(upTo(share)), from.Add(share)
	}
	p.inRow--
	p.mu.Unlock()
	return sleep(ctx, time.Until(turn))
}

// Retry waits before a call is made again that has failed so many times in a row. All callers come back at one moment,
// since they share a connection and the first to call pays for it.
func (p *Pace) Retry(ctx context.Context, failures int) error {
	p.mu.Lock()
	if now := time.Now(); !p.back.After(now) {
		backoff := min(firstBackoff<<min(max(failures-1, 0), 10), maxBackoff)
		p.back = now.Add(backoff/2 + upTo(max(backoff/2, p.advice.Return-backoff/2)))
	}
	back := p.back
	p.mu.Unlock()
	return sleep(ctx, time.Until(back))
}

// RetryReport is Retry for a report that was sent at some time. The time that it took to fail counts as waited, and no
// one else's failure holds it back for longer, so that there is a second try before the node counts as silent.
func (p *Pace) RetryReport(ctx context.Context, failures int, sent time.Time) {
	ctx, cancel := context.WithDeadline(ctx, sent.Add(maxReturn))
	defer cancel()
	_ = p.Retry(ctx, failures) // The caller's next step sees the end of ctx.
}

// RetryWatch is Retry for the watch of Pods, whose first events cost as much as the new connection. Unlike a report it has no
// deadline, so it takes up to twice as long.
func (p *Pace) RetryWatch(ctx context.Context, failures int) {
	_ = p.Retry(ctx, failures) // The caller's next step sees the end of ctx.
	p.mu.Lock()
	wait := upTo(p.advice.Return)
	p.mu.Unlock()
	_ = sleep(ctx, wait)
}

// Spread waits for a random part of the time between two writes, without taking a turn.
func (p *Pace) Spread(ctx context.Context) {
	p.mu.Lock()
	wait := upTo(p.advice.Write)
	p.mu.Unlock()
	_ = sleep(ctx, wait) // The caller's next step sees the end of ctx.
}

func upTo(limit time.Duration) time.Duration { return rand.N(max(limit, 1)) }

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func sleep(ctx context.Context, d time.Duration) error {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}
