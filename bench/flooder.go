package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"
)

// flooderVariable holds the floodPlan of a process that is to be the flooder.
const flooderVariable = "KEELSON_BENCH_FLOODER"

type floodPlan struct {
	Name, Host, Token                    string
	Trust                                rest.TLSClientConfig
	Objects, Callers, Connections, Crowd int
}

type floodTally struct {
	Done, Refused int64
	Took          time.Duration
}

type flooder struct {
	floodPlan
	client        *client
	began         time.Time
	done, refused atomic.Int64
}

// floodIfAsked turns the process into the flooder. That writes a line as it begins, and its tally when its input ends.
func floodIfAsked() {
	plan, asked := os.LookupEnv(flooderVariable)
	if !asked {
		return
	}
	if err := runFlooder(plan); err != nil {
		fmt.Fprintln(os.Stderr, "flooder:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

func runFlooder(plan string) error {
	f := &flooder{}
	err := json.Unmarshal([]byte(plan), &f.floodPlan)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop()
	}()
	if f.client, err = connect(ctx, &rest.Config{Host: f.Host, TLSClientConfig: f.Trust, BearerToken: f.Token}, "json", f.Connections); err != nil {
		return err
	}
	all := floods()
	if err := all[slices.IndexFunc(all, func(one flood) bool { return one.name == f.Name })].run(ctx, f); ctx.Err() == nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(floodTally{f.done.Load(), f.refused.Load(), time.Since(f.began)})
}

func (f *flooder) begin() {
	f.began = time.Now()
	fmt.Println("flooding")
}

// persist repeats a call a second after each 429, as client-go does.
func (f *flooder) persist(ctx context.Context, call func() error) error {
	for {
		err := call()
		if refusal := new(statusError); !errors.As(err, &refusal) || refusal.code != http.StatusTooManyRequests {
			return err
		}
		f.refused.Add(1)
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// hammer has each caller send one request after the other.
func (f *flooder) hammer(ctx context.Context, next func() request) error {
	f.begin()
	callers, ctx := errgroup.WithContext(ctx)
	for caller := range f.Callers {
		callers.Go(func() error {
			for {
				err := f.persist(ctx, func() error { return f.client.do(ctx, caller, next()) })
				if refusal := new(statusError); errors.As(err, &refusal) {
					continue // A server may give up on a request that has lost too many races. That is no progress.
				} else if err != nil {
					return err
				}
				f.done.Add(1)
			}
		})
	}
	return callers.Wait()
}

func floodWithLists(ctx context.Context, f *flooder) error {
	return f.hammer(ctx, func() request { return get(collection(mainNamespace, "pods")).expecting(serialPrefix, f.Objects) })
}

func (f *flooder) watch(ctx context.Context, watcher int) (events io.ReadCloser, err error) {
	err = f.persist(ctx, func() (err error) {
		events, err = f.client.open(ctx, watcher, get(collection(watchedNamespace, "configmaps?watch=true&resourceVersion=0")), "")
		return err
	})
	return events, err
}

// floodWithPatches has a tenth of the crowd watch. One that is cut off for being slow comes back.
func floodWithPatches(ctx context.Context, f *flooder) error {
	for watcher := range max(f.Crowd/10, 1) {
		events, err := f.watch(ctx, watcher)
		if err != nil {
			return err
		}
		go func() {
			for buffer := make([]byte, 64<<10); err == nil; events, err = f.watch(ctx, watcher) {
				_ = verify(events, buffer, nil)
				_ = events.Close()
			}
		}()
	}
	var count atomic.Int64
	return f.hammer(ctx, func() request {
		return patchWith(collection(watchedNamespace, "configmaps/"+objectName(0)), `{"data":{"count":"%d"}}`, count.Add(1))
	})
}

// floodWithWatchers has the crowd connect at once, and again as soon as each has had its initial events.
func floodWithWatchers(ctx context.Context, f *flooder) error {
	for f.begin(); ; {
		round, hangUp := context.WithCancel(ctx)
		failures := make([]error, f.Crowd)
		var watchers sync.WaitGroup
		for watcher := range f.Crowd {
			watchers.Go(func() { failures[watcher] = f.catchUp(round, watcher) })
		}
		watchers.Wait()
		hangUp()
		if i := slices.IndexFunc(failures, func(err error) bool { return err != nil }); i >= 0 {
			return failures[i]
		}
	}
}

// catchUp leaves the watch open until ctx ends.
func (f *flooder) catchUp(ctx context.Context, watcher int) error {
	events, err := f.watch(ctx, watcher)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = events.Close() })
	reader := bufio.NewReaderSize(events, 8<<10)
	for left := initialEvents(f.Objects); left > 0; {
		event, err := f.client.encoding.nextEvent(reader)
		if err != nil {
			return err
		}
		left -= bytes.Count(event, []byte(serialPrefix))
	}
	f.done.Add(1)
	return nil
}
