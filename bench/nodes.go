package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/keelson-io/keelson/internal/launch"
)

const (
	// settleLimit is when a storm counts as never settling. The target is far below it.
	settleLimit = 5 * time.Minute
	// spareFiles is what a process needs besides one connection for each node.
	spareFiles = 500
)

// fleet is one server with its simulated nodes, which are one other process. The reference has no agents.
type fleet struct {
	*session
	paced    bool
	dataDir  string
	agents   *launch.Program
	observer *observer
	progress io.Writer

	rows   [][2]string
	storms []storm
}

// runFleets measures a fleet with pacing and one without, prints a table, and draws their request rates.
func runFleets(ctx context.Context, o *options, out, progress io.Writer) error {
	if limit := openFileLimit(); limit < uint64(o.nodes+spareFiles) {
		return fmt.Errorf("%d nodes need %d open files in a process, and the limit is %d; raise it with ulimit -n", o.nodes, o.nodes+spareFiles, limit)
	}
	pacings, columns := []bool{true, false}, "With pacing | Without |\n|---|---|---|"
	if o.pacedOnly {
		pacings, columns = pacings[:1], "With pacing |\n|---|---|"
	}
	var fleets []*fleet
	var storms [][]storm
	for _, paced := range pacings {
		f := &fleet{session: &session{options: o, side: keelsonSide}, paced: paced, progress: progress}
		f.dataDir = filepath.Join(o.dir, f.title())
		if err := f.run(ctx); err != nil {
			return fmt.Errorf("%s: %w", f.title(), err)
		}
		fleets, storms = append(fleets, f), append(storms, f.storms)
	}
	fmt.Fprintf(out, "| %d nodes, %d Pods | %s\n", o.nodes, o.nodes*o.podsPerNode, columns)
	for i, row := range fleets[0].rows {
		fmt.Fprintf(out, "| %s |", row[0])
		for _, f := range fleets {
			fmt.Fprintf(out, " %s |", f.rows[i][1])
		}
		fmt.Fprintln(out)
	}
	if o.plot == "" {
		return nil
	}
	return os.WriteFile(o.plot, plotStorms(o, storms), 0o644)
}

func (f *fleet) title() string {
	if f.paced {
		return "paced"
	}
	return "unpaced"
}

func (f *fleet) note(name string, value float64) {
	f.rows = append(f.rows, [2]string{name, number(value)})
	fmt.Fprintf(f.progress, "%s: %s: %s\n", f.title(), name, number(value))
}

func (f *fleet) run(ctx context.Context) (err error) {
	if err := f.serve(ctx, "127.0.0.1:0"); err != nil {
		return err
	}
	defer func() { f.server.Kill() }()
	if err := f.createNamespaces(ctx); err != nil {
		return err
	}
	other, err := f.connectAs(ctx, "other")
	if err != nil {
		return err
	}
	defer other.close()
	probed := repeat(false, probedObjects, 0, func(i int) request { return f.client.create(collection(loneNamespace, "configmaps"), configMap(i)) })
	if _, err := f.client.doAll(ctx, probed, f.callers); err != nil {
		return err
	}
	observing, stop := context.WithCancel(ctx)
	defer stop()
	f.observer = observe(observing, f.client)
	if f.idle, err = readMemory(f.server.PIDs); err != nil {
		return err
	}

	token, err := exec.CommandContext(ctx, f.keelson, "token", "create", "--kubeconfig", f.server.Kubeconfig).Output()
	if err != nil {
		return fmt.Errorf("create a token: %w", err)
	}
	f.agents, err = launch.Start(f.keelson, "agent", "--server", f.server.Config.Host, "--token", strings.TrimSpace(string(token)),
		"--simulate", strconv.Itoa(f.nodes))
	if err != nil {
		return err
	}
	defer f.agents.Kill()
	for _, step := range []func() error{
		func() error { return f.join(ctx) },
		func() error { return f.fill(ctx) },
		func() error { return f.weather(ctx, "every Pod fails", other, f.failPods) },
		func() error { return f.weather(ctx, "the server restarts", other, f.restart) },
	} {
		if err := step(); err != nil {
			return fmt.Errorf("%w\nthe agents' log:\n%.4000s\nthe server's log:\n%.4000s", err, f.agents.Log(), f.server.Log())
		}
	}
	f.note("nodes marked Unknown, in all", float64(f.observer.tally().unknown))
	return nil
}

func (f *fleet) serve(ctx context.Context, address string) error {
	server, err := launch.Keelson(ctx, f.keelson, f.dataDir, "--listen", address, fmt.Sprint("--disable-node-pacing=", !f.paced))
	if err != nil {
		return err
	}
	if f.server = server; f.client == nil {
		f.client, err = connect(ctx, server.Config, "json", f.connections)
	}
	return err
}

// until returns how long it took for a condition to hold.
func (f *fleet) until(ctx context.Context, what string, holds func() (bool, error)) (time.Duration, error) {
	for began, told := time.Now(), time.Now(); ; time.Sleep(250 * time.Millisecond) {
		done, err := holds()
		switch err = errors.Join(err, ctx.Err(), f.observer.tally().err); {
		case done || err != nil:
			return time.Since(began), err
		case f.agents.Exited():
			return 0, errors.New("the agents have ended")
		case time.Since(began) > settleLimit:
			return 0, fmt.Errorf("after %v it is still not so that %s: %+v", settleLimit, what, f.observer.tally())
		case time.Since(told) > 10*time.Second:
			told = time.Now()
			fmt.Fprintf(f.progress, "%s: %.0f s of waiting until %s: %+v\n", f.title(), time.Since(began).Seconds(), what, f.observer.tally())
		}
	}
}

// connected reports whether every node is Ready, follows its Pods, has its tunnel, and has its report at the server.
func (f *fleet) connected(ctx context.Context) (bool, error) {
	counted, err := f.count(ctx)
	if err != nil || counted.watches < f.nodes || f.observer.tally().ready < f.nodes {
		return false, err
	}
	reports, err := f.client.fetch(ctx, 0, "/api/v1/nodes/-/report")
	text := string(reports)
	return strings.Count(text, `"edition"`) == f.nodes && strings.Count(text, `"tunnel"`) == f.nodes, err
}

func (f *fleet) join(ctx context.Context) error {
	took, err := f.until(ctx, "all nodes have joined", func() (bool, error) { return f.connected(ctx) })
	if err != nil {
		return err
	}
	f.note("time for all to join, s", took.Seconds())
	return f.noteMemory("with no Pods")
}

func (f *fleet) noteMemory(when string) error {
	now, err := readMemory(f.server.PIDs)
	f.note("server's resident memory for each node, "+when+", KB", (now.resident-f.idle.resident)*1024/float64(f.nodes))
	return err
}

// fill binds Pods to the nodes, and measures the server once nothing but heartbeats is left.
func (f *fleet) fill(ctx context.Context) error {
	names := f.observer.nodeNames()
	creates := make([]request, f.nodes*f.podsPerNode)
	for i := range creates {
		p := pod(i)
		p.Spec.NodeName = names[i%len(names)]
		// A simulated container reads nothing.
		p.Spec.Volumes, p.Spec.Containers[0].VolumeMounts = nil, nil
		creates[i] = f.client.create(collection(loneNamespace, "pods"), p)
	}
	began := time.Now()
	if _, err := f.client.doAll(ctx, creates, f.callers); err != nil {
		return err
	}
	if _, err := f.until(ctx, "all Pods run", func() (bool, error) { return f.observer.tally().running == len(creates), nil }); err != nil {
		return err
	}
	f.note("time to create all Pods and have them ready, s", time.Since(began).Seconds())

	before, beforeErr := cpuTime(f.server.PIDs)
	began = time.Now()
	finishProfile := f.startProfileNamed(ctx, f.title()+" at rest")
	time.Sleep(f.nodeRest)
	after, err := cpuTime(f.server.PIDs)
	f.note("server's CPU for each node at rest, µs a second", float64((after-before).Microseconds())/time.Since(began).Seconds()/float64(f.nodes))
	return errors.Join(beforeErr, err, finishProfile(), f.noteMemory("with its Pods"))
}

// failPods is settled once the server shows every container restarted and ready again.
func (f *fleet) failPods(context.Context) (settled func() (bool, error), err error) {
	f.agents.Signal(failSignal)
	return func() (bool, error) { return f.observer.tally().restarted == f.nodes*f.podsPerNode, nil }, nil
}

func (f *fleet) restart(ctx context.Context) (settled func() (bool, error), err error) {
	f.server.Kill()
	if err := f.serve(ctx, strings.TrimPrefix(f.server.Config.Host, "https://")); err != nil {
		return nil, err
	}
	return func() (bool, error) { return f.connected(ctx) }, nil
}
