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

// metrics names only endpoints that exist, so that no client can make up label values.
type metrics struct {
	requests         *prometheus.CounterVec
	durations        *prometheus.HistogramVec
	watches          *prometheus.GaugeVec
	reading, writing prometheus.Gauge

	collectors []prometheus.Collector
	handler    func() http.Handler
	series     sync.Map // seriesKey to series
}

type seriesKey struct {
	verb, group, version, resource, subresource, scope string
	code                                               int
	// tenant is "true" below the root, and otherwise empty, which to Prometheus is no label.
	tenant string
}

func (k *seriesKey) labels() []string {
	return []string{k.verb, k.group, k.version, k.resource, k.subresource, k.scope}
}

type series struct {
	requests  prometheus.Counter
	durations prometheus.Observer
}

func newMetrics() *metrics {
	labels := []string{"verb", "group", "version", "resource", "subresource", "scope"}
	inFlight := prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: "apiserver_current_inflight_requests", Help: "Requests under way, without watches and streams.",
	}, []string{"request_kind"})
	m := &metrics{
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "apiserver_request_total", Help: "Requests to resources that have been answered.",
		}, append(labels[:len(labels):len(labels)], "code", "tenant")),
		durations: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "apiserver_request_duration_seconds", Help: "Time from a request's headers to the end of its answer.",
			Buckets: []float64{0.0001, 0.0005, 0.001, 0.005, 0.025, 0.1, 0.25, 1, 5, 30, 60},
		}, labels),
		watches: prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: "apiserver_longrunning_requests", Help: "Watches that are open."}, labels),
		reading: inFlight.WithLabelValues("readOnly"), writing: inFlight.WithLabelValues("mutating"),
	}
	m.handler = sync.OnceValue(func() http.Handler {
		registry := prometheus.NewRegistry()
		registry.MustRegister(m.requests, m.durations, m.watches, inFlight,
			collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
		registry.MustRegister(m.collectors...)
		return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
	})
	return m
}

// Collect adds to the /metrics of a Handler that is not yet serving.
func (h *Handler) Collect(c prometheus.Collector) {
	h.metrics.collectors = append(h.metrics.collectors, c)
}

// seriesKey has the labels that dashboards for kube-apiserver know.
func (x *exchange) seriesKey() seriesKey {
	e := x.request.Endpoint
	key := seriesKey{verb: x.r.Method, scope: "cluster", code: x.code}
	if http.StatusText(key.code) == "" {
		key.code -= key.code % 100 // Another server has made it up.
	}
	switch {
	case e != nil:
		key.group, key.version, key.resource, key.subresource = e.Kind.Group, e.Kind.Version, e.Kind.Plural, e.Subresource
	case x.backend != nil:
		key.group, key.version = x.backend.Group, x.backend.Version
	}
	switch {
	case x.Verb == "list":
		key.verb = "LIST"
	case x.Verb == "watch":
		key.verb = "WATCH"
	case e != nil && e.Stream != nil:
		key.verb = "CONNECT"
	case x.Verb == "":
		key.verb = "OTHER"
	case x.Verb == "patch" && strings.HasPrefix(x.request.ContentType, "application/apply-patch"):
		key.verb = "APPLY"
	}
	if x.Name != "" || x.Verb == "create" {
		key.scope = "resource"
	} else if x.within != "" {
		key.scope = "namespace"
	}
	if x.workspace == 0 {
		return key
	}
	if key.tenant = "true"; x.backend != nil || e != nil && e.Origin != nil {
		// Tenants make up any number of kinds.
		key.group, key.version, key.resource = "", "", "custom"
	}
	return key
}

func (m *metrics) observe(x *exchange) {
	if !x.ResourceRequest {
		return
	}
	key := x.seriesKey()
	found, ok := m.series.Load(key)
	if !ok {
		found = series{
			m.requests.WithLabelValues(append(key.labels(), strconv.Itoa(key.code), key.tenant)...), m.durations.WithLabelValues(key.labels()...),
		}
		m.series.Store(key, found)
	}
	s := found.(series)
	s.requests.Inc()
	s.durations.Observe(time.Since(x.began).Seconds())
}

func (m *metrics) inFlight(x *exchange) prometheus.Gauge {
	if x.r.Method == http.MethodGet {
		return m.reading
	}
	return m.writing
}

func (m *metrics) lasting(x *exchange) prometheus.Gauge {
	key := x.seriesKey()
	return m.watches.WithLabelValues(key.labels()...)
}

// countAs moves the request to another gauge, or with nil to none.
func (x *exchange) countAs(gauge prometheus.Gauge) {
	if x.inFlight != nil {
		x.inFlight.Dec()
	}
	if x.inFlight = gauge; gauge != nil {
		gauge.Inc()
	}
}
