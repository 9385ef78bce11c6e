package flow

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// labels tell the series of a metric apart.
type labels struct{ schema, level string }

// tally is the figures of one schema. They are plain numbers under the gate's lock, so counting costs next to nothing.
type tally struct {
	queued, underWay, running  int
	refused                    map[refusal]int
	waited, waitedInVain, took histogram
}

func (s *scheduler) tally(l labels) *tally {
	if s.tallies[l] == nil {
		s.tallies[l] = &tally{refused: map[refusal]int{}}
	}
	return s.tallies[l]
}

func (t *tally) begin(waited time.Duration) {
	t.underWay++
	t.waited.observe(waited)
}

func (t *tally) end(took time.Duration) {
	t.underWay--
	t.took.observe(took)
}

func (t *tally) refuse(why refusal, waited time.Duration) {
	t.refused[why]++
	t.waitedInVain.observe(waited)
}

const buckets = 13

// bounds are those of the standard histograms, in seconds.
func bounds() [buckets]float64 {
	return [...]float64{0, 0.005, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30}
}

type histogram struct {
	within [buckets]uint64
	count  uint64
	sum    time.Duration
}

func (h *histogram) observe(d time.Duration) {
	h.count, h.sum = h.count+1, h.sum+d
	seconds := d.Seconds()
	for i, bound := range bounds() {
		if seconds <= bound {
			h.within[i]++
			return
		}
	}
}

func (h *histogram) metric(desc *prometheus.Desc, labels ...string) prometheus.Metric {
	cumulative, below := map[float64]uint64{}, uint64(0)
	for i, bound := range bounds() {
		below += h.within[i]
		cumulative[bound] = below
	}
	return prometheus.MustNewConstHistogram(desc, h.count, h.sum.Seconds(), cumulative, labels...)
}

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("apiserver_flowcontrol_"+name, help, labels, nil)
}

// Describe implements prometheus.Collector. It names nothing ahead, so that start-up builds nothing.
func (g *Gate) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (g *Gate) Collect(out chan<- prometheus.Metric) {
	for l, t := range g.tallies() {
		t.collect(out, l)
	}
	if root, ok := g.rules.Load(int64(0)); ok {
		for _, l := range root.(*rules).levels {
			l.collect(out)
		}
	}
	busy := prometheus.NewDesc("keelson_flowcontrol_busy_ratio", "The part of the cores that the last second's requests took.", nil, nil)
	out <- prometheus.MustNewConstMetric(busy, prometheus.GaugeValue, g.Busy())
}

func (g *Gate) tallies() map[labels]*tally {
	g.mu.Lock()
	defer g.mu.Unlock()
	copies := map[labels]*tally{}
	for l, t := range g.scheduler.tallies {
		copies[l] = new(*t)
		copies[l].refused = maps.Clone(t.refused)
	}
	return copies
}

func (t *tally) collect(out chan<- prometheus.Metric, l labels) {
	by := func(name, help string, more ...string) *prometheus.Desc {
		return describe(name, help, slices.Concat([]string{"flow_schema", "priority_level"}, more)...)
	}
	gauge := func(name, help string, value int) {
		out <- prometheus.MustNewConstMetric(by(name, help), prometheus.GaugeValue, float64(value), l.schema, l.level)
	}
	gauge("current_inqueue_requests", "Requests that wait to begin.", t.queued)
	gauge("current_executing_requests", "Requests that are under way.", t.underWay)
	gauge("current_executing_seats", "Requests that are computing, and wait for nothing.", t.running)
	out <- prometheus.MustNewConstMetric(by("dispatched_requests_total", "Requests that have begun."),
		prometheus.CounterValue, float64(t.waited.count), l.schema, l.level)
	for why, count := range t.refused {
		out <- prometheus.MustNewConstMetric(by("rejected_requests_total", "Requests that were refused with 429.", "reason"),
			prometheus.CounterValue, float64(count), l.schema, l.level, string(why))
	}
	wait := by("request_wait_duration_seconds", "How long requests waited to begin.", "execute")
	if out <- t.waited.metric(wait, l.schema, l.level, "true"); t.waitedInVain.count > 0 {
		out <- t.waitedInVain.metric(wait, l.schema, l.level, "false")
	}
	out <- t.took.metric(by("request_execution_seconds", "How long requests were under way; watches, until their initial events were sent."),
		l.schema, l.level)
}

func (l *level) collect(out chan<- prometheus.Metric) {
	if l.free {
		return
	}
	gauge := func(name, help string, part float64) {
		out <- prometheus.MustNewConstMetric(describe(name, help, "priority_level"),
			prometheus.GaugeValue, math.Ceil(part*standardConcurrency), l.name)
	}
	gauge("nominal_limit_seats", "The part of the server that a level of the root has by its shares, in 600ths.", l.weight)
	gauge("lower_limit_seats", "The part that the level does not lend, in 600ths.", l.floor)
	gauge("upper_limit_seats", "The part that the level may reach by borrowing, in 600ths.", l.ceiling)
}
