package main

import (
	"fmt"
	"io"
	"math"
	"runtime"
	"slices"
)

// The headings of the tables.
const (
	cpuTable        = "Server CPU per operation"
	floorTable      = "CPU beside a bare handler"
	throughputTable = "Throughput"
	latencyTable    = "Latency"
	loneTable       = "One lone caller"
	footprintTable  = "Start and memory"
)

// tables returns the headings in their order.
func tables() []string {
	return []string{cpuTable, floorTable, throughputTable, latencyTable, loneTable, floodTable, footprintTable}
}

// measure is a row of a table.
type measure struct {
	table, name, unit string
	// target is the ratio that Keelson should reach, or 0.
	target float64
}

type results struct {
	order  []measure
	values map[measure]map[string][]float64
}

func (r *results) add(side string, m measure, value float64) {
	if r.values == nil {
		r.values = map[measure]map[string][]float64{}
	}
	if r.values[m] == nil {
		r.order, r.values[m] = append(r.order, m), map[string][]float64{}
	}
	r.values[m][side] = append(r.values[m][side], value)
}

func (r *results) print(w io.Writer, o *options) {
	fmt.Fprintf(w, `Medians of %d rounds on %d cores, with the range in brackets. A ratio above 1 is in Keelson's favour.

- %d objects of each kind; %d callers on %d HTTP/2 connections with TLS, with no compression.
- The caller is a service account that a Role binds. Stores, scripts and workspaces are measured as the administrator.
- Lists are consistent reads. A list by label returns one Pod in %d.
- %d watchers each get %d writes, %d a second. CPU per event includes the writes' own.
- An event's latency runs from the sending of its write to its delivery.
- The reference's CPU and memory are those of kube-apiserver plus etcd. The load generator runs on the same cores.
`, o.rounds, runtime.NumCPU(), o.objects, o.callers, o.connections, shards, o.watchers, o.writes, o.rate)
	for _, table := range tables() {
		rows := slices.DeleteFunc(slices.Clone(r.order), func(m measure) bool { return m.table != table })
		other := "Reference"
		if table == floorTable {
			other = "Bare"
		}
		if len(rows) > 0 {
			fmt.Fprintf(w, "\n| %s | Keelson | %s | Ratio | Target |\n|---|--:|--:|--:|---|\n", table, other)
		}
		for _, m := range rows {
			keelson, reference := r.values[m][keelsonSide], r.values[m][referenceSide]
			ratio, target := m.judge(keelson, reference)
			fmt.Fprintf(w, "| %s, %s | %s | %s | %s | %s |\n",
				m.name, m.unit, summary(keelson), summary(reference), ratio, target)
		}
	}
}

// judge returns the cells for the ratio and the target.
func (m measure) judge(keelson, reference []float64) (ratioCell, targetCell string) {
	if m.target > 0 {
		targetCell = fmt.Sprintf("%.3g", m.target)
	}
	ratio := m.ratio(keelson, reference)
	if ratio == 0 {
		return "", targetCell
	}
	if ratio < m.target {
		targetCell += ", **missed**"
	} else if m.target > 0 {
		targetCell += ", met"
	}
	return number(ratio), targetCell
}

// ratio is above 1 where Keelson is the better side, and 0 where one has no figure.
func (m measure) ratio(keelson, reference []float64) float64 {
	if len(keelson) == 0 || len(reference) == 0 || median(keelson) == 0 || median(reference) == 0 {
		return 0
	}
	if m.table == throughputTable {
		return median(keelson) / median(reference)
	}
	return median(reference) / median(keelson)
}

func summary(values []float64) string {
	switch len(values) {
	case 0:
		return ""
	case 1:
		return number(values[0])
	}
	return fmt.Sprintf("%s (%s–%s)", number(median(values)), number(slices.Min(values)), number(slices.Max(values)))
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// number shows at least three digits.
func number(value float64) string {
	if value == 0 {
		return "0"
	}
	decimals := 2 - int(math.Floor(math.Log10(max(value, 0.001))))
	return fmt.Sprintf("%.*f", max(decimals, 0), value)
}
