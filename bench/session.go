package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/keelson-io/keelson/internal/launch"
)

// aftermath is how long after a workload's last answer the server's CPU still counts towards it.
const aftermath = 100 * time.Millisecond

// session is one life of one server.
type session struct {
	*options
	side   string
	server *launch.Server
	// client is the administrator's. The workloads are measured on that of user.
	client, user *client
	results      *results
	idle         memory
	// leases are as readLeases found them, and lastCPU is the µs for each operation of the latest workload.
	leases  []coordinationv1.Lease
	lastCPU float64

	load []workload
	// footprint is set if the server's start and memory are recorded.
	footprint bool
}

// runSession starts a server, lets it rest, and hands it to use with a client.
func runSession(ctx context.Context, o *options, side, encodingName string, all *results, use func(*session) error) error {
	dir, err := os.MkdirTemp(o.dir, side)
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	s := &session{options: o, side: side, results: all}
	if side == keelsonSide {
		s.server, err = launch.Keelson(ctx, o.keelson, dir)
	} else {
		s.server, err = launch.Reference(ctx, o.reference, dir)
	}
	if err != nil {
		return err
	}
	defer s.server.Kill()
	time.Sleep(o.rest)
	if s.idle, err = readMemory(s.server.PIDs); err != nil {
		return err
	}
	if s.client, err = connect(ctx, s.server.Config, encodingName, o.connections); err != nil {
		return err
	}
	defer s.client.close()
	return use(s)
}

func (s *session) runLoad(ctx context.Context) error {
	if !s.footprint {
		return s.runWorkloads(ctx)
	}
	s.record(measure{footprintTable, "time to ready, first start", "ms", 25}, milliseconds(s.server.Ready))
	s.recordMemory("idle", 5, s.idle)
	stopSampling := samplePeak(s.server.PIDs)
	err := s.runWorkloads(ctx)
	peak, peakErr := stopSampling()
	s.record(measure{footprintTable, "resident memory at peak", "MB", 7}, peak.resident)
	s.record(measure{footprintTable, "anonymous memory at peak", "MB", 0}, peak.anonymous)
	return errors.Join(err, peakErr)
}

func (s *session) runWorkloads(ctx context.Context) (err error) {
	if err := s.createNamespaces(ctx); err != nil {
		return err
	}
	if s.user, err = s.connectAsUser(ctx); err != nil {
		return err
	}
	defer s.user.close()
	for _, w := range s.load {
		needed := slices.ContainsFunc(s.load, func(other workload) bool { return other.needs == w.name && s.chose(other) })
		if s.chose(w) || needed {
			if err := s.runWorkload(ctx, w, false); err != nil {
				return fmt.Errorf("%s: %w", w.name, err)
			}
		}
	}
	if s.footprint {
		loaded, err := readMemory(s.server.PIDs)
		if err != nil {
			return err
		}
		s.recordMemory("loaded", 7, loaded)
	}
	for _, w := range s.load {
		if s.chose(w) && s.lone > 0 && w.requests != nil {
			if err := s.runWorkload(ctx, w, true); err != nil {
				return fmt.Errorf("%s by a lone caller: %w", w.name, err)
			}
		}
	}
	return nil
}

func (s *session) chose(w workload) bool { return slices.Contains(s.workloads, w.name) }

func (s *session) createNamespaces(ctx context.Context) error {
	for _, name := range []string{mainNamespace, loneNamespace, watchedNamespace} {
		namespace, account := namespaceWithAccount(name)
		if err := s.client.do(ctx, 0, s.client.create("/api/v1/namespaces", namespace)); err != nil {
			return err
		}
		// Keelson's own controller may be quicker.
		err := s.client.do(ctx, 0, s.client.create(collection(name, "serviceaccounts"), account))
		if refusal := new(statusError); err != nil && (!errors.As(err, &refusal) || refusal.code != http.StatusConflict) {
			return err
		}
	}
	return nil
}

func (s *session) runWorkload(ctx context.Context, w workload, lone bool) error {
	if w.requests == nil {
		return s.watch(ctx, w)
	}
	if w.setUp != nil {
		if err := w.setUp(ctx, s, lone); err != nil {
			return err
		}
	}
	requests, callers := w.requests(s, lone), s.callers
	if lone {
		callers = 1
	}
	err := s.measure(ctx, w, lone, func() ([]time.Duration, error) { return s.user.doAll(ctx, requests, callers) })
	if n := s.user.turnedAway.Swap(0); n > 0 {
		s.record(measure{latencyTable, w.title + ", " + s.client.encoding.title + ": repeated a second after a 429", "requests", 0}, float64(n))
	}
	if err != nil || w.after == nil || !s.chose(w) {
		return err
	}
	return w.after(ctx, s, lone)
}

// measure records the cost of work, which returns the latency of each of its operations.
func (s *session) measure(ctx context.Context, w workload, lone bool, work func() ([]time.Duration, error)) error {
	finishProfile := s.startProfile(ctx, w, lone)
	before, beforeErr := cpuTime(s.server.PIDs)
	began := time.Now()
	latencies, err := work()
	elapsed := time.Since(began)
	time.Sleep(aftermath)
	after, afterErr := cpuTime(s.server.PIDs)
	if err := errors.Join(err, beforeErr, afterErr, finishProfile()); err != nil || !s.chose(w) {
		return err
	}
	slices.Sort(latencies)
	count := float64(len(latencies))
	name := w.title + ", " + s.client.encoding.title
	cpu := 1000 * milliseconds(after-before) / count
	if lone {
		s.record(measure{loneTable, name + ": median", "ms", 1}, milliseconds(percentile(latencies, 50)))
		s.record(measure{loneTable, name + ": p99", "ms", 0}, milliseconds(percentile(latencies, 99)))
		s.record(measure{loneTable, name + ": CPU", "µs", 0}, cpu)
		return nil
	}
	s.lastCPU = cpu
	s.record(measure{cpuTable, name, "µs", w.target}, cpu)
	s.record(measure{throughputTable, name, "/s", 0}, count/elapsed.Seconds())
	s.record(measure{latencyTable, name + ": p99", "ms", w.p99Target}, milliseconds(percentile(latencies, 99)))
	if w.requests == nil {
		s.record(measure{latencyTable, name + ": median", "ms", 0}, milliseconds(percentile(latencies, 50)))
	}
	return nil
}

// startProfile asks Keelson for a CPU profile. The function that it returns waits for it and saves it.
func (s *session) startProfile(ctx context.Context, w workload, lone bool) func() error {
	if !s.chose(w) {
		return func() error { return nil }
	}
	name := w.name + "-" + s.client.encoding.name
	if lone {
		name += "-lone"
	}
	return s.startProfileNamed(ctx, name)
}

func (s *session) startProfileNamed(ctx context.Context, name string) func() error {
	if s.profiles == "" || s.side != keelsonSide {
		return func() error { return nil }
	}
	var profile []byte
	var err error
	var download sync.WaitGroup
	download.Go(func() {
		profile, err = s.client.fetch(ctx, 0, fmt.Sprint("/debug/pprof/profile?seconds=", s.profileSeconds))
	})
	// Nothing tells a client that profiling has begun.
	time.Sleep(aftermath)
	return func() error {
		download.Wait()
		if err := errors.Join(err, os.MkdirAll(s.profiles, 0o755)); err != nil {
			return fmt.Errorf("take a profile: %w", err)
		}
		return os.WriteFile(filepath.Join(s.profiles, name+".pprof"), profile, 0o644)
	}
}

func (s *session) recordMemory(when string, target float64, m memory) {
	s.record(measure{footprintTable, "resident memory, " + when, "MB", target}, m.resident)
	s.record(measure{footprintTable, "anonymous memory, " + when, "MB", 0}, m.anonymous)
}

func (s *session) record(m measure, value float64) { s.results.add(s.side, m, value) }

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// percentile returns the least of the sorted values that p percent of them do not exceed.
func percentile(sorted []time.Duration, p int) time.Duration { return sorted[(len(sorted)*p+99)/100-1] }
