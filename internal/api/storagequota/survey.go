package storagequota

import (
	"context"
	"slices"

	v1 "github.com/keelson-io/keelson/apis/keelson/v1"
	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/storage"
)

// survey is one look at the usage of a workspace.
type survey struct {
	keeper    *Keeper
	workspace int64
	quotas    []*quota
	live      map[storage.Shelf]state.Usage
	pasts     []storage.Past
	// added is that of each account when the history was read.
	added map[*account]int64
	// shelves has the usage by namespace, so that a quota for one namespace does not walk those of the others.
	shelves map[string][]shelfUsage
}

type shelfUsage struct {
	storage.Shelf
	v1.StorageUsage
}

// measure counts the live objects, and reads the history unless the survey has that already.
func (s *survey) measure(ctx context.Context, havePasts bool) (err error) {
	s.added = map[*account]int64{}
	s.withLedger(func(l *ledger) {
		for _, a := range l.accounts {
			s.added[a] = a.added
		}
	})
	if !havePasts {
		if s.pasts, err = s.keeper.store.Trimmable(ctx, s.workspace); err != nil {
			return err
		}
	}
	if s.live == nil {
		s.live = s.keeper.store.Measure(state.Region{Workspace: s.workspace})
	}
	all := map[storage.Shelf]v1.StorageUsage{}
	for shelf, u := range s.live {
		all[shelf] = v1.StorageUsage{Objects: u.Objects, LiveBytes: u.Bytes}
	}
	for _, p := range s.pasts {
		all[p.Shelf] = plus(all[p.Shelf], v1.StorageUsage{HistoryBytes: p.Bytes})
	}
	s.shelves = map[string][]shelfUsage{}
	for shelf, u := range all {
		s.shelves[shelf.Namespace] = append(s.shelves[shelf.Namespace], shelfUsage{shelf, u})
	}
	return nil
}

func plus(a, b v1.StorageUsage) v1.StorageUsage {
	return v1.StorageUsage{Objects: a.Objects + b.Objects, LiveBytes: a.LiveBytes + b.LiveBytes, HistoryBytes: a.HistoryBytes + b.HistoryBytes}
}

// usage returns what is stored in each region of a quota that holds anything.
func (s *survey) usage(q *quota) map[state.Region]v1.StorageUsage {
	regions := map[state.Region]v1.StorageUsage{}
	add := func(shelves []shelfUsage) {
		for _, u := range shelves {
			if region, covered := q.regionFor(u.Shelf); covered {
				regions[region] = plus(regions[region], u.StorageUsage)
			}
		}
	}
	if q.spec.Namespace != "" && q.spec.Namespace != v1.Each {
		add(s.shelves[q.spec.Namespace])
		return regions
	}
	for _, shelves := range s.shelves {
		add(shelves)
	}
	return regions
}

// trim brings the history within every quota, and leaves the survey with what is then stored.
func (s *survey) trim(ctx context.Context, havePasts bool) error {
	if len(s.quotas) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, choreTimeout)
	defer cancel()
	if err := s.measure(ctx, havePasts); err != nil {
		return err
	}
	// The narrow quotas go first: what they drop, the wide ones need not take from others.
	wide := func(q *quota) int { return len(slices.DeleteFunc([]string{q.spec.Namespace, q.spec.Resource}, isSet)) }
	for _, q := range slices.SortedFunc(slices.Values(s.quotas), func(a, b *quota) int { return wide(a) - wide(b) }) {
		trimmed := false
		for region, used := range s.usage(q) {
			allowed := max(q.bytes-used.LiveBytes, 0)
			if used.HistoryBytes <= allowed {
				continue
			}
			covered := slices.DeleteFunc(slices.Clone(s.pasts), func(p storage.Past) bool { return !region.Covers(p.Shelf) })
			if err := s.keeper.store.TrimOldest(ctx, covered, allowed-allowed/overshoot); err != nil {
				return err
			}
			trimmed = true
		}
		if trimmed {
			if err := s.measure(ctx, false); err != nil {
				return err
			}
		}
	}
	return nil
}

func isSet(text string) bool { return text != "" }

// withLedger calls use with the workspace's ledger locked, if it has one.
func (s *survey) withLedger(use func(*ledger)) {
	if found, ok := s.keeper.ledgers.Load(s.workspace); ok {
		l := found.(*ledger)
		l.mu.Lock()
		defer l.mu.Unlock()
		use(l)
	}
}

// tellLedger corrects the accounts' history, if it was measured, and releases the writers who wait for that.
func (s *survey) tellLedger(measured bool) {
	history := map[state.Region]int64{}
	for _, q := range s.quotas {
		for region, used := range s.usage(q) {
			history[region] = used.HistoryBytes
		}
	}
	s.withLedger(func(l *ledger) {
		for region, a := range l.accounts {
			if measured {
				a.past = history[region] + a.added - s.added[a]
			}
		}
		l.trimmed.fire()
	})
}
