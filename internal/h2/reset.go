package h2

import (
	"slices"
	"time"

	"golang.org/x/net/http2"
)

const (
	maxCutShort = 128
	// resetDelay parts an early answer from the reset that declines the rest of its request. Some releases of curl
	// throw away an answer that they read together with that.
	resetDelay = 100 * time.Millisecond
)

// cutShort is a stream that was closed while the client was sending. Its frames may still be on their way.
type cutShort struct {
	id uint32
	// resetAt, if set, is when the client has to be told to stop.
	resetAt time.Time
}

// queueReset sends RST_STREAM. sending says whether the client may have more of the request on its way.
func (c *conn) queueReset(id uint32, code http2.ErrCode, sending bool) {
	if sending {
		c.remember(cutShort{id: id})
	}
	c.queueWords(http2.FrameRSTStream, id, uint32(code))
}

// declineRest is for a stream that has been answered before its request has ended.
func (c *conn) declineRest(id uint32) {
	cut := cutShort{id: id}
	c.set(&cut.resetAt, time.Now().Add(resetDelay))
	c.remember(cut)
}

func (c *conn) remember(cut cutShort) {
	if len(c.cutShort) == maxCutShort {
		c.resetNow(&c.cutShort[0])
		c.cutShort = c.cutShort[1:]
	}
	c.cutShort = append(c.cutShort, cut)
}

// resetNow sends the reset that is owed, if one is.
func (c *conn) resetNow(cut *cutShort) {
	if !cut.resetAt.IsZero() {
		cut.resetAt = time.Time{}
		c.queueWords(http2.FrameRSTStream, cut.id, uint32(http2.ErrCodeNo))
	}
}

// excuse reports whether a frame for a closed stream may have been sent in good faith. After the last, no reset is owed.
func (c *conn) excuse(id uint32, last bool) bool {
	i := slices.IndexFunc(c.cutShort, func(cut cutShort) bool { return cut.id == id })
	if i >= 0 && last {
		c.cutShort[i].resetAt = time.Time{}
	}
	return i >= 0 || c.leaving && id > c.lastServed
}

// onClosedStream is for a part of a request whose stream is closed.
func (c *conn) onClosedStream(id uint32, last bool) {
	if !c.excuse(id, last) {
		c.futile++
		c.queueReset(id, http2.ErrCodeStreamClosed, true)
	}
}
