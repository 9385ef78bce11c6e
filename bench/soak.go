package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// soakSamples is how often a soak looks at the server. The first third is the warm-up.
const soakSamples = 180

var errNotFlat = errors.New("the soak has failed")

// gauge is something that must end flat: the median of its last third may be above that of its middle third by a part of
// that, plus the slack. The slack is what comes and goes in whole units, such as a connection or an extent of a file.
type gauge struct {
	name        string
	part, slack float64
	samples     []float64
}

func soakGauges() []*gauge {
	return []*gauge{
		{name: "Resident memory, MB", part: 0.05},
		{name: "Goroutines", slack: 8},
		{name: "Open files", slack: 2},
		{name: "Data directory without the write-ahead log, MB", part: 0.02, slack: 0.25},
		{name: "Write-ahead log, MB", slack: 2},
		{name: "History of Pods, MB", part: 0.1},
	}
}

func (g *gauge) thirds() (middle, last []float64) {
	third := len(g.samples) / 3
	return g.samples[third : 2*third], g.samples[2*third:]
}

func (g *gauge) flat() bool {
	middle, last := g.thirds()
	return median(last) <= median(middle)*(1+g.part)+g.slack
}

func runSoak(ctx context.Context, o *options, out, progress io.Writer) error {
	dir := filepath.Join(o.dir, "soak")
	s, err := startOn(ctx, o, keelsonSide, dir, "--history-size", fmt.Sprint(o.soakHistory))
	if err != nil {
		return err
	}
	defer s.end()
	churners, err := s.newChurners(ctx)
	if err != nil {
		return err
	}
	gauges, over := soakGauges(), make(chan struct{})
	cpuBefore, beforeErr := cpuTime(s.server.PIDs)
	parts, running := errgroup.WithContext(ctx)
	for _, c := range churners {
		parts.Go(func() error { return c.run(running, over) })
	}
	parts.Go(func() error {
		defer close(over)
		return s.sampleGauges(running, dir, gauges, progress)
	})
	if err := parts.Wait(); err != nil {
		return fmt.Errorf("%w; the server's log:\n%s", err, s.server.Log())
	}
	cpu, err := cpuTime(s.server.PIDs)
	if err := errors.Join(err, beforeErr, s.saveHeap(ctx, "soak")); err != nil {
		return err
	}
	var pods, watches int
	for _, c := range churners {
		pods, watches = pods+c.next-soakPods, watches+c.watches
	}
	fmt.Fprintf(out, "In %v, %d Pods were replaced and %d watchers came and went. The server used %s%% of a core.\n",
		o.soak, pods, watches, number(100*(cpu-cpuBefore).Seconds()/o.soak.Seconds()))
	return judgeSoak(out, gauges, float64(o.soakHistory)/(1<<20))
}

// judgeSoak prints the table, and fails unless every gauge is flat and the last of them, history, was at its cap.
func judgeSoak(out io.Writer, gauges []*gauge, historyCap float64) error {
	var faults []string
	fmt.Fprint(out, "\n| Median, with the range | Middle third | Last third | May grow by | Verdict |\n|---|--:|--:|--:|---|\n")
	for _, g := range gauges {
		middle, last := g.thirds()
		verdict := "flat"
		if !g.flat() {
			verdict, faults = "**grows**", append(faults, g.name+" grows")
		}
		fmt.Fprintf(out, "| %s | %s | %s | %s | %s |\n", g.name, summary(middle), summary(last), number(median(middle)*g.part+g.slack), verdict)
	}
	// Trimming is by whole blocks, so history swings about its cap.
	if middle, _ := gauges[len(gauges)-1].thirds(); slices.Min(middle) < 0.75*historyCap {
		faults = append(faults, "history was not at its cap after a third of the time; raise -soak or -soak-rate, or lower -soak-history")
	}
	if len(faults) > 0 {
		return fmt.Errorf("%w: %s", errNotFlat, strings.Join(faults, "; "))
	}
	return nil
}

// sampleGauges also prints each sample, as a line of CSV.
func (s *session) sampleGauges(ctx context.Context, dir string, gauges []*gauge, progress io.Writer) error {
	fmt.Fprint(progress, "seconds")
	for _, g := range gauges {
		fmt.Fprintf(progress, ",%q", g.name)
	}
	fmt.Fprintln(progress)
	count := int(min(soakSamples, max(3, s.soak/(100*time.Millisecond))))
	began := time.Now()
	for i := 1; i <= count; i++ {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Until(began.Add(s.soak / time.Duration(count) * time.Duration(i)))):
		}
		values, err := s.readGauges(ctx, dir)
		if err != nil {
			return err
		}
		line := fmt.Sprintf("%.1f", time.Since(began).Seconds())
		for j, g := range gauges {
			g.samples, line = append(g.samples, values[j]), line+fmt.Sprintf(",%.2f", values[j])
		}
		fmt.Fprintln(progress, line)
	}
	return nil
}

// readGauges returns the values in the order of soakGauges.
func (s *session) readGauges(ctx context.Context, dir string) ([]float64, error) {
	m, memoryErr := readMemory(s.server.PIDs)
	files, filesErr := os.ReadDir(fmt.Sprintf("/proc/%d/fd", s.server.PIDs[0]))
	stored, log, storedErr := megabytesIn(dir)
	history, historyErr := s.historyOf(ctx, "pods")
	metrics, err := s.client.fetch(ctx, 0, "/metrics")
	if err := errors.Join(err, memoryErr, filesErr, storedErr, historyErr); err != nil {
		return nil, err
	}
	var goroutines float64
	_, rest, _ := bytes.Cut(metrics, []byte("\ngo_goroutines "))
	if _, err := fmt.Sscan(string(rest), &goroutines); err != nil {
		return nil, fmt.Errorf("read the count of goroutines: %w", err)
	}
	return []float64{m.resident, goroutines, float64(len(files)), stored, log, history}, nil
}

// historyOf returns the MB of a resource's past in the root, before compression.
func (s *session) historyOf(ctx context.Context, resource string) (megabytes float64, _ error) {
	text, err := s.client.fetch(ctx, 0, "/keelson/v1/usage/storage")
	if err != nil {
		return 0, err
	}
	var usage struct {
		Resources []struct {
			Resource     string
			HistoryBytes float64
		}
	}
	err = json.Unmarshal(text, &usage)
	for _, row := range usage.Resources {
		if row.Resource == resource {
			megabytes += row.HistoryBytes / (1 << 20)
		}
	}
	return megabytes, err
}

// megabytesIn returns the size of a data directory's files, with that of SQLite's write-ahead log apart.
func megabytesIn(dir string) (stored, log float64, _ error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		sum := &stored
		if strings.HasSuffix(entry.Name(), "-wal") {
			sum = &log
		}
		// A file may go between the two looks.
		if info, err := entry.Info(); err == nil {
			*sum += float64(info.Size()) / (1 << 20)
		}
	}
	return stored, log, err
}

// saveHeap puts a profile of Keelson's live heap beside the CPU profiles, if those are asked for.
func (s *session) saveHeap(ctx context.Context, name string) error {
	if s.profiles == "" || s.side != keelsonSide {
		return nil
	}
	profile, err := s.client.fetch(ctx, 0, "/debug/pprof/heap?gc=1")
	if err := errors.Join(err, os.MkdirAll(s.profiles, 0o755)); err != nil {
		return fmt.Errorf("take a profile: %w", err)
	}
	return os.WriteFile(filepath.Join(s.profiles, name+"-heap.pprof"), profile, 0o644)
}
