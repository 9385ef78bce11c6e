package storagequota

import (
	"cmp"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/keelson-io/keelson/internal/state"
)

// mostSeries bounds the quotas that have series of their own. The fullest are shown.
const mostSeries = 1000

// refusals counts them by the limit that was met.
type refusals struct{ bytes, objects, rate, server atomic.Int64 }

// Describe implements prometheus.Collector. It names nothing ahead, so that start-up builds nothing.
func (k *Keeper) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector. It shows the root's quotas as their statuses have them, and measures nothing.
func (k *Keeper) Collect(out chan<- prometheus.Metric) {
	gauge := func(name, help string, value int64, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("keelson_storage_"+name, help, nil, labels), prometheus.GaugeValue, float64(value))
	}
	k.server.mu.Lock()
	limit, measured := k.server.live.bytes, !k.server.measuredAt.IsZero()
	k.server.mu.Unlock()
	if gauge("live_bytes", "The size of all live objects.", k.store.LiveBytes(), nil); measured {
		gauge("limit_bytes", "The most that live objects may take.", limit, nil)
	}

	refused := prometheus.NewDesc("keelson_storage_quota_refusals_total", "Writes that were refused, by the limit.", []string{"limit"}, nil)
	r := &k.refused
	for limit, count := range map[string]*atomic.Int64{"bytes": &r.bytes, "objects": &r.objects, "rate": &r.rate, "server": &r.server} {
		out <- prometheus.MustNewConstMetric(refused, prometheus.CounterValue, float64(count.Load()), limit)
	}

	quotas := slices.DeleteFunc(k.indexes.Of(0).all(k.store), func(q *quota) bool { return q.status.Used == nil })
	slices.SortFunc(quotas, func(a, b *quota) int { return cmp.Compare(b.fullness(b.status.Used), a.fullness(a.status.Used)) })
	for _, q := range quotas[:min(len(quotas), mostSeries)] {
		of, used := prometheus.Labels{"quota": q.name}, q.status.Used
		gauge("quota_live_bytes", "The size of the live objects under a StorageQuota of the root.", used.LiveBytes, of)
		gauge("quota_history_bytes", "The size of the history under it.", used.HistoryBytes, of)
		gauge("quota_objects", "The number of live objects under it.", used.Objects, of)
		if q.bytes != unlimited {
			gauge("quota_limit_bytes", "Its limit on bytes.", q.bytes, of)
		}
		if q.objects != unlimited {
			gauge("quota_limit_objects", "Its limit on objects.", q.objects, of)
		}
	}
}

// all returns the root's quotas.
func (x *index) all(store *state.Store) []*quota {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.follow(store, 0)
	return slices.Collect(maps.Values(x.byName))
}
