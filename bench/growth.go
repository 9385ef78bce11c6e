package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// sameCost is how much more a request may cost whose job has not grown, since one figure moves by so much between runs.
const sameCost = 1.5

// The figures of one size. Each is the server's CPU for a request, but for the last two.
const (
	writeFigure  = "Write, µs"
	getFigure    = "Get, µs"
	listFigure   = "List by label in a namespace, µs"
	searchFigure = "List by label in all namespaces, µs"
	memoryFigure = "Resident, MB"
	readyFigure  = "Ready, ms"
)

func growthFigures() []string {
	return []string{writeFigure, getFigure, listFigure, searchFigure, memoryFigure, readyFigure}
}

// growthTrial is one store that grows in one dimension. The same requests are measured at each size, on probes: small
// ConfigMaps in one namespace.
type growthTrial struct {
	*options
	dimension
	store  *pastStore
	probes int
	// writes makes each write differ from the last.
	writes int
	// disturbed is set by a watcher that has got something, though none should.
	disturbed atomic.Bool
}

func runGrowth(ctx context.Context, o *options, out, progress io.Writer) error {
	fmt.Fprintf(out, "| With | %s |\n|---|%s\n", strings.Join(growthFigures(), " | "), strings.Repeat("--:|", len(growthFigures())))
	for _, d := range dimensions(o.growth) {
		if !slices.Contains(o.growing, d.name) {
			continue
		}
		began := time.Now()
		g := &growthTrial{options: o, dimension: d, probes: min(o.growth, 1000)}
		if err := g.run(ctx, out); err != nil {
			return fmt.Errorf("%s: %w", d.name, err)
		}
		fmt.Fprintf(progress, "%s: %v\n", d.name, time.Since(began).Round(time.Second))
	}
	fmt.Fprintf(out, "\nIn brackets is the ratio to the line above. It is bold above %g, or above %g where the job is ten times as large.\n",
		sameCost, 10*sameCost)
	return nil
}

func (g *growthTrial) run(ctx context.Context, out io.Writer) (err error) {
	if g.store, err = newSQLiteStore(g.options); err != nil {
		return err
	}
	if err := g.store.serve(ctx, g.options, func(s *session) error { return g.createProbes(ctx, s) }); err != nil {
		return err
	}
	var previous map[string]float64
	for i, size := range g.sizes {
		if g.add != nil {
			if err := g.add(g, ctx, append([]int{0}, g.sizes...)[i], size); err != nil {
				return fmt.Errorf("grow to %d: %w", size, err)
			}
		}
		figures := map[string]float64{}
		if err := g.store.serve(ctx, g.options, func(s *session) error { return g.measure(ctx, s, size, figures) }); err != nil {
			return fmt.Errorf("with %d: %w", size, err)
		}
		fmt.Fprintf(out, "| %d %s |", size, g.name)
		for _, name := range growthFigures() {
			fmt.Fprintf(out, " %s |", growthCell(figures[name], previous[name], slices.Contains(g.grows, name)))
		}
		fmt.Fprintln(out)
		previous = figures
	}
	return nil
}

func growthCell(figure, previous float64, jobGrows bool) string {
	switch ratio := figure / previous; {
	case previous == 0:
		return number(figure)
	case ratio > 10*sameCost || ratio > sameCost && !jobGrows:
		return fmt.Sprintf("%s (**%.2f**)", number(figure), ratio)
	default:
		return fmt.Sprintf("%s (%.2f)", number(figure), ratio)
	}
}

func (g *growthTrial) probePath() string { return g.prefix + collection("default", "configmaps") }

func smallMap(i int) *corev1.ConfigMap {
	return &corev1.ConfigMap{
		TypeMeta:   core("ConfigMap"),
		ObjectMeta: metav1.ObjectMeta{Name: objectName(i), Labels: map[string]string{"shard": shard(i)}},
		Data:       map[string]string{"id": serial(i), "state": "new"},
	}
}

func (g *growthTrial) createProbes(ctx context.Context, s *session) error {
	if g.prefix != "" {
		if err := s.enter(ctx, 0); err != nil {
			return err
		}
	}
	_, err := s.client.doAll(ctx, repeat(false, g.probes, 0, func(i int) request {
		return s.client.create(g.probePath(), smallMap(i)).expecting(serial(i), 1)
	}), s.callers)
	return err
}

func (g *growthTrial) measure(ctx context.Context, s *session, size int, figures map[string]float64) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if g.use != nil {
		if err := g.use(g, ctx, s, size); err != nil {
			return err
		}
	}
	if err := s.awaitQuiet(ctx); err != nil {
		return err
	}
	m, err := readMemory(s.server.PIDs)
	figures[memoryFigure], figures[readyFigure] = m.resident, milliseconds(s.server.Ready)
	name := fmt.Sprintf("growth-%s-%d", g.name, size)
	if err := errors.Join(err, s.saveHeap(ctx, name)); err != nil {
		return err
	}
	byLabel := func(path string) func(int) request {
		return func(i int) request {
			first := i % min(shards, g.probes)
			return get(path+"?labelSelector=shard%3D"+shard(first)).expecting(serialPrefix, (g.probes-first+shards-1)/shards)
		}
	}
	for _, load := range []struct {
		figure, name string
		count        int
		request      func(i int) request
	}{
		{writeFigure, "write", 2 * g.objects, func(i int) request {
			g.writes++
			state := fmt.Sprintf(`"state":"%d"`, g.writes)
			return patchWith(g.probePath()+"/"+objectName(i%g.probes), `{"data":{%s}}`, state).expecting(state, 1)
		}},
		{getFigure, "get", 6 * g.objects, func(i int) request {
			return get(g.probePath()+"/"+objectName(i%g.probes)).expecting(serial(i%g.probes), 1)
		}},
		{listFigure, "list", g.objects, byLabel(g.probePath())},
		{searchFigure, "search", max(g.objects/g.searchDivisor(size), 1), byLabel(g.prefix + "/api/v1/configmaps")},
	} {
		// The first request of a kind has work to do that later ones have not.
		if err := s.client.do(ctx, 0, load.request(0)); err != nil {
			return fmt.Errorf("%s: %w", load.name, err)
		}
		requests := repeat(false, load.count, 0, load.request)
		saveProfile := s.startProfileNamed(ctx, name+"-"+load.name)
		before, beforeErr := cpuTime(s.server.PIDs)
		_, err := s.client.doAll(ctx, requests, min(g.callers, g.probes))
		time.Sleep(min(aftermath, g.rest))
		after, afterErr := cpuTime(s.server.PIDs)
		if err := errors.Join(err, beforeErr, afterErr, saveProfile()); err != nil {
			return fmt.Errorf("%s: %w", load.name, err)
		}
		figures[load.figure] = 1000 * milliseconds(after-before) / float64(load.count)
	}
	if g.disturbed.Load() {
		return errors.New("a watch has ended, or has had an event that was not for it")
	}
	return nil
}

// awaitQuiet returns after a rest in which the server has used next to no CPU. After a start its controllers read the metadata
// of every object, which is not to count towards the first requests.
func (s *session) awaitQuiet(ctx context.Context) error {
	for deadline := time.Now().Add(deliveryLimit); s.rest > 0; {
		before, beforeErr := cpuTime(s.server.PIDs)
		time.Sleep(s.rest)
		after, afterErr := cpuTime(s.server.PIDs)
		if err := errors.Join(beforeErr, afterErr, ctx.Err()); err != nil || after-before < s.rest/20 {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("the server is still busy after %v with nothing to do", deliveryLimit)
		}
	}
	return nil
}

// searchDivisor makes for fewer searches where each has more to look at, so that all sizes take about as long.
func (g *growthTrial) searchDivisor(size int) int {
	if slices.Contains(g.grows, searchFigure) {
		return max(size/g.probes/10, 1) * 5
	}
	return 1
}
