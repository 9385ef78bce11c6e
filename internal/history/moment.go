// Package history is the commands that read a cluster's past and bring it back: history, diff, revert and purge. It is a
// client, and uses only the public API.
package history

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Moment is a point in the past as the server reads it: a revision, a time in RFC 3339, or "now".
type Moment string

// Now is the moment at which the server gets a request.
const Now Moment = "now"

// Prefix returns what goes before a path to ask for its past.
func (m Moment) Prefix() string { return "/at/" + string(m) }

// IsRevision tells a revision from a time.
func (m Moment) IsRevision() bool { return m != "" && strings.Trim(string(m), "0123456789") == "" }

// ParseMoment reads what people write for a moment: a revision, how long ago it was, RFC 3339, or a date and a time
// in now's zone. A time of day alone is its latest occurrence.
func ParseMoment(text string, now time.Time) (Moment, error) {
	text = strings.TrimSpace(text)
	if m := Moment(text); m == Now {
		return m, nil
	} else if m.IsRevision() {
		if revision, err := strconv.ParseInt(text, 10, 64); err != nil || revision == 0 {
			return "", errors.New("no revision has that number; keelson history shows revisions")
		}
		return m, nil
	}
	at, ok := parseAgo(text, now)
	if !ok {
		at, ok = parseTime(strings.ToUpper(text), now)
	}
	switch {
	case !ok:
		return "", errors.New(`give a revision, an age such as 90m or 2d, or a time such as 03:10, "2030-01-31 03:10" or 2030-01-31T03:10:00Z`)
	case at.After(now):
		return "", errors.New("that is in the future; it is now " + now.Format(time.RFC3339))
	case at.Unix() <= 0:
		return "", errors.New("that is before 1970")
	}
	return Moment(at.UTC().Format(time.RFC3339Nano)), nil
}

func parseAgo(text string, now time.Time) (time.Time, bool) {
	parts := regexp.MustCompile(`^-?(?:(\d{1,4})d)?(\d[\d.a-zµ]*)?(?: ago)?$`).FindStringSubmatch(text)
	if parts == nil || parts[1]+parts[2] == "" {
		return now, false
	}
	days, _ := strconv.Atoi(parts[1])
	rest, err := time.ParseDuration("0s" + parts[2])
	return now.Add(-time.Duration(days) * 24 * time.Hour).Add(-rest), err == nil
}

func parseTime(text string, now time.Time) (time.Time, bool) {
	for _, clock := range []string{time.TimeOnly, "15:04"} {
		for _, layout := range []string{time.DateOnly + "T" + clock + "Z07:00", time.DateOnly + "T" + clock, time.DateOnly} {
			if at, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), now.Location()); err == nil {
				return at, true
			}
		}
		if at, err := time.Parse(clock, text); err == nil {
			year, month, day := now.Date()
			on := func(day int) time.Time {
				return time.Date(year, month, day, at.Hour(), at.Minute(), at.Second(), at.Nanosecond(), now.Location())
			}
			if on(day).After(now) {
				day--
			}
			return on(day), true
		}
	}
	return now, false
}
