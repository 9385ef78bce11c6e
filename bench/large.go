package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/keelson-io/keelson/internal/bytesize"
	"github.com/keelson-io/keelson/internal/launch"
)

// largeOptions are the flags of the runs that docs/scale.md describes. Each takes the place of the rounds.
type largeOptions struct {
	scale, scalePods, slowClients int
	slowTime, budget              time.Duration
	ceiling                       int64

	growth  int
	growing []string

	soak        time.Duration
	soakRate    int
	soakHistory int64
}

func (o *largeOptions) addFlags(flags *flag.FlagSet) {
	o.ceiling, o.soakHistory = 13<<30, 32<<20
	flags.IntVar(&o.scale, "scale", 0, "measure only a cluster of so many Nodes, each with its Pods and a watcher")
	flags.IntVar(&o.scalePods, "scale-pods", 30, "how many Pods each of those Nodes has")
	flags.IntVar(&o.slowClients, "slow-clients", 50, "how many slow clients list all those Pods at once; 0 for none")
	flags.DurationVar(&o.slowTime, "slow-time", 5*time.Second, "for how long they read slowly")
	flags.DurationVar(&o.budget, "budget", 15*time.Minute, "the time that each side has for that cluster; half is for creating it")
	flags.Var((*bytesize.Flag)(&o.ceiling), "ceiling", "the resident `bytes` at which a side is stopped")
	flags.IntVar(&o.growth, "growth", 0, "measure only how Keelson's costs grow, from so many objects to 100 times as many; try 10000")
	for _, d := range dimensions(1) {
		o.growing = append(o.growing, d.name)
	}
	known := o.growing
	flags.Func("growing", "the `dimensions` that grow; by default "+strings.Join(known, ","), func(text string) error {
		if o.growing = strings.Split(text, ","); slices.ContainsFunc(o.growing, func(name string) bool { return !slices.Contains(known, name) }) {
			return errors.New("choose from " + strings.Join(known, ","))
		}
		return nil
	})
	flags.DurationVar(&o.soak, "soak", 0, "put only a steady load on Keelson for so long, and fail unless it ends flat")
	flags.IntVar(&o.soakRate, "soak-rate", 24, "how many Pods a second that load replaces")
	flags.Var((*bytesize.Flag)(&o.soakHistory), "soak-history", "the `bytes` of history that each resource keeps meanwhile")
}

// keelsonAlone reports whether a run is chosen that has no use for the reference.
func (o *largeOptions) keelsonAlone() bool { return o.soak > 0 || o.growth > 0 }

func (o *options) checkLarge() error {
	switch {
	case min(o.scale, o.growth, o.slowClients) < 0 || min(o.soak, o.slowTime) < 0:
		return errors.New("-scale, -growth, -soak, -slow-clients and -slow-time cannot be negative")
	case min(o.scalePods, o.soakRate) < 1 || min(o.ceiling, o.soakHistory) < 1 || o.budget <= 0:
		return errors.New("-scale-pods, -soak-rate, -soak-history, -ceiling and -budget must be above 0")
	case o.scale > mostObjects/o.scalePods || o.growth > mostObjects/100:
		return fmt.Errorf("-scale times -scale-pods, and 100 times -growth, may be at most %d", mostObjects)
	case o.keelsonAlone() && o.only == referenceSide:
		return errors.New("-growth and -soak are for Keelson alone")
	}
	return nil
}

// largeRun returns the run that the flags choose, or nil.
func (o *options) largeRun() func(ctx context.Context, o *options, out, progress io.Writer) error {
	switch {
	case o.soak > 0:
		return runSoak
	case o.growth > 0:
		return runGrowth
	case o.scale > 0:
		return runScale
	}
	return nil
}

// startOn starts a server on a directory that may have data, and connects to it. The caller ends it with end.
func startOn(ctx context.Context, o *options, side, dir string, flags ...string) (s *session, err error) {
	s = &session{options: o, side: side}
	if side == keelsonSide {
		s.server, err = launch.Keelson(ctx, o.keelson, dir, flags...)
	} else {
		s.server, err = launch.Reference(ctx, o.reference, dir, flags...)
	}
	if err != nil {
		return nil, err
	}
	if s.client, err = connect(ctx, s.server.Config, "json", o.connections); err != nil {
		s.server.Kill()
		return nil, err
	}
	return s, nil
}

// end may be called again.
func (s *session) end() {
	s.client.close()
	s.server.Kill()
}

// inParallel calls work with each number below count, from so many callers, and returns how long each call took. The
// first failure ends it. Unlike doAll it needs no requests made beforehand, which would not fit in memory.
func inParallel(ctx context.Context, count, callers int, work func(ctx context.Context, caller, i int) error) ([]time.Duration, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	took := make([]time.Duration, count)
	var next atomic.Int64
	var running sync.WaitGroup
	for caller := range callers {
		running.Go(func() {
			for i := int(next.Add(1)) - 1; i < count && ctx.Err() == nil; i = int(next.Add(1)) - 1 {
				began := time.Now()
				if err := work(ctx, caller, i); err != nil {
					fail(err)
				}
				took[i] = time.Since(began)
			}
		})
	}
	running.Wait()
	return took, context.Cause(ctx)
}

// addNamespace creates a namespace that takes Pods at once.
func (c *client) addNamespace(ctx context.Context, name string) error {
	namespace, account := namespaceWithAccount(name)
	if err := c.do(ctx, 0, c.create("/api/v1/namespaces", namespace)); err != nil {
		return err
	}
	// Keelson's own controller may be quicker.
	err := c.do(ctx, 0, c.create(collection(name, "serviceaccounts"), account))
	if refusal, ok := errors.AsType[*statusError](err); ok && refusal.code == http.StatusConflict {
		return nil
	}
	return err
}

func nodeName(i int) string { return fmt.Sprintf("node-%05d", i) }

func (c *client) createBoundPod(namespace string, i, node int) request {
	p := pod(i)
	p.Spec.NodeName = nodeName(node)
	return c.create(collection(namespace, "pods"), p).expecting(serial(i), 1)
}

// reportRunning changes the status of Pod i.
func reportRunning(namespace string, i, container int) request {
	r := report(i, container)
	r.path = collection(namespace, "pods/"+objectName(i)+"/status")
	return r
}

func remove(path string) request {
	return request{method: http.MethodDelete, path: path, code: http.StatusOK}
}

// verdict is the cell for a figure that must not pass a limit.
func verdict(figure, limit float64) string {
	if figure > limit {
		return fmt.Sprint(limit, ", **missed**")
	}
	return fmt.Sprint(limit, ", met")
}
