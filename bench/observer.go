package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"
)

// observer follows every change to Nodes and Pods, as a controller manager would, and across a restart of the server.
// It searches events and does not decode them, which would take CPU from the server.
type observer struct {
	mu    sync.Mutex
	nodes map[string]bool
	pods  map[string]podState
	sums  tally
}

type podState struct{ running, restarted bool }

type tally struct {
	// unknown counts every version of a Node that had a condition Unknown.
	ready, unknown, running, restarted int
	// err is set if changes have been missed.
	err error
}

func observe(ctx context.Context, c *client) *observer {
	o := &observer{nodes: map[string]bool{}, pods: map[string]podState{}}
	go o.follow(ctx, c, 0, "/api/v1/nodes", func(name string, event []byte) {
		ready := bytes.Contains(event, []byte(`{"type":"Ready","status":"True"`))
		o.sums.ready += change(o.nodes[name], ready)
		o.sums.unknown += change(false, bytes.Contains(event, []byte(`"status":"Unknown"`)))
		o.nodes[name] = ready
	})
	go o.follow(ctx, c, 1, "/api/v1/pods", func(name string, event []byte) {
		was, is := o.pods[name], podState{running: bytes.Contains(event, []byte(`"ready":true`))}
		is.restarted = is.running && !bytes.Contains(event, []byte(`"restartCount":0`))
		o.sums.running += change(was.running, is.running)
		o.sums.restarted += change(was.restarted, is.restarted)
		o.pods[name] = is
	})
	return o
}

func change(was, is bool) int {
	switch {
	case was == is:
		return 0
	case is:
		return 1
	}
	return -1
}

func (o *observer) follow(ctx context.Context, c *client, caller int, path string, take func(name string, event []byte)) {
	text := func(event []byte, member string) string {
		_, rest, _ := bytes.Cut(event, []byte(`"`+member+`":"`))
		value, _, _ := bytes.Cut(rest, []byte(`"`))
		return string(value)
	}
	for version := ""; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		body, err := c.open(ctx, caller, get(path+"?watch=true&allowWatchBookmarks=true&resourceVersion="+version), "")
		if err != nil {
			continue
		}
		for reader := bufio.NewReaderSize(body, 256<<10); ; {
			event, err := reader.ReadSlice('\n')
			if err != nil {
				break
			}
			o.mu.Lock()
			switch text(event, "type") {
			case "ERROR":
				o.sums.err = fmt.Errorf("the watch of %s has failed: %s", path, event)
			case "ADDED", "MODIFIED":
				take(text(event, "name"), event)
				fallthrough
			default:
				version = text(event, "resourceVersion")
			}
			o.mu.Unlock()
		}
		_ = body.Close()
	}
}

func (o *observer) tally() tally {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.sums
}

func (o *observer) nodeNames() []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Sorted(maps.Keys(o.nodes))
}
