// Package stamp gives changes their revisions and times, by the rules that all drivers share.
package stamp

import (
	"time"

	"github.com/keelson-io/keelson/storage"
)

// Head is the end of a log: its latest revision, and when that was recorded.
type Head struct {
	Revision int64
	Recorded time.Time
}

// Next advances the head by one change, and returns the change as the log is to keep it.
func (h *Head) Next(c storage.Change) storage.Change {
	h.Revision++
	if recorded := Time(c.Recorded.UnixMicro()); recorded.After(h.Recorded) {
		h.Recorded = recorded
	}
	c.Revision, c.Recorded = h.Revision, h.Recorded
	if c.Valid.IsZero() || c.Valid.After(c.Recorded) {
		c.Valid = c.Recorded
	} else {
		c.Valid = Time(c.Valid.UnixMicro())
	}
	return c
}

// Time is the one form in which a log returns a time that it keeps as microseconds since 1970.
func Time(microseconds int64) time.Time {
	return time.UnixMicro(microseconds).UTC()
}
