package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
)

// Kubernetes' published objectives in ms, and Keelson's own for a cluster at its published limits.
const (
	objectObjective = 1000
	listObjective   = 30_000
	memoryObjective = 2048
	readyObjective  = 5000

	podsPerNamespace = 3000
)

var (
	errOverBudget  = errors.New("its time was up")
	errOverCeiling = errors.New("its memory reached the ceiling")
)

// cluster is one side's server with Nodes, their Pods and their watchers. Pod i is on Node i modulo their number.
type cluster struct {
	*session
	dir      string
	progress io.Writer
	began    time.Time
	// step is what is being done, and pods how many have been created: all from 0 on.
	step     string
	pods     atomic.Int64
	kubelets []*kubelet
	// reports counts the changes of status, and so names the next.
	reports atomic.Int64
	// peak is the most MB that were resident at a look since it was last reset.
	peak atomic.Int64
}

// runScale lets the reference stop short, and says where. For Keelson that is a failure.
func runScale(ctx context.Context, o *options, out, progress io.Writer) error {
	all := &results{}
	var notes string
	for _, side := range []string{keelsonSide, referenceSide} {
		if o.only != "" && o.only != side {
			continue
		}
		c := &cluster{progress: progress}
		if err := c.run(ctx, o, side, all); err != nil {
			err = fmt.Errorf("stopped after %v with %d Pods, in the step %q: %w", time.Since(c.began).Round(time.Second), c.pods.Load(), c.step, err)
			if side == keelsonSide || ctx.Err() != nil || c.step == "" {
				return fmt.Errorf("%s %w", side, err)
			}
			notes = fmt.Sprintf("\nThe reference %v.\n", err)
		}
	}
	fmt.Fprintf(out, "| %d Nodes with %d Pods each | Keelson | Reference | Objective |\n|---|--:|--:|---|\n", o.scale, o.scalePods)
	for _, m := range all.order {
		keelson, objective := all.values[m][keelsonSide], ""
		if m.target > 0 && len(keelson) > 0 {
			objective = verdict(keelson[0], m.target)
		}
		fmt.Fprintf(out, "| %s, %s | %s | %s | %s |\n", m.name, m.unit, summary(keelson), summary(all.values[m][referenceSide]), objective)
	}
	fmt.Fprint(out, notes)
	return nil
}

// note records a figure. Here a target is the most that it may be.
func (c *cluster) note(name, unit string, most, figure float64) {
	c.record(measure{name: name, unit: unit, target: most}, figure)
	fmt.Fprintf(c.progress, "%s, %v: %s: %s %s\n", c.side, time.Since(c.began).Round(time.Second), name, number(figure), unit)
}

func (c *cluster) noteP99(name string, most float64, took []time.Duration) {
	if slices.Sort(took); len(took) > 0 {
		c.note(name+": p99", "ms", most, milliseconds(percentile(took, 99)))
	}
}

func (c *cluster) run(ctx context.Context, o *options, side string, all *results) (err error) {
	c.began = time.Now()
	if need := uint64(o.scale + o.slowClients + 500); openFileLimit() < need {
		return fmt.Errorf("a process needs %d open files; raise the hard limit with ulimit -n", need)
	}
	if c.dir, err = os.MkdirTemp(o.dir, side); err != nil {
		return err
	}
	defer os.RemoveAll(c.dir)
	ctx, cancel := context.WithTimeoutCause(ctx, o.budget, errOverBudget)
	defer cancel()
	if c.session, err = startOn(ctx, o, side, c.dir); err != nil {
		return err
	}
	c.results = all
	if err := c.guarded(ctx, "Resident memory at peak", c.live); err != nil {
		return err
	}
	c.step = "restart"
	if c.session, err = startOn(ctx, o, side, c.dir); err != nil {
		return errors.Join(context.Cause(ctx), err)
	}
	c.results = all
	c.note("Time to ready after a kill", "ms", readyObjective, milliseconds(c.server.Ready))
	return c.guarded(ctx, "Resident memory at peak, from then until all is listed", func(ctx context.Context, _ func(error)) error {
		return c.await(ctx, get("/api/v1/pods").expecting(serialPrefix, int(c.pods.Load())))
	})
}

// guarded runs work, and kills the server after it or as soon as its memory reaches the ceiling.
func (c *cluster) guarded(ctx context.Context, peakName string, work func(ctx context.Context, fail func(error)) error) error {
	defer c.end()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	done, peak := make(chan struct{}), make(chan float64)
	go func() {
		var most float64
		defer func() { peak <- most }()
		for last := false; !last; {
			select {
			case <-done:
				last = true
			case <-time.After(50 * time.Millisecond):
			}
			m, err := readMemory(c.server.PIDs)
			most = max(most, m.mostResident)
			c.peak.Store(max(c.peak.Load(), int64(m.resident)))
			if err == nil && m.resident*(1<<20) >= float64(c.ceiling) {
				err = errOverCeiling
			}
			if err != nil {
				fail(err)
				c.server.Kill()
				return
			}
		}
	}()
	err := work(ctx, fail)
	close(done)
	c.note(peakName, "MB", memoryObjective, <-peak)
	if cause := context.Cause(ctx); cause != nil {
		return cause
	}
	return err
}

// live is the first life of the server. The watchers call fail when they get what they should not.
func (c *cluster) live(ctx context.Context, fail func(error)) error {
	watching, stop := context.WithCancel(ctx)
	defer func() {
		stop()
		c.dismissKubelets()
	}()
	for _, step := range []struct {
		name string
		run  func(context.Context) error
	}{
		{"prepare", c.prepare},
		{"create Nodes", c.createNodes},
		{"start watchers", func(context.Context) error { return c.startKubelets(watching, fail) }},
		{"create Pods", c.createPods},
		{"work", c.work},
		{"serve slow clients", c.serveSlowClients},
	} {
		c.step = step.name
		saveProfile := c.startProfileNamed(ctx, "scale-"+strings.ReplaceAll(step.name, " ", "-"))
		if err := errors.Join(step.run(ctx), saveProfile()); err != nil {
			return err
		}
		if err := c.awaitKubelets(ctx); err != nil {
			return err
		}
	}
	stored, log, err := megabytesIn(c.dir)
	if c.side == keelsonSide {
		c.note("Data directory", "MB", 0, stored+log)
	}
	return errors.Join(err, c.saveHeap(ctx, "scale"))
}

func namespaceOf(pod int) string { return fmt.Sprintf("team-%03d", pod/podsPerNamespace) }

func (c *cluster) prepare(ctx context.Context) error {
	if err := c.createNamespaces(ctx); err != nil {
		return err
	}
	for pod := 0; pod < c.scale*c.scalePods; pod += podsPerNamespace {
		if err := c.client.addNamespace(ctx, namespaceOf(pod)); err != nil {
			return err
		}
	}
	config, err := c.newAccount(ctx, "user")
	if err == nil {
		c.user, err = connect(ctx, config, "json", c.connections)
	}
	return err
}

// newAccount returns the credentials of a service account that may do anything. Unlike the administrator, it is
// subject to RBAC and to flow control, as a flow of its own.
func (c *cluster) newAccount(ctx context.Context, name string) (*rest.Config, error) {
	account, err := c.connectAs(ctx, name)
	if err != nil {
		return nil, err
	}
	account.close()
	config := rest.AnonymousClientConfig(c.server.Config)
	config.BearerToken = account.token
	return config, nil
}

func (c *cluster) createNodes(ctx context.Context) error {
	took, err := inParallel(ctx, c.scale, c.callers, func(ctx context.Context, caller, i int) error {
		return c.user.insist(ctx, caller, c.user.create("/api/v1/nodes", readyNode(i)).expecting(serial(i), 1))
	})
	if err == nil {
		c.noteP99("Node create", objectObjective, took)
	}
	return err
}

// createPods goes a namespace at a time, and begins no other once half of the budget is spent. So a slow server is
// still measured, on as many Pods as it has.
func (c *cluster) createPods(ctx context.Context) error {
	var all []time.Duration
	before, beforeErr := cpuTime(c.server.PIDs)
	began := time.Now()
	for total := c.scale * c.scalePods; len(all) < total && (len(all) == 0 || time.Since(c.began) < c.budget/2); {
		first := len(all)
		took, err := inParallel(ctx, min(podsPerNamespace, total-first), c.callers, func(ctx context.Context, caller, i int) error {
			i += first
			c.kubelets[i%c.scale].expect("ADDED", serial(i))
			return c.user.insist(ctx, caller, c.user.createBoundPod(namespaceOf(i), i, i%c.scale))
		})
		if err != nil {
			return err
		}
		all = append(all, took...)
		c.pods.Store(int64(len(all)))
	}
	elapsed := time.Since(began)
	after, afterErr := cpuTime(c.server.PIDs)
	m, err := readMemory(c.server.PIDs)
	c.note("Pods created", "count", 0, float64(len(all)))
	c.note("Pod creates", "/s", 0, float64(len(all))/elapsed.Seconds())
	c.note("Pod create with its event: CPU", "µs", 0, 1000*milliseconds(after-before)/float64(len(all)))
	c.noteP99("Pod create", objectObjective, all)
	c.note("Resident memory, loaded", "MB", memoryObjective, m.resident)
	if len(all) < c.scale*c.scalePods && c.side == keelsonSide {
		return errOverBudget
	}
	return errors.Join(err, beforeErr, afterErr)
}
