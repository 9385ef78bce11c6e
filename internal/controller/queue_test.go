package controller

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

// starts runs a script against a queue whose work takes 10 ms, and returns the milliseconds at which work began.
func starts(t *testing.T, paced bool, failures int, script func(*Queue[string])) (at []int64) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		env := Env{Logger: slog.New(slog.DiscardHandler), crew: &crew{staff: new(staff)}}
		q := NewQueue(env, Work[string]{Workers: 4, Paced: paced, Do: func(context.Context, string) error {
			at = append(at, time.Since(began).Milliseconds())
			time.Sleep(10 * time.Millisecond)
			if len(at) <= failures {
				return errors.New("not yet")
			}
			return nil
		}})
		env.crew.begin(t.Context())
		script(q)
		time.Sleep(time.Hour)
		q.mu.Lock()
		defer q.mu.Unlock()
		if len(q.turns)+len(q.alarms) > 0 {
			t.Errorf("an idle queue remembers %v and %v", q.turns, q.alarms)
		}
	})
	return at
}

func TestQueue(t *testing.T) {
	once := func(q *Queue[string]) { q.Add("key") }
	meanwhile := func(q *Queue[string]) {
		for range 3 {
			q.Add("key")
			time.Sleep(time.Millisecond)
		}
	}
	later := func(q *Queue[string]) {
		q.AddAfter("key", time.Second)
		q.AddAfter("key", 2*time.Second)
	}
	for behaviour, c := range map[string]struct{ got, want []int64 }{
		"additions during work bring one more turn": {starts(t, false, 0, meanwhile), []int64{0, 10}},
		"paced work rests":                          {starts(t, true, 0, meanwhile), []int64{0, 100}},
		"failures are tried ever later":             {starts(t, false, 3, once), []int64{0, 15, 35, 65}},
		"an alarm replaces an earlier one":          {starts(t, false, 0, later), []int64{2000}},
	} {
		if !slices.Equal(c.got, c.want) {
			t.Errorf("%s: work began at %v ms, want %v", behaviour, c.got, c.want)
		}
	}
}
