package main

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	samplePeriod = 500 * time.Millisecond
	// probedObjects is how many the other client writes in turn. Writers of one object queue up, which is no fault of the storm.
	probedObjects = 100
)

// storm is the nodes' requests over time.
type storm struct {
	name  string
	rates []rate
}

// rate is of the time that ends so long after the storm began.
type rate struct {
	at        time.Duration
	perSecond float64
}

// counts are from the server's own metrics.
type counts struct{ answered, watches int }

// count leaves out the benchmark's own requests, which are for ConfigMaps, and those that were turned away.
func (f *fleet) count(ctx context.Context) (c counts, err error) {
	text, err := f.client.fetch(ctx, 0, "/metrics")
	for line := range strings.Lines(string(text)) {
		value, _ := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' ')+1:]), 64)
		switch {
		case strings.HasPrefix(line, "apiserver_longrunning_requests{") && strings.Contains(line, `resource="pods"`):
			c.watches += int(value) - 1 // One is the observer's.
		case strings.HasPrefix(line, "apiserver_request_total{") && !strings.Contains(line, `,resource="configmaps"`) &&
			!strings.Contains(line, `,resource=""`):
			c.answered += int(value)
		}
	}
	return c, err
}

// weather measures a storm from its cause until it has settled. Another client reads and writes for as long as there is
// a server, on a fixed schedule, so that a slow answer delays no later request.
func (f *fleet) weather(ctx context.Context, name string, other *client, cause func(context.Context) (func() (bool, error), error)) error {
	began, unknown := time.Now(), f.observer.tally().unknown
	settled, err := cause(ctx)
	if err != nil {
		return err
	}
	s := storm{name: name, rates: []rate{{at: time.Since(began)}}}
	finishProfile := f.startProfileNamed(ctx, f.title()+" "+name)
	before, beforeErr := cpuTime(f.server.PIDs)
	agentsBefore, agentsBeforeErr := cpuTime([]int{f.agents.PID()})
	raging, calm := context.WithCancel(ctx)
	defer calm()
	var beside sync.WaitGroup
	var latencies []time.Duration
	var failed int
	beside.Go(func() { latencies, failed = probeUntil(ctx, raging.Done(), other) })
	beside.Go(func() { s.rates = append(s.rates, f.sample(raging, began)...) })
	_, err = f.until(ctx, "the storm has settled", settled)
	took := time.Since(began)
	after, afterErr := cpuTime(f.server.PIDs)
	agentsAfter, agentsErr := cpuTime([]int{f.agents.PID()})
	calm()
	beside.Wait()
	if err := errors.Join(err, beforeErr, afterErr, agentsBeforeErr, agentsErr, finishProfile()); err != nil {
		return err
	}
	var peak, total float64
	for i, r := range s.rates[1:] {
		peak, total = max(peak, r.perSecond), total+r.perSecond*(r.at-s.rates[i].at).Seconds()
	}
	f.storms = append(f.storms, s)
	f.note(name+": time to settle, s", took.Seconds())
	f.note(name+": requests", total)
	f.note(name+": most requests in a second", peak)
	f.note(name+": server's CPU, s", (after - before).Seconds())
	f.note(name+": the simulation's CPU, s", (agentsAfter - agentsBefore).Seconds())
	f.note(name+": another client's p99, ms", milliseconds(percentile(latencies, 99)))
	f.note(name+": its failed requests", float64(failed))
	f.note(name+": nodes marked Unknown", float64(f.observer.tally().unknown-unknown))
	return nil
}

// sample counts a watch when it opens, since it is answered only when it ends.
func (f *fleet) sample(ctx context.Context, began time.Time) (rates []rate) {
	var last counts
	var lastAt time.Time
	for ; ctx.Err() == nil; time.Sleep(samplePeriod) {
		now, err := f.count(ctx)
		if err != nil {
			continue
		}
		if !lastAt.IsZero() {
			requests := now.answered - last.answered + now.watches - last.watches
			rates = append(rates, rate{time.Since(began), float64(requests) / time.Since(lastAt).Seconds()})
		}
		last, lastAt = now, time.Now()
	}
	return rates
}

// probeUntil returns sorted latencies, of which there is at least one.
func probeUntil(ctx context.Context, done <-chan struct{}, c *client) (latencies []time.Duration, failed int) {
	var mu sync.Mutex
	var requests sync.WaitGroup
	due := time.Now()
	for i, over := 0, false; !over; i++ {
		path := collection(loneNamespace, "configmaps") + "/" + objectName(i/2%probedObjects)
		r, scheduled := get(path), due
		if i%2 == 1 {
			r = patchWith(path, `{"data":{"probe":"%d"}}`, due.UnixNano())
		}
		requests.Go(func() {
			err := c.do(ctx, 0, r)
			mu.Lock()
			defer mu.Unlock()
			if latencies = append(latencies, time.Since(scheduled)); err != nil {
				failed++
			}
		})
		due = due.Add(probePeriod)
		select {
		case <-time.After(time.Until(due)):
		case <-done:
			over = true
		}
	}
	requests.Wait()
	slices.Sort(latencies)
	return latencies, failed
}
