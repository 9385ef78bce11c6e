package main

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// scattered maps consecutive numbers to Pods all over the cluster. Its factor is a prime above any count of Pods.
func (c *cluster) scattered(i int) int { return int(int64(i) * 1_000_003 % c.pods.Load()) }

// reportOnce changes the status of some Pod, and tells its Node's watcher to expect that.
func (c *cluster) reportOnce(ctx context.Context, caller int) error {
	container := int(c.reports.Add(1))
	i := c.scattered(container)
	c.kubelets[i%c.scale].expect("MODIFIED", containerID(container))
	return c.user.insist(ctx, caller, reportRunning(namespaceOf(i), i, container))
}

// errand is one kind of request in the mixed load.
type errand struct {
	name           string
	objective      float64
	callers, least int
	do             func(ctx context.Context, caller, i int) error
}

// work runs all errands at once, each until all have been done their least number of times.
func (c *cluster) work(ctx context.Context) error {
	errands, err := c.errands(ctx)
	if err != nil {
		return err
	}
	took := make([][][]time.Duration, len(errands))
	var unfinished atomic.Int64
	unfinished.Store(int64(len(errands)))
	parts, ctx := errgroup.WithContext(ctx)
	for n, e := range errands {
		var begun, done atomic.Int64
		took[n] = make([][]time.Duration, e.callers)
		for caller := range e.callers {
			parts.Go(func() error {
				for unfinished.Load() > 0 {
					began := time.Now()
					if err := e.do(ctx, caller, int(begun.Add(1))); err != nil {
						return fmt.Errorf("%s: %w", e.name, err)
					}
					if took[n][caller] = append(took[n][caller], time.Since(began)); done.Add(1) == int64(e.least) {
						unfinished.Add(-1)
					}
				}
				return nil
			})
		}
	}
	err = parts.Wait()
	for n, e := range errands {
		all := slices.Concat(took[n]...)
		c.noteP99(e.name, e.objective, all)
		c.note(e.name+": answers", "count", 0, float64(len(all)))
	}
	return err
}

func (c *cluster) errands(ctx context.Context) ([]errand, error) {
	pods, callers := int(c.pods.Load()), max(c.callers/8, 1)
	all := []errand{
		{"Pod get", objectObjective, callers, c.objects, func(ctx context.Context, caller, i int) error {
			i = c.scattered(i)
			return c.user.insist(ctx, caller, get(collection(namespaceOf(i), "pods/"+objectName(i))).expecting(serial(i), 1))
		}},
		{"Pod status patch", objectObjective, callers, c.objects, func(ctx context.Context, caller, _ int) error {
			return c.reportOnce(ctx, caller)
		}},
	}
	type list struct {
		name, encoding string
		least          int
		// request returns a list that has the Pod, and the number of its members.
		request func(pod int) (path string, members int)
	}
	// alike is how many Pods leave the same remainder as one of them.
	alike := func(pod, divisor int) int { return (pods - pod%divisor + divisor - 1) / divisor }
	lists := []list{
		{"List of a Node's Pods", "protobuf", c.rounds, func(pod int) (string, int) {
			return "/api/v1/pods?fieldSelector=spec.nodeName%3D" + nodeName(pod%c.scale), alike(pod, c.scale)
		}},
		{"List of all Pods with a label", "json", c.rounds, func(pod int) (string, int) {
			return "/api/v1/pods?labelSelector=shard%3D" + shard(pod), alike(pod, shards)
		}},
		{"List of a namespace's Pods", "json", c.rounds, func(pod int) (string, int) {
			return collection(namespaceOf(pod), "pods"), min(podsPerNamespace, pods-pod/podsPerNamespace*podsPerNamespace)
		}},
	}
	for _, name := range c.encodings {
		e, _ := newEncoding(name) // The flags have been checked.
		lists = append(lists, list{"List of all Pods, " + e.title, name, 1, func(int) (string, int) { return "/api/v1/pods", pods }})
	}
	// Each kind of list has an account and a connection of its own, as a controller would.
	for n, l := range lists {
		config, err := c.newAccount(ctx, fmt.Sprint("lister-", n))
		if err != nil {
			return nil, err
		}
		lister, err := connect(ctx, config, l.encoding, 1)
		if err != nil {
			return nil, err
		}
		all = append(all, errand{l.name, listObjective, 1, l.least, func(ctx context.Context, _, i int) error {
			path, members := l.request(c.scattered(i))
			return lister.insist(ctx, 0, get(path).expecting(serialPrefix, members))
		}})
	}
	return all, nil
}
