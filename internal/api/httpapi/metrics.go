package httpapi

import (
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// metrics counts requests to endpoints that exist, so that no client can make up label values.
type metrics struct {
	requests  *prometheus.CounterVec
	durations *prometheus.HistogramVec
	watches   prometheus.Gauge
	handler   func() http.Handler
	// flow is nil if the server has no flow control.
	flow prometheus.Collector

	series sync.Map // seriesKey to series
}

type seriesKey struct {
	group, version, resource, subresource, verb string
	code                                        int
}

type series struct {
	requests  prometheus.Counter
	durations prometheus.Observer
}

func newMetrics() *metrics {
	labels := []string{"verb", "group", "version", "resource", "subresource"}
	m := &metrics{
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "apiserver_request_total", Help: "Requests to resources that have been answered.",
		}, append(labels[:len(labels):len(labels)], "code")),
		durations: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "apiserver_request_duration_seconds", Help: "Time from a request's headers to the end of its answer.",
			Buckets: []float64{0.0001, 0.0005, 0.001, 0.005, 0.025, 0.1, 0.25, 1, 5, 30, 60},
		}, labels),
		watches: prometheus.NewGauge(prometheus.GaugeOpts{Name: "keelson_open_watches", Help: "Watches that are open."}),
	}
	m.handler = sync.OnceValue(func() http.Handler {
		registry := prometheus.NewRegistry()
		registry.MustRegister(m.requests, m.durations, m.watches,
			collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
		if m.flow != nil {
			registry.MustRegister(m.flow)
		}
		return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
	})
	return m
}

func (m *metrics) observe(x *exchange, took time.Duration) {
	e := x.request.Endpoint
	if e == nil {
		return
	}
	key := seriesKey{e.Kind.Group, e.Kind.Version, e.Kind.Plural, e.Subresource, x.Verb, x.code}
	if x.workspace != 0 && e.Origin != nil {
		// Tenants make up any number of kinds.
		key.group, key.version, key.resource = "", "", "custom"
	}
	found, ok := m.series.Load(key)
	if !ok {
		// Dashboards know reads of a collection by their verb, and everything else by its method.
		verb := x.r.Method
		if x.Verb == "list" || x.Verb == "watch" {
			verb = strings.ToUpper(x.Verb)
		}
		labels := []string{verb, key.group, key.version, key.resource, key.subresource}
		found = series{m.requests.WithLabelValues(append(labels, strconv.Itoa(x.code))...), m.durations.WithLabelValues(labels...)}
		m.series.Store(key, found)
	}
	s := found.(series)
	s.requests.Inc()
	s.durations.Observe(took.Seconds())
}
