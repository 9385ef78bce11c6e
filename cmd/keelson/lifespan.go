package main

import (
	"errors"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

// lifespan is the value of a flag that takes a duration or a number of days.
type lifespan time.Duration

func (*lifespan) Type() string { return "duration" }

func (l *lifespan) String() string {
	if d := time.Duration(*l); d > 0 && d%day == 0 {
		return strconv.Itoa(int(d/day)) + "d"
	}
	return time.Duration(*l).String()
}

func (l *lifespan) Set(text string) error {
	d, err := time.ParseDuration(text)
	if number, found := strings.CutSuffix(text, "d"); found {
		var days uint64
		days, err = strconv.ParseUint(number, 10, 16)
		d = time.Duration(days) * day
	}
	if err != nil || d < 0 {
		return errors.New("give a duration such as 90m, 12h or 30d")
	}
	*l = lifespan(d)
	return nil
}

// moment words a time for people.
func moment(t time.Time) string { return t.UTC().Format(time.RFC3339) }
