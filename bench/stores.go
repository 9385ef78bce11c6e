package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/keelson-io/keelson/internal/launch"
)

// sharedStore is a store that runs as a server, started afresh and with its default settings for each side.
type sharedStore struct {
	title string
	// target is how many times the reference's creates per second Keelson should reach.
	target  float64
	service *launch.Service
	// url is for Keelson's --storage, and referenceURL for launch.ReferenceOn.
	url, referenceURL string
}

func measurePostgres(ctx context.Context, o *options, side string, all *results) error {
	server, err := launch.StartPostgres(ctx)
	if err != nil {
		return err
	}
	defer server.Close()
	url, err := server.NewDatabase(ctx)
	if err != nil {
		return err
	}
	return sharedStore{"PostgreSQL (the reference through kine)", 5, &server.Service, url, url}.measure(ctx, o, side, all)
}

func measureEtcd(ctx context.Context, o *options, side string, all *results) error {
	var options launch.EtcdOptions
	if o.reference != "" {
		options.Program = filepath.Join(o.reference, "etcd")
	}
	server, err := launch.StartEtcd(ctx, options)
	if err != nil {
		return err
	}
	defer server.Close()
	member := server.Members[0]
	return sharedStore{"etcd", 3, member, server.URL("keelson"), "http://" + member.Address}.measure(ctx, o, side, all)
}

func (store sharedStore) measure(ctx context.Context, o *options, side string, all *results) error {
	return store.session(ctx, o, side, all, func(s *session) error {
		if err := s.createNamespaces(ctx); err != nil {
			return err
		}
		for _, w := range workloads() {
			if strings.HasSuffix(w.name, "-create") {
				if err := store.measureCreates(ctx, s, w); err != nil {
					return fmt.Errorf("%s: %w", w.name, err)
				}
			}
		}
		if side != keelsonSide {
			return nil
		}
		return store.session(ctx, o, side, all, func(other *session) error { return store.measureReplication(ctx, s, other) })
	})
}

// session starts one more server on the store.
func (store sharedStore) session(ctx context.Context, o *options, side string, all *results, use func(*session) error) error {
	dir, err := os.MkdirTemp(o.dir, side)
	if err != nil {
		return err
	}
	s := &session{options: o, side: side, results: all}
	if side == keelsonSide {
		s.server, err = launch.Keelson(ctx, o.keelson, dir, "--storage", store.url)
	} else {
		s.server, err = launch.ReferenceOn(ctx, o.reference, dir, store.referenceURL)
	}
	if err != nil {
		return err
	}
	defer s.server.Kill()
	time.Sleep(o.rest)
	if s.client, err = connect(ctx, s.server.Config, "json", o.connections); err != nil {
		return err
	}
	defer s.client.close()
	return use(s)
}

func (store sharedStore) measureCreates(ctx context.Context, s *session, w workload) error {
	requests := w.requests(s, false)
	cpu := func() time.Duration { return familyCPU(append(store.service.PIDs(), s.server.PIDs...)) }
	saveProfile := s.startProfileNamed(ctx, w.name+"-"+strings.Fields(store.title)[0])
	before, began := cpu(), time.Now()
	if _, err := s.client.doAll(ctx, requests, s.callers); err != nil {
		return err
	}
	count, name := float64(len(requests)), w.title+" on "+store.title
	s.record(measure{throughputTable, name, "/s", store.target}, count/time.Since(began).Seconds())
	time.Sleep(aftermath)
	s.record(measure{cpuTable, name + ", with the store's", "µs", 0}, 1000*milliseconds(cpu()-before)/count)
	return saveProfile()
}

// familyCPU is the CPU time of processes and of their children that have ended, to a hundredth of a second.
// PostgreSQL's come and go with its connections, which cpuTime cannot follow.
func familyCPU(pids []int) (total time.Duration) {
	for _, pid := range pids {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)) // One that has just ended counts for its parent.
		_, rest, _ := strings.Cut(string(stat), ") ")
		if fields := strings.Fields(rest); len(fields) > 14 {
			for _, field := range fields[11:15] {
				ticks, _ := strconv.Atoi(field)
				total += time.Duration(ticks) * 10 * time.Millisecond
			}
		}
	}
	return total
}

// measureReplication times each write from its sending to one replica until a watcher on another has it.
func (store sharedStore) measureReplication(ctx context.Context, writer, other *session) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	events, err := other.client.open(ctx, 0, get(collection(watchedNamespace, "configmaps?watch=true")), other.client.encoding.mediaType)
	if err != nil {
		return err
	}
	defer events.Close()
	b := newBroadcast(writer.client, 1, writer.writes+1)
	go func() {
		if err := b.receive(events, 0); err != nil {
			fail(err)
		}
	}()
	if err := b.send(ctx, 0, 0, 0); err != nil {
		return err
	}
	if err := b.send(ctx, 1, writer.writes, time.Second/time.Duration(writer.rate)); err != nil {
		return err
	}
	var delays []time.Duration
	for i := 1; i <= writer.writes; i++ {
		delays = append(delays, b.received[0][i].Sub(b.sent[i]))
	}
	slices.Sort(delays)
	name := "write to a watcher on another replica, on " + strings.Fields(store.title)[0]
	writer.record(measure{latencyTable, name + ": median", "ms", 0}, milliseconds(percentile(delays, 50)))
	writer.record(measure{latencyTable, name + ": p99", "ms", 0}, milliseconds(percentile(delays, 99)))
	return nil
}
