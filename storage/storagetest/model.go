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
	// followed is where followers may begin, and untimed the time before which When need not answer.
	followed int64
	untimed  time.Time
	// added is what each change added to the past, before any purge.
	added map[int64]int64
	// horizons has the shelves that are known, and highest the horizons of whole scopes.
	horizons map[storage.Shelf]storage.Moment
	highest  map[storage.Scope]storage.Moment
	// dropped is up to where each shelf has lost its past, also if it has since been forgotten.
	dropped map[storage.Shelf]int64
}

func newModel(base int64) *model {
	return &model{
		base: base, head: base, followed: base,
		txnEnds: map[int64]bool{}, live: map[storage.Key]storage.Change{}, added: map[int64]int64{},
		horizons: map[storage.Shelf]storage.Moment{}, highest: map[storage.Scope]storage.Moment{}, dropped: map[storage.Shelf]int64{},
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
		if change.Valid.IsZero() || change.Valid.After(change.Recorded) {
			change.Valid = change.Recorded
		}
		version := storage.Version{Change: change}
		if previous, ok := m.live[change.Key]; ok {
			version.Previous, m.added[m.head] = &previous, previous.Size()
		}
		if change.Deleted {
			m.added[m.head] += change.Size()
		}
		if _, known := m.horizons[change.Shelf()]; !known {
			m.horizons[change.Shelf()] = storage.Moment{}
		}
		m.log = append(m.log, version)
		if m.live[change.Key] = change; change.Deleted {
			delete(m.live, change.Key)
		}
	}
	m.txnEnds[m.head] = true
}

func later(a, b storage.Moment) storage.Moment {
	if b.Revision > a.Revision {
		return b
	}
	return a
}

func forgotten(scope storage.Scope) storage.Shelf {
	return storage.Shelf{Scope: scope, Namespace: storage.Forgotten}
}

// horizon returns that of a key, a namespace or a scope.
func (m *model) horizon(selection storage.Key) storage.Moment {
	horizon := later(m.horizons[selection.Shelf()], m.horizons[forgotten(selection.Scope)])
	if selection.Namespace == "" && selection.Name == "" {
		horizon = m.highest[selection.Scope]
	}
	return later(horizon, storage.Moment{Revision: m.base})
}

func selects(selection, key storage.Key) bool {
	if selection.Name != "" {
		return key == selection
	}
	return key.Scope == selection.Scope && (selection.Namespace == "" || key.Namespace == selection.Namespace)
}

func selectionOf(q storage.Query) storage.Key {
	return storage.Key{Scope: q.Scope, Namespace: q.Namespace, Name: q.Name}
}

// kept reports whether a change is above the point up to which its shelf has lost its past.
func (m *model) kept(v storage.Version) bool { return v.Revision > m.dropped[v.Shelf()] }

func (m *model) changesAfter(revision int64) (changes []storage.Change) {
	for _, v := range m.log {
		if v.Revision > revision {
			changes = append(changes, v.Change)
		}
	}
	return changes
}

func (m *model) versions(q storage.Query) (versions []storage.Version) {
	for _, v := range m.log {
		backdated := !v.Valid.After(q.BackdatedTo) && v.Recorded.After(q.BackdatedTo)
		if selects(selectionOf(q), v.Key) && q.After < v.Revision && v.Revision <= q.Through && (q.BackdatedTo.IsZero() || backdated) {
			versions = append(versions, v)
		}
	}
	return versions
}

func (m *model) at(selection storage.Key, revision int64) []storage.Change {
	return slices.DeleteFunc(m.liveAt(revision), func(c storage.Change) bool { return !selects(selection, c.Key) })
}

func (m *model) when(asked storage.Moment) storage.Moment {
	moment := storage.Moment{Revision: m.base}
	for _, v := range m.log {
		if asked.Revision != 0 && v.Revision > asked.Revision || asked.Revision == 0 && v.Recorded.After(asked.Recorded) {
			break
		}
		moment = storage.Moment{Revision: v.Revision, Recorded: v.Recorded}
	}
	return moment
}

// mayBlur reports whether an answer of When differs from the exact one only among dropped changes, and by less than a second.
func (m *model) mayBlur(asked, got, want storage.Moment) bool {
	if got.Revision < want.Revision || asked.Revision != 0 && got.Revision != want.Revision || got.Recorded.After(want.Recorded) {
		return false
	}
	return !slices.ContainsFunc(m.log, func(v storage.Version) bool {
		blurred := v.Revision > want.Revision && v.Revision <= got.Revision || v.Revision <= want.Revision && v.Recorded.After(got.Recorded)
		return blurred && (m.kept(v) || v.Revision == m.dropped[v.Shelf()] || v.Recorded.Sub(got.Recorded) >= time.Second)
	})
}

func (m *model) pasts() map[storage.Shelf]storage.Past {
	pasts := map[storage.Shelf]storage.Past{}
	for shelf, horizon := range m.horizons {
		pasts[shelf] = storage.Past{Shelf: shelf, Horizon: later(horizon, storage.Moment{Revision: m.base}), Last: horizon.Revision}
	}
	for _, v := range m.log {
		p, known := pasts[v.Shelf()]
		if !known {
			continue
		}
		if m.live[v.Key].Revision == v.Revision {
			p.Live++
		}
		if m.kept(v) && v.Previous != nil && p.Bytes == 0 {
			p.Oldest = v.Recorded
		}
		if p.Last = v.Revision; m.kept(v) {
			p.Bytes += m.added[v.Revision]
		}
		pasts[v.Shelf()] = p
	}
	return pasts
}

func (m *model) purge(key storage.Key, followed int64) {
	erased := map[int64]bool{}
	for i := range slices.Backward(m.log) {
		v := &m.log[i]
		if erased[v.Revision] {
			v.Erased, v.Body, v.Index = true, nil, nil
		}
		if v.Key == key && v.Revision <= followed && v.Previous != nil {
			v.Previous.Erased, v.Previous.Body, v.Previous.Index, erased[v.Previous.Revision] = true, nil, nil, true
		}
	}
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
func (m *model) compact(retention map[storage.Shelf]storage.Retention) {
	past := map[storage.Shelf]int64{}
	for _, v := range slices.Backward(m.log) {
		keep, named := retention[v.Shelf()]
		if !named || v.Previous == nil || !m.kept(v) {
			continue
		}
		if past[v.Shelf()] += m.added[v.Revision]; past[v.Shelf()] > keep.Bytes || v.Recorded.Before(keep.Since) {
			horizon := storage.Moment{Revision: v.Revision, Recorded: v.Recorded}
			m.horizons[v.Shelf()], m.dropped[v.Shelf()], m.highest[v.Scope] = horizon, v.Revision, later(m.highest[v.Scope], horizon)
		}
	}
	for shelf, p := range m.pasts() {
		keep, named := retention[shelf]
		switch floor := forgotten(shelf.Scope); {
		case !named || p.Live > 0 || p.Bytes > 0 || shelf == floor:
		case keep.Erase:
			delete(m.horizons, shelf)
		case keep.Forget && p.Horizon.Recorded.Before(keep.Since):
			m.horizons[floor] = later(m.horizons[floor], p.Horizon)
			delete(m.horizons, shelf)
		}
	}
	known := map[storage.Scope]bool{}
	for shelf := range m.horizons {
		if shelf.Namespace == storage.Forgotten && retention[shelf].Erase {
			delete(m.horizons, shelf)
		} else {
			known[shelf.Scope] = true
		}
	}
	maps.DeleteFunc(m.highest, func(scope storage.Scope, _ storage.Moment) bool { return !known[scope] })
}
