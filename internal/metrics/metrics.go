// Package metrics has the figures of a server that are not those of its requests: the store's, the webhooks' and its own.
package metrics

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/keelson-io/keelson/internal/build"
	"github.com/keelson-io/keelson/internal/state"
)

// Figures is a prometheus.Collector, and a state.Observer.
type Figures struct {
	// View and AuthorityExpiry are asked at each scrape, and are set before the first.
	View            func() *state.View
	AuthorityExpiry func() time.Time

	commits, batches, lag prometheus.Histogram
	failedCommits         prometheus.Counter
	hookTimes             *prometheus.HistogramVec
	hookErrors            *prometheus.CounterVec
}

// New returns figures that are all zero.
func New() *Figures {
	seconds := []float64{0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 30}
	histogram := func(name, help string, buckets []float64) prometheus.HistogramOpts {
		return prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}
	}
	return &Figures{
		commits: prometheus.NewHistogram(histogram("keelson_commit_duration_seconds",
			"Time from handing a batch to the store until the view shows it.", seconds)),
		batches: prometheus.NewHistogram(histogram("keelson_commit_transactions",
			"Transactions that share one commit.", prometheus.ExponentialBuckets(1, 2, 10))),
		lag: prometheus.NewHistogram(histogram("keelson_follower_lag_seconds",
			"Time from a change being recorded, by any replica, until this one shows it.", seconds)),
		failedCommits: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "keelson_commit_failures_total", Help: "Batches that the store failed, or did not answer.",
		}),
		hookTimes: prometheus.NewHistogramVec(histogram("apiserver_admission_webhook_admission_duration_seconds",
			"Time that an admission webhook took.", seconds), []string{"name", "type", "rejected"}),
		hookErrors: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "keelson_admission_webhook_failures_total", Help: "Calls of an admission webhook that gave no usable answer.",
		}, []string{"name", "type"}),
	}
}

// Committed implements state.Observer.
func (f *Figures) Committed(transactions int, took time.Duration, err error) {
	f.commits.Observe(took.Seconds())
	f.batches.Observe(float64(transactions))
	if err != nil {
		f.failedCommits.Inc()
	}
}

// Followed implements state.Observer.
func (f *Figures) Followed(lag time.Duration) { f.lag.Observe(max(lag, 0).Seconds()) }

// WebhookCalled counts one call. Tenants make up any number of names, so all of theirs count as one.
func (f *Figures) WebhookCalled(workspace int64, name string, mutating, rejected, failed bool, took time.Duration) {
	sort := "validating"
	if mutating {
		sort = "admit"
	}
	if workspace != 0 {
		name = "workspaces"
	}
	f.hookTimes.WithLabelValues(name, sort, strconv.FormatBool(rejected)).Observe(took.Seconds())
	if failed {
		f.hookErrors.WithLabelValues(name, sort).Inc()
	}
}

// Describe names nothing, which makes this a collector that a registry does not check in advance.
func (f *Figures) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (f *Figures) Collect(to chan<- prometheus.Metric) {
	for _, c := range []prometheus.Collector{f.commits, f.batches, f.lag, f.failedCommits, f.hookTimes, f.hookErrors} {
		c.Collect(to)
	}
	gauge := func(name, help string, value float64, labels prometheus.Labels) {
		to <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, labels), prometheus.GaugeValue, value)
	}
	view, info := f.View(), build.Read()
	gauge("keelson_build_info", "Always 1.", 1, prometheus.Labels{"version": info.Version, "go_version": info.Go})
	gauge("kubernetes_build_info", "Always 1.", 1, prometheus.Labels{"git_version": info.Kubernetes, "go_version": info.Go, "platform": info.Platform})
	gauge("keelson_revision", "The revision that this replica shows.", float64(view.Revision), nil)
	gauge("keelson_authority_expiration_timestamp_seconds", "When the certificate authority expires.", float64(f.AuthorityExpiry().Unix()), nil)
	for resource, count := range view.Counts() {
		gauge("apiserver_storage_objects", "Live objects in the root workspace.", float64(count), prometheus.Labels{"resource": resource})
	}
}
