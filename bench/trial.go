package main

import (
	"context"
	"slices"
)

// trial is what one server is started for, on each side in each round.
type trial struct {
	// name is for the lines of progress, and chosenBy has the names in -workloads that ask for the trial.
	name     string
	chosenBy []string
	run      func(ctx context.Context, o *options, side string, all *results) error
}

// trials returns all that can be measured.
func trials(encodings []string) []trial {
	var all []trial
	for _, encoding := range encodings {
		all = append(all, loadTrial(encoding, encoding, workloads(), true))
	}
	return append(append(all, floodTrials()...),
		// Custom resources have no protobuf.
		loadTrial("custom resources", "json", customWorkloads(), false),
		trial{"definitions", []string{"definitions"}, measureDefinitions},
		trial{"scripts", []string{"scripts"}, measureScripts},
		trial{"workspaces", []string{"workspaces"}, measureWorkspaces},
		trial{"envtest", []string{"envtest"}, measureEnvtest},
		trial{"postgres", []string{"postgres"}, measurePostgres},
		trial{"etcd", []string{"etcd"}, measureEtcd},
	)
}

// loadTrial puts workloads on one server, and with footprint also records its start and its memory.
func loadTrial(name, encoding string, load []workload, footprint bool) trial {
	t := trial{name: name, run: func(ctx context.Context, o *options, side string, all *results) error {
		return runSession(ctx, o, side, encoding, all, func(s *session) error {
			s.load, s.footprint = load, footprint
			return s.runLoad(ctx)
		})
	}}
	for _, w := range load {
		t.chosenBy = append(t.chosenBy, w.name)
	}
	return t
}

func (t trial) chosen(o *options) bool {
	return slices.ContainsFunc(t.chosenBy, func(name string) bool { return slices.Contains(o.workloads, name) })
}

func workloadNames() []string {
	var names []string
	for _, t := range trials([]string{"json"}) {
		names = append(names, t.chosenBy...)
	}
	return names
}
