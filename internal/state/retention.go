package state

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/keelson-io/keelson/storage"
)

// Retention bounds the past of one resource in one workspace. A zero field takes its default.
type Retention struct {
	Age time.Duration
	// Bytes is counted before compression, by storage.Change.Size.
	Bytes int64
}

func (r Retention) or(fallback Retention) Retention {
	return Retention{Age: cmp.Or(r.Age, fallback.Age), Bytes: cmp.Or(r.Bytes, fallback.Bytes)}
}

const (
	defaultPastAge   = 7 * 24 * time.Hour
	defaultPastBytes = 4 << 30

	// A store with little room keeps less, and if others use that room too, also for less long.
	scarcePastBytes = 32 << 20
	scarcePastAge   = 6 * time.Hour

	// Leases and Events change all the time, and their past tells little.
	briefPastAge   = 10 * time.Minute
	briefPastBytes = 256 << 20
)

// policy is the retention of each resource in one store.
type policy struct {
	general    Retention
	byResource map[string]Retention
	longestAge time.Duration
	leastBytes int64
}

func newPolicy(log storage.Log, options Options) policy {
	defaults := Retention{Age: defaultPastAge, Bytes: defaultPastBytes}
	if storage.Scarce(log) {
		if defaults.Bytes = scarcePastBytes; log.Shared() {
			defaults.Age = scarcePastAge
		}
	}
	general := options.Retention.or(defaults)
	brief := Retention{Age: min(general.Age, briefPastAge), Bytes: min(general.Bytes, briefPastBytes)}
	p := policy{
		general: general, byResource: map[string]Retention{"events": brief, "leases.coordination.k8s.io": brief},
		longestAge: general.Age, leastBytes: brief.Bytes,
	}
	for resource, given := range options.RetentionFor {
		own := given.or(p.of(resource))
		p.byResource[resource], p.longestAge = own, max(p.longestAge, own.Age)
		// A resource that is to keep next to nothing must not make every write a reason to trim.
		p.leastBytes = min(p.leastBytes, max(own.Bytes, scarcePastBytes))
	}
	return p
}

func (p *policy) of(resource string) Retention { return p.byResource[resource].or(p.general) }

// excess returns the retention of those shelves that have too much.
func (p *policy) excess(pasts []storage.Past, now time.Time) map[storage.Shelf]storage.Retention {
	sizes := map[storage.Scope][]int64{}
	for i := range pasts {
		sizes[pasts[i].Scope] = append(sizes[pasts[i].Scope], pasts[i].Bytes)
	}
	keep := make(map[storage.Scope]storage.Retention, len(sizes))
	for scope, all := range sizes {
		limits := p.of(scope.Resource)
		keep[scope] = storage.Retention{Since: now.Add(-limits.Age), Bytes: fairShare(all, limits.Bytes), Forget: true}
	}
	excess := map[storage.Shelf]storage.Retention{}
	for i := range pasts {
		if past := &pasts[i]; past.Exceeds(keep[past.Scope]) {
			excess[past.Shelf] = keep[past.Scope]
		}
	}
	return excess
}

// fairShare returns the size to which the largest must be cut for all to fit the limit. So a busy namespace loses its
// own past, and not that of a quiet one.
func fairShare(sizes []int64, limit int64) int64 {
	slices.Sort(sizes)
	for i, size := range sizes {
		if share := limit / int64(len(sizes)-i); size > share {
			return share
		}
		limit -= size
	}
	return math.MaxInt64
}
