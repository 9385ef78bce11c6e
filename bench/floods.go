package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/rest"
)

const (
	floodTable = "Beside a flood"
	mergePatch = "application/merge-patch+json"

	largeBytes = 256 << 10
	// The other client sends a request each probePeriod, whether or not the last has been answered.
	probePeriod = 10 * time.Millisecond
	renewPeriod = 250 * time.Millisecond
	// renewDeadline is that of client-go's leader election.
	renewDeadline = 10 * time.Second
)

// flood is one way for a client to be a nuisance.
type flood struct {
	name, title, progress string
	setUp                 func(context.Context, *session) error
	run                   func(context.Context, *flooder) error
}

func floods() []flood {
	return []flood{
		{"flood-lists", "large lists", "lists", func(ctx context.Context, s *session) error {
			_, err := s.client.doAll(ctx, createPods(s, false), s.callers)
			return err
		}, floodWithLists},
		{"flood-patches", "tiny patches to a large, watched object", "patches", func(ctx context.Context, s *session) error {
			large := configMap(0)
			large.Data["ballast"] = strings.Repeat("x", largeBytes)
			return s.client.do(ctx, 0, s.client.create(collection(watchedNamespace, "configmaps"), large))
		}, floodWithPatches},
		{"flood-watchers", "watchers that connect at once", "watchers served", func(ctx context.Context, s *session) error {
			_, err := s.client.doAll(ctx, repeat(false, initialEvents(s.objects), 0, func(i int) request {
				return s.client.create(collection(watchedNamespace, "configmaps"), configMap(i))
			}), s.callers)
			return err
		}, floodWithWatchers},
	}
}

func initialEvents(objects int) int { return max(objects/25, 1) }

func floodTrials() (all []trial) {
	for _, f := range floods() {
		all = append(all, trial{f.name, []string{f.name}, func(ctx context.Context, o *options, side string, all *results) error {
			return runSession(ctx, o, side, "json", all, func(s *session) error { return s.measureFlood(ctx, f) })
		}})
	}
	return all
}

func postJSON(path, body string) request {
	return request{method: http.MethodPost, path: path, contentType: "application/json", body: []byte(body), code: http.StatusCreated}
}

func patchWith(path, format string, args ...any) request {
	return request{method: http.MethodPatch, path: path, contentType: mergePatch, body: fmt.Appendf(nil, format, args...), code: http.StatusOK}
}

func (s *session) measureFlood(ctx context.Context, f flood) error {
	const lease = "/apis/coordination.k8s.io/v1/namespaces/" + loneNamespace + "/leases"
	if err := errors.Join(s.createNamespaces(ctx), f.setUp(ctx, s),
		s.client.do(ctx, 0, s.client.create(collection(loneNamespace, "configmaps"), configMap(0))),
		s.client.do(ctx, 0, postJSON(lease, `{"metadata":{"name":"leader"}}`))); err != nil {
		return err
	}
	var clients [3]*client
	for i, name := range []string{"flooder", "leader", "other"} {
		var err error
		if clients[i], err = s.connectAs(ctx, name); err != nil {
			return err
		}
		defer clients[i].close()
	}
	leader, other, own := clients[1], clients[2], collection(loneNamespace, "configmaps/"+objectName(0))
	probe := func(i int) request {
		if i%2 == 0 {
			return get(own).expecting(serial(0), 1)
		}
		return patchWith(own, `{"data":{"at":"%d"}}`, time.Now().UnixNano())
	}
	renew := func(int) request {
		return patchWith(lease+"/leader", `{"spec":{"renewTime":%q}}`, time.Now().UTC().Format("2006-01-02T15:04:05.000000Z"))
	}

	quiet, failed := other.steadily(ctx, s.floodTime/2, probePeriod, probe)
	if len(failed) > 0 {
		return failed[0]
	}
	stopSampling := samplePeak(s.server.PIDs)
	stop, err := s.startFlood(ctx, f, clients[0].token)
	if err != nil {
		_, _ = stopSampling()
		return err
	}
	finishProfile := s.startProfileNamed(ctx, f.name)
	var lapses []error
	var renewing sync.WaitGroup
	renewing.Go(func() { _, lapses = leader.steadily(ctx, s.floodTime, renewPeriod, renew) })
	loud, failed := other.steadily(ctx, s.floodTime, probePeriod, probe)
	renewing.Wait()
	tally, err := stop()
	peak, peakErr := stopSampling()
	if err := errors.Join(err, peakErr, finishProfile()); err != nil {
		return err
	}

	before, during := milliseconds(percentile(quiet, 99)), milliseconds(percentile(loud, 99))
	row := func(what, unit string, value float64) {
		s.record(measure{floodTable, f.title + ": " + what, unit, 0}, value)
	}
	row("another client's p99 before", "ms", before)
	row("its p99 meanwhile", "ms", during)
	row("that against 3 times the quiet value or 25 ms", "%", 100*during/max(3*before, 25))
	row("its requests that failed", "count", float64(len(failed)))
	row("Lease renewals that failed", "count", float64(len(lapses)))
	row("resident memory at peak", "MB", peak.resident)
	row("the flooder's 429s", "count", float64(tally.Refused))
	s.record(measure{throughputTable, f.title + ": the flooder's " + f.progress, "/s", 0}, float64(tally.Done)/tally.Took.Seconds())
	return nil
}

// steadily sends requests at a fixed rate. It returns their sorted latencies, each from when it was due, and the failures.
func (c *client) steadily(ctx context.Context, length, period time.Duration, next func(i int) request) ([]time.Duration, []error) {
	count := max(int(length/period), 1)
	latencies, failures := make([]time.Duration, count), make([]error, count)
	var requests sync.WaitGroup
	began := time.Now()
	for i := range count {
		due := began.Add(time.Duration(i) * period)
		time.Sleep(time.Until(due))
		requests.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, renewDeadline)
			defer cancel()
			failures[i] = c.do(ctx, 0, next(i))
			latencies[i] = time.Since(due)
		})
	}
	requests.Wait()
	slices.Sort(latencies)
	return latencies, slices.DeleteFunc(failures, func(err error) bool { return err == nil })
}

// startFlood runs the flooder as a process of its own, so that the other client does not wait for its goroutines.
func (s *session) startFlood(ctx context.Context, f flood, token string) (stop func() (floodTally, error), err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	config := rest.AnonymousClientConfig(s.server.Config)
	plan, err := json.Marshal(floodPlan{
		Name: f.name, Host: config.Host, Trust: config.TLSClientConfig, Token: token,
		Objects: s.objects, Callers: s.callers, Connections: s.connections, Crowd: s.crowd,
	})
	if err != nil {
		return nil, err
	}
	child := exec.CommandContext(ctx, self)
	child.Env, child.Stderr = append(os.Environ(), flooderVariable+"="+string(plan)), os.Stderr
	in, inErr := child.StdinPipe()
	out, outErr := child.StdoutPipe()
	if err := errors.Join(inErr, outErr, child.Start()); err != nil {
		return nil, err
	}
	lines := bufio.NewReader(out)
	stop = func() (tally floodTally, err error) {
		err = errors.Join(in.Close(), json.NewDecoder(lines).Decode(&tally))
		_, _ = io.Copy(io.Discard, lines)
		return tally, errors.Join(err, child.Wait())
	}
	if _, err := lines.ReadString('\n'); err != nil {
		_, err = stop()
		return nil, fmt.Errorf("the flooder did not start: %w", err)
	}
	return stop, nil
}
