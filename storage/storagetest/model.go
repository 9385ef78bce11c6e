package storagetest

import (
	"maps"
	"slices"
	"time"

	"github.com/keelson-io/keelson/storage"
)

// model is the contract at its plainest. It forgets nothing, and answers by looking at everything.
// It shares no code with any driver.
type model struct {
	base, head int64
	recorded   time.Time
	log        []storage.Version
	txnEnds    map[int64]bool
	live       map[storage.Key]storage.Change
	horizons   map[storage.Scope]int64
}

func newModel(base int64) *model {
	return &model{
		base: base, head: base,
		txnEnds: map[int64]bool{}, live: map[storage.Key]storage.Change{}, horizons: map[storage.Scope]int64{},
	}
}

func (m *model) allows(txn storage.Txn) bool {
	return !slices.ContainsFunc(txn.Conditions, func(c storage.Condition) bool { return m.live[c.Key].Revision != c.Revision })
}

// apply takes the revisions from the driver, which is free to leave gaps.
func (m *model) apply(txn storage.Txn, revisions []int64) {
	for i, change := range txn.Changes {
		if recorded := change.Recorded.Truncate(time.Microsecond); recorded.After(m.recorded) {
			m.recorded = recorded
		}
		m.head = revisions[i]
		change.Revision, change.Recorded, change.Valid = m.head, m.recorded, change.Valid.Truncate(time.Microsecond)
		if change.Valid.IsZero() {
			change.Valid = change.Recorded
		}
		version := storage.Version{Change: change}
		if previous, ok := m.live[change.Key]; ok {
			version.Previous = &previous
		}
		m.log = append(m.log, version)
		if m.live[change.Key] = change; change.Deleted {
			delete(m.live, change.Key)
		}
	}
	m.txnEnds[m.head] = true
}

func (m *model) horizon(scope storage.Scope) int64 {
	return max(m.base, m.horizons[scope])
}

func (m *model) highestHorizon() int64 {
	return slices.Max(append(slices.Collect(maps.Values(m.horizons)), m.base))
}

func (m *model) changesAfter(revision int64) (changes []storage.Change) {
	for _, v := range m.log {
		if v.Revision > revision {
			changes = append(changes, v.Change)
		}
	}
	return changes
}

func (m *model) versions(scope storage.Scope, after, through int64) (versions []storage.Version) {
	for _, v := range m.log {
		if v.Scope == scope && after < v.Revision && v.Revision <= through {
			versions = append(versions, v)
		}
	}
	return versions
}

// liveAt returns the versions that were live at a revision, oldest first.
func (m *model) liveAt(revision int64) []storage.Change {
	live := map[storage.Key]storage.Change{}
	for _, v := range m.log {
		if v.Revision <= revision {
			live[v.Key] = v.Change
		}
	}
	return slices.DeleteFunc(slices.SortedFunc(maps.Values(live), byRevision), func(c storage.Change) bool { return c.Deleted })
}

// compact goes from the newest change backwards, and puts each horizon at the first whose past does not fit.
func (m *model) compact(retention func(storage.Scope) storage.Retention) {
	past := map[storage.Scope]int64{}
	for _, v := range slices.Backward(m.log) {
		if v.Previous == nil || v.Revision <= m.horizon(v.Scope) {
			continue
		}
		past[v.Scope] += v.Previous.Size()
		if v.Deleted {
			past[v.Scope] += v.Size()
		}
		if keep := retention(v.Scope); past[v.Scope] > keep.Bytes || v.Recorded.Before(keep.Since) {
			m.horizons[v.Scope] = v.Revision
		}
	}
}
