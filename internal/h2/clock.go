package h2

import (
	"os"
	"time"

	"golang.org/x/net/http2"
)

// clock has a connection's deadlines, of which the zero time is none. Its alarm rings no later than the first of those
// and of the streams'. A deadline that is later than the alarm, as nearly each is, therefore costs no timer.
type clock struct {
	alarm   *time.Timer
	alarmAt time.Time

	// heard is when the last frame came, and excused up to when time has been set against futile frames.
	heard, excused time.Time
	// idleAt is when a connection that is not busy leaves, and farewellAt when one that has left and answered all ends TLS.
	idleAt, farewellAt time.Time
	// The connection is dropped unless by then: the preface or a begun header block is complete; a pinged client has
	// sent a frame; the batch that is being sent has left; the client has closed it.
	headersBy, frameBy, sentBy, closedBy time.Time
}

// after returns the deadline for a time-out of http.Server.
func after(now time.Time, timeout time.Duration) time.Time {
	if timeout <= 0 {
		return time.Time{}
	}
	return now.Add(timeout)
}

func (c *conn) startClock() {
	now := time.Now()
	c.heard, c.excused, c.alarmAt = now, now, now.Add(c.server.PingAfter)
	c.alarm = time.AfterFunc(c.server.PingAfter, func() { c.locked(c.ring) })
	c.set(&c.headersBy, after(now, c.server.http.ReadHeaderTimeout))
	c.set(&c.idleAt, after(now, c.server.http.IdleTimeout))
}

func (c *conn) set(deadline *time.Time, to time.Time) {
	*deadline = to
	c.ringBy(to)
}

func (c *conn) ringBy(t time.Time) {
	if !t.IsZero() && (c.alarmAt.IsZero() || t.Before(c.alarmAt)) && !c.dropped {
		c.alarmAt = t
		c.alarm.Reset(time.Until(t))
	}
}

func (c *conn) linger() {
	if c.closedBy.IsZero() {
		c.set(&c.closedBy, time.Now().Add(lingerTimeout))
	}
}

// ring acts on the deadlines that have passed, and sets the alarm for the others.
func (c *conn) ring() {
	now := time.Now()
	c.alarmAt = time.Time{}
	passed := func(deadline time.Time) bool {
		if deadline.After(now) {
			c.ringBy(deadline)
			return false
		}
		return !deadline.IsZero()
	}
	if passed(c.headersBy) || passed(c.frameBy) || passed(c.sentBy) || passed(c.closedBy) {
		c.drop()
		return
	}
	if !c.busy && passed(c.idleAt) {
		c.leave()
	}
	if !c.shut && passed(c.farewellAt) {
		c.flush()
	}
	if c.frameBy.IsZero() && passed(c.heard.Add(c.server.PingAfter)) {
		c.queueWords(http2.FramePing, 0, 0, 0)
		c.set(&c.frameBy, now.Add(c.server.PingTimeout))
	}
	for i := range c.cutShort {
		if cut := &c.cutShort[i]; passed(cut.resetAt) {
			c.resetNow(cut)
		}
	}
	for _, s := range c.streams {
		if s.bodyErr == nil && passed(s.readBy) {
			s.endBody(os.ErrDeadlineExceeded)
		}
		if passed(s.writeBy) {
			s.reset(http2.ErrCodeInternal, os.ErrDeadlineExceeded)
		}
	}
}

// tooFutile reports whether the client has sent more futile frames than time excuses.
func (c *conn) tooFutile() bool {
	if c.futile == 0 {
		c.excused = c.heard
	} else if n := c.heard.Sub(c.excused) / futileExcusedIn; n > 0 {
		c.futile, c.excused = max(c.futile-int(min(n, maxFutile)), 0), c.excused.Add(n*futileExcusedIn)
	}
	return c.futile > maxFutile
}
