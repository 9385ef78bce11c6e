package archive

import (
	"context"
	"maps"
	"slices"

	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/internal/record"
	"github.com/keelson-io/keelson/storage/internal/stamp"
)

// shelf is the record of a shelf, as far as its changes are filed.
type shelf struct {
	storage.Past
	// place is the kind of key under which it is stored, or 0.
	place byte
}

// scope is the record of a scope.
type scope struct {
	storage.Scope
	// floor is the horizon of storage.Forgotten, and highest that of the scope as a whole.
	floor, highest storage.Moment
	last, shelves  int64
	// The levels that its intervals have had, as bits.
	lifeLevels, backdateLevels int64
}

func appendMoment(to []byte, m storage.Moment) []byte {
	return record.AppendInts(to, m.Revision, m.Recorded.UnixMicro())
}

func decodeMoment(d *record.Decoder) storage.Moment {
	return storage.Moment{Revision: d.Int(), Recorded: stamp.Time(d.Int())}
}

func later(a, b storage.Moment) storage.Moment {
	if b.Revision > a.Revision {
		return b
	}
	return a
}

// add counts a change.
func (s *shelf) add(e *entry) {
	if s.Bytes == 0 && e.previous != 0 {
		s.Oldest = stamp.Time(e.recorded)
	}
	s.Last, s.Bytes = e.revision, s.Bytes+e.pastBytes
	s.Live += flag(e.previous == 0, 1) - flag(e.deleted, 1)
}

func (s *shelf) trimmable() bool { return s.Bytes > 0 || s.Live == 0 }

func (e *editor) putShelf(s *shelf) {
	place := byte(quiets)
	if s.trimmable() {
		place = trimmables
	}
	if s.place != 0 && s.place != place {
		e.delete(kind(s.place).shelf(s.Shelf).only())
	}
	value := record.AppendInts(appendMoment(nil, s.Horizon), s.Last, s.Live, s.Bytes, s.Oldest.UnixMicro(), s.Workspace)
	e.put(string(kind(place).shelf(s.Shelf)), record.AppendBytes(value, s.Resource, s.Namespace))
}

func decodeShelf(pair Pair) (*shelf, error) {
	d := record.Decode(pair.Value)
	s := &shelf{place: pair.Key[0]}
	s.Horizon, s.Last, s.Live, s.Bytes, s.Oldest = decodeMoment(&d), d.Int(), d.Int(), d.Int(), stamp.Time(d.Int())
	if s.Workspace, s.Resource, s.Namespace = d.Int(), string(d.Bytes()), string(d.Bytes()); !d.Done() {
		return nil, damaged("the record %q cannot be read", pair.Key)
	}
	return s, nil
}

func (e *editor) putScope(s *scope) {
	at := kind(scopes).scope(s.Scope)
	if s.shelves == 0 && s.floor.Revision == 0 {
		e.delete(at.only())
		return
	}
	value := appendMoment(appendMoment(nil, s.floor), s.highest)
	value = record.AppendInts(value, s.last, s.shelves, s.lifeLevels, s.backdateLevels, s.Workspace)
	e.put(string(at), record.AppendBytes(value, s.Resource))
}

func decodeScope(pair Pair) (*scope, error) {
	d := record.Decode(pair.Value)
	s := &scope{floor: decodeMoment(&d), highest: decodeMoment(&d), last: d.Int(), shelves: d.Int()}
	s.lifeLevels, s.backdateLevels = d.Int(), d.Int()
	if s.Workspace, s.Resource = d.Int(), string(d.Bytes()); !d.Done() {
		return nil, damaged("the record %q cannot be read", pair.Key)
	}
	return s, nil
}

// records has shelves and their scopes. Those that are not stored are there too, and empty.
type records struct {
	shelves map[storage.Shelf]*shelf
	scopes  map[storage.Scope]*scope
}

func (r *reader) records(names ...storage.Shelf) (records, error) {
	found := records{shelves: map[storage.Shelf]*shelf{}, scopes: map[storage.Scope]*scope{}}
	var spans []Span
	for _, name := range names {
		if found.shelves[name] == nil {
			found.shelves[name] = &shelf{Past: storage.Past{Shelf: name}}
			spans = append(spans, kind(trimmables).shelf(name).only(), kind(quiets).shelf(name).only())
		}
		if found.scopes[name.Scope] == nil {
			found.scopes[name.Scope] = &scope{Scope: name.Scope}
			spans = append(spans, kind(scopes).scope(name.Scope).only())
		}
	}
	got, err := r.get(spans...)
	for _, pair := range slices.Concat(got...) {
		if err := found.add(pair); err != nil {
			return found, err
		}
	}
	return found, err
}

func (rs records) add(pair Pair) error {
	if pair.Key[0] == scopes {
		s, err := decodeScope(pair)
		if err == nil {
			rs.scopes[s.Scope] = s
		}
		return err
	}
	s, err := decodeShelf(pair)
	if err == nil {
		rs.shelves[s.Shelf] = s
	}
	return err
}

// admit returns the records that a read of a selection needs, unless it starts below their horizon.
func (r *reader) admit(selection storage.Key, from int64) (*shelf, *scope, error) {
	found, err := r.records(selection.Shelf())
	if err != nil {
		return nil, nil, err
	}
	own, whole := found.shelves[selection.Shelf()], found.scopes[selection.Scope]
	horizon := later(own.Horizon, whole.floor)
	if isScope(selection) {
		horizon = whole.highest
	}
	if horizon = later(horizon, storage.Moment{Revision: r.state.Base}); from < horizon.Revision {
		return nil, nil, &storage.CompactedError{Shelf: selection.Shelf(), Horizon: horizon}
	}
	return own, whole, nil
}

func isScope(selection storage.Key) bool { return selection.Namespace == "" && selection.Name == "" }

func selects(selection, k storage.Key) bool {
	if selection.Name != "" {
		return selection == k
	}
	return selection.Scope == k.Scope && (selection.Namespace == "" || selection.Namespace == k.Namespace)
}

// Shelves implements storage.History.
func (a *Archive) Shelves(ctx context.Context, query storage.ShelfQuery) (pasts []storage.Past, err error) {
	err = a.read(ctx, func(r *reader) error {
		found, err := r.shelves(query)
		if err != nil {
			return err
		}
		pasts = make([]storage.Past, 0, len(found.shelves))
		for s := range maps.Values(found.shelves) {
			if !query.Trimmable || s.trimmable() {
				pasts = append(pasts, s.describe(r.state.Base))
			}
		}
		for s := range maps.Values(found.scopes) {
			if !query.Trimmable && s.floor.Revision > 0 {
				pasts = append(pasts, s.forgotten().describe(r.state.Base))
			}
		}
		return nil
	})
	return pasts, err
}

func (s *scope) forgotten() *shelf {
	name := storage.Shelf{Scope: s.Scope, Namespace: storage.Forgotten}
	return &shelf{Past: storage.Past{Shelf: name, Horizon: s.floor, Last: s.floor.Revision}}
}

func (s *shelf) describe(base int64) storage.Past {
	past := s.Past
	if past.Horizon = later(past.Horizon, storage.Moment{Revision: base}); past.Bytes == 0 {
		past.Oldest = storage.Past{}.Oldest
	}
	return past
}

// shelves returns the records that a query may select, with the pending changes counted.
func (r *reader) shelves(query storage.ShelfQuery) (records, error) {
	pending, err := r.pending()
	if err != nil {
		return records{}, err
	}
	all := query.Workspace == storage.AllWorkspaces
	var changed []*entry
	var names []storage.Shelf
	for i := range pending {
		if e := &pending[i]; all || e.Workspace == query.Workspace {
			changed, names = append(changed, e), append(names, e.Shelf())
		}
	}
	found, err := r.records(names...)
	if err != nil {
		return found, err
	}
	kinds := []byte{trimmables, quiets, scopes}
	if query.Trimmable {
		kinds = kinds[:1]
	}
	for _, k := range kinds {
		span := kind(k).number(query.Workspace).all()
		if all {
			span = kind(k).all()
		}
		if err := r.scan(span, found.add); err != nil {
			return found, err
		}
	}
	for _, e := range changed {
		found.shelves[e.Shelf()].add(e)
	}
	return found, nil
}
