// Bench puts the same checked workload on Keelson and on the reference (kube-apiserver with etcd), and
// prints the ratios of their medians as Markdown. It needs Linux, for /proc.
//
//	go run ./bench -reference DIR
//	go run ./bench -changes 1000000
//	go run ./bench -nodes 5000 -plot storms.svg
//	go run ./bench -reference DIR -scale 5000
//	go run ./bench -growth 10000
//	go run ./bench -soak 30m
//
// In each round, for each trial, each server starts on an empty data directory with its default
// settings, takes the workloads in order, and is killed. The servers take turns at going first.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/keelson-io/keelson/internal/launch"
)

const keelsonSide, referenceSide = "keelson", "reference"

type options struct {
	reference, keelson, only, dir string
	rounds                        int
	encodings, workloads          []string

	objects, callers, connections, lone int
	definitions, workspaces             int
	watchers, writes, rate              int
	rest, floodTime                     time.Duration
	crowd                               int

	nodes, podsPerNode int
	nodeRest           time.Duration
	plot               string
	pacedOnly          bool

	changes    int
	pastStores []string

	profiles       string
	profileSeconds int

	largeOptions
}

func main() {
	// The load generator shares the machine with the server, so it trades memory for less collecting.
	debug.SetGCPercent(400)
	floodIfAsked()
	serveFloorIfAsked()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parseFlags(args []string, usage io.Writer) (*options, error) {
	o := &options{}
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(usage)
	flags.StringVar(&o.reference, "reference", "", "the folder that holds kube-apiserver and etcd")
	flags.StringVar(&o.keelson, "keelson", "", "use this program instead of building cmd/keelson")
	flags.StringVar(&o.only, "only", "", "measure one side: keelson or reference")
	flags.StringVar(&o.dir, "dir", os.TempDir(), "where data directories go; on a tmpfs, syncing would cost nothing")
	flags.IntVar(&o.rounds, "rounds", 3, "how many times to measure everything")
	encodings := flags.String("encodings", "json,protobuf", "the clients' encodings")
	chosen := flags.String("workloads", strings.Join(workloadNames(), ","), "what to measure")
	flags.IntVar(&o.objects, "objects", 5000, "how many ConfigMaps, how many Pods, and how many custom resources")
	flags.IntVar(&o.definitions, "definitions", 500, "how many large definitions have their memory measured")
	flags.IntVar(&o.workspaces, "workspaces", 10000, "how many workspaces one server gets")
	flags.IntVar(&o.callers, "callers", 64, "how many requests are under way at once")
	flags.IntVar(&o.connections, "connections", 8, "how many HTTP/2 connections the callers and watchers share")
	flags.IntVar(&o.lone, "lone", 200, "how many objects the lone caller works on; 0 for no lone caller")
	flags.IntVar(&o.watchers, "watchers", 500, "how many watchers get each write")
	flags.IntVar(&o.writes, "writes", 160, "how many writes the watchers get")
	flags.IntVar(&o.rate, "rate", 40, "those writes per second")
	flags.IntVar(&o.crowd, "crowd", 2000, "how many watchers connect at once in a flood; a tenth of them watch the large object")
	flags.DurationVar(&o.floodTime, "flood-time", 10*time.Second, "how long each flood lasts")
	flags.DurationVar(&o.rest, "rest", 2*time.Second, "how long a new server rests before its idle memory is read; with 0 it does not wait for a steady disk either")
	flags.IntVar(&o.nodes, "nodes", 0, "measure only Keelson with so many simulated nodes, in two storms, with and without pacing")
	flags.IntVar(&o.podsPerNode, "pods-per-node", 10, "how many Pods each of those nodes runs")
	flags.DurationVar(&o.nodeRest, "node-rest", 20*time.Second, "over how long the cost of those nodes at rest is measured")
	flags.BoolVar(&o.pacedOnly, "paced-only", false, "leave out the run of those nodes without pacing")
	flags.StringVar(&o.plot, "plot", "", "draw the ratios, or with -nodes the request rates of the storms, in this SVG file")
	flags.IntVar(&o.changes, "changes", 0, "measure only Keelson with a past of so many changes, beside one with none")
	pastStores := flags.String("past-stores", "sqlite,postgres", "the stores that get such a past")
	flags.StringVar(&o.profiles, "profiles", "", "save a CPU profile of Keelson for each workload in this folder; slows Keelson")
	flags.IntVar(&o.profileSeconds, "profile-seconds", 3, "how long each profile runs, from the start of its workload")
	o.addFlags(flags)
	if err := flags.Parse(args); err != nil {
		return nil, err
	}
	if flags.NArg() > 0 {
		return nil, fmt.Errorf("unexpected argument %q; see -help", flags.Arg(0))
	}
	o.encodings, o.workloads = strings.Split(*encodings, ","), strings.Split(*chosen, ",")
	o.pastStores = strings.Split(*pastStores, ",")
	return o, o.check()
}

func (o *options) check() error {
	switch {
	case o.only != "" && o.only != keelsonSide && o.only != referenceSide:
		return fmt.Errorf("-only is %q; use keelson or reference", o.only)
	case o.reference == "" && o.only != keelsonSide && o.nodes == 0 && o.changes == 0 && !o.keelsonAlone():
		return errors.New("name the folder of kube-apiserver and etcd with -reference, or use -only keelson")
	case min(o.rounds, o.objects, o.definitions, o.workspaces, o.callers, o.connections, o.watchers, o.writes, o.rate, o.crowd, o.profileSeconds) < 1:
		return errors.New("counts must be at least 1")
	case o.nodes < 0 || o.nodes > 0 && o.only == referenceSide || o.podsPerNode < 1 || o.nodes*o.podsPerNode > mostObjects:
		return fmt.Errorf("-nodes is for Keelson alone, with from 1 Pod on each to %d in all", mostObjects)
	case o.changes != 0 && (o.changes < leastChanges || o.only == referenceSide):
		return fmt.Errorf("-changes is for Keelson alone, and at least %d", leastChanges)
	case slices.ContainsFunc(o.pastStores, func(name string) bool { return name != "sqlite" && name != "postgres" }):
		return errors.New("-past-stores may have sqlite and postgres")
	case o.lone < 0 || max(o.objects, o.lone, o.writes) > mostObjects:
		return fmt.Errorf("-objects, -lone and -writes must be from 0 to %d", mostObjects)
	}
	for _, name := range o.workloads {
		if !slices.Contains(workloadNames(), name) {
			return fmt.Errorf("there is no workload %q; choose from %s", name, strings.Join(workloadNames(), ","))
		}
	}
	for _, name := range o.encodings {
		if _, err := newEncoding(name); err != nil {
			return err
		}
	}
	return o.checkLarge()
}

func run(ctx context.Context, args []string, out, progress io.Writer) error {
	o, err := parseFlags(args, progress)
	if err != nil {
		return err
	}
	if o.dir, err = os.MkdirTemp(o.dir, "keelson-bench-"); err != nil {
		return err
	}
	defer os.RemoveAll(o.dir)
	sides := []string{keelsonSide, referenceSide}
	if o.only != "" {
		sides = []string{o.only}
	}
	if o.keelson == "" && o.only != referenceSide {
		if o.keelson, err = launch.Build(ctx, o.dir); err != nil {
			return err
		}
	}
	if large := o.largeRun(); large != nil {
		return large(ctx, o, out, progress)
	}
	if o.changes > 0 {
		return runHistory(ctx, o, out, progress)
	}
	if o.nodes > 0 {
		return runFleets(ctx, o, out, progress)
	}
	all := &results{}
	for round := range o.rounds {
		for _, t := range slices.DeleteFunc(trials(o.encodings), func(t trial) bool { return !t.chosen(o) }) {
			for _, side := range sides {
				if err := o.awaitDisk(ctx, progress); err != nil {
					return fmt.Errorf("try the disk: %w", err)
				}
				began := time.Now()
				if err := t.run(ctx, o, side, all); err != nil {
					return fmt.Errorf("%s, %s: %w", side, t.name, err)
				}
				took := time.Since(began).Round(time.Second)
				fmt.Fprintf(progress, "round %d of %d, %s, %s: %v\n", round+1, o.rounds, t.name, side, took)
			}
		}
		slices.Reverse(sides)
	}
	if all.print(out, o); o.plot == "" {
		return nil
	}
	return os.WriteFile(o.plot, all.chart(), 0o644)
}
