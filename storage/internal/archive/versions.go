package archive

import (
	"cmp"
	"context"
	"slices"

	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/internal/record"
)

// One call of Versions ends with the change that reaches either of these.
const (
	maxVersions     = 1024
	maxVersionBytes = 4 << 20
)

// Versions implements storage.History.
func (a *Archive) Versions(ctx context.Context, query storage.Query) (versions []storage.Version, err error) {
	query.Limit = min(query.Limit, maxVersions)
	err = a.read(ctx, func(r *reader) error {
		entries, err := r.selected(query)
		if err != nil {
			return err
		}
		var bytes int64
		for i, e := range entries {
			// The size of what a creation made is not known before it is read.
			if bytes += max(2*e.pastBytes, maxVersionBytes/pageSize*flag(e.previous == 0, 1)); bytes >= maxVersionBytes {
				entries = entries[:i+1]
				break
			}
		}
		versions, err = r.versions(entries)
		return err
	})
	return versions, err
}

func inOrder(a, b *entry) int { return cmp.Compare(a.revision, b.revision) }

// selected returns the first entries that a query selects.
func (r *reader) selected(q storage.Query) (entries []*entry, err error) {
	selection := storage.Key{Scope: q.Scope, Namespace: q.Namespace, Name: q.Name}
	own, whole, err := r.admit(selection, q.After)
	if q.Through = min(q.Through, r.state.Head); err != nil || q.After >= q.Through {
		return nil, err
	}
	last, complete := own.Last, true
	if isScope(selection) {
		last = whole.last
	}
	switch {
	case q.After >= last:
	case !q.BackdatedTo.IsZero():
		entries, err = r.backdatedEntries(whole, selection, q)
	case q.Name != "":
		entries, complete, err = r.keyEntries(selection, q)
	default:
		if q.Namespace != "" {
			entries, err = r.shelfEntries(own.Shelf, q.After, 1+q.Limit/16)
		} else {
			entries, err = r.scopeEntries(q)
		}
		complete = err == nil && entries[len(entries)-1].revision == last
	}
	if err == nil && complete && len(entries) < q.Limit && q.Through > r.mark.filed.Revision {
		entries, err = r.appendPending(entries, selection, q)
	}
	entries = slices.DeleteFunc(entries, func(e *entry) bool { return e.revision > q.Through })
	return entries[:min(len(entries), q.Limit)], err
}

func (r *reader) appendPending(entries []*entry, selection storage.Key, q storage.Query) ([]*entry, error) {
	pending, err := r.pending()
	pending, moment := entriesAfter(pending, q.After), q.BackdatedTo.UnixMicro()
	for i := range pending {
		if e := &pending[i]; selects(selection, e.Key) && (q.BackdatedTo.IsZero() || e.valid <= moment && moment < e.recorded) {
			entries = append(entries, e)
		}
	}
	return entries, err
}

func (r *reader) backdatedEntries(whole *scope, selection storage.Key, q storage.Query) ([]*entry, error) {
	var places []place
	if err := r.containing(whole, backdates, selection, q.BackdatedTo.UnixMicro(), func(k storage.Key, revision int64) {
		if q.After < revision && revision <= q.Through {
			places = append(places, place{k.Shelf(), revision})
		}
	}); err != nil {
		return nil, err
	}
	slices.SortFunc(places, func(a, b place) int { return cmp.Compare(a.revision, b.revision) })
	return r.entriesAt(places[:min(len(places), q.Limit)])
}

// keyEntries returns the first filed entries of a key that follow q.After, and whether they are all. It walks back
// from each of some anchors to the one before.
func (r *reader) keyEntries(k storage.Key, q storage.Query) (entries []*entry, complete bool, _ error) {
	span := kind(anchors).object(k).after(q.After, 1+q.Limit/chainLength)
	pairs, err := r.first(span)
	if err != nil {
		return nil, false, err
	}
	var places []place
	seen := map[int64]bool{}
	visit := func(revision int64) {
		if revision > q.After && !seen[revision] {
			seen[revision], places = true, append(places, place{k.Shelf(), revision})
		}
	}
	complete = len(pairs) < span.Limit
	for _, pair := range pairs {
		if visit(lastNumber(pair.Key)); lastNumber(pair.Key) >= q.Through {
			complete = false
			break
		}
	}
	if complete {
		latest, err := r.latestFiled(k)
		if err != nil {
			return nil, false, err
		}
		visit(latest)
	}
	for len(places) > 0 {
		found, err := r.entriesAt(places)
		if err != nil {
			return nil, false, err
		}
		entries, places = append(entries, found...), nil
		for _, e := range found {
			visit(e.previous)
		}
	}
	slices.SortFunc(entries, inOrder)
	return entries, complete, nil
}

// latestFiled returns the revision that a key had after the last filed change, or 0.
func (r *reader) latestFiled(k storage.Key) (int64, error) {
	live, err := r.view.Live([]storage.Key{k})
	if err != nil {
		return 0, err
	}
	pending, err := r.pending()
	if i := slices.IndexFunc(pending, func(e entry) bool { return e.Key == k }); i >= 0 {
		return pending[i].previous, err
	}
	return live[0], err
}

func (e *editor) putRun(s storage.Scope, entries []*entry) {
	var namespaces []string
	for _, of := range entries {
		namespaces = append(namespaces, of.Namespace)
	}
	slices.Sort(namespaces)
	value := record.AppendBytes(record.AppendInts(nil, int64(len(entries))), slices.Compact(namespaces)...)
	e.put(string(kind(runs).scope(s).number(entries[len(entries)-1].revision)), value)
}

// scopeEntries returns the first filed entries of a scope that follow q.After. There must be some.
func (r *reader) scopeEntries(q storage.Query) (entries []*entry, _ error) {
	const mostRuns = 32
	pairs, err := r.first(kind(runs).scope(q.Scope).after(q.After, min(q.Limit, mostRuns)))
	if err != nil {
		return nil, err
	}
	var namespaces []string
	var count, through int64
	for _, pair := range pairs {
		d := record.Decode(pair.Value)
		for count += d.Int(); d.More(); {
			namespaces = append(namespaces, string(d.Bytes()))
		}
		if through = lastNumber(pair.Key); count >= int64(q.Limit) || through >= q.Through {
			break
		}
	}
	slices.Sort(namespaces)
	namespaces = slices.Compact(namespaces)
	spans := make([]Span, len(namespaces))
	for i, namespace := range namespaces {
		at := kind(blocks).shelf(storage.Shelf{Scope: q.Scope, Namespace: namespace})
		spans[i] = Span{From: at.after(q.After, 0).From, To: at.through(through).To}
	}
	got, err := r.get(spans...)
	for i := 0; err == nil && i < len(got); i++ {
		entries, err = r.appendEntries(entries, storage.Shelf{Scope: q.Scope, Namespace: namespaces[i]}, q.After, got[i])
	}
	if slices.SortFunc(entries, inOrder); err == nil && (len(entries) == 0 || entries[len(entries)-1].revision != through) {
		err = damaged("%s has a hole after revision %d", q.Resource, q.After)
	}
	return entries, err
}

// versions gives entries their content. Going backwards, each undo gives what the key's entry before has made.
func (r *reader) versions(entries []*entry) ([]storage.Version, error) {
	filed := r.mark.filed.Revision
	replaced := make(map[int64]bool, len(entries))
	var inRows []int64
	var searches []*search
	for _, e := range slices.Backward(entries) {
		switch replaced[e.previous] = true; {
		case e.revision > filed && e.previous != 0:
			inRows = append(inRows, e.revision, e.previous)
		case e.revision > filed:
			inRows = append(inRows, e.revision)
		case !e.deleted && !replaced[e.revision]:
			searches = append(searches, &search{key: e.Key, revision: e.revision})
		}
	}
	known, err := r.rows(inRows)
	if err == nil {
		err = r.find(searches)
	}
	if err != nil {
		return nil, err
	}
	for _, s := range searches {
		if s.found != nil {
			known[s.found.Revision] = s.found
		}
	}
	versions := make([]storage.Version, len(entries))
	for i, e := range slices.Backward(entries) {
		switch made := known[e.revision]; {
		case e.revision > filed:
			versions[i] = storage.Version{Change: *made, Previous: known[e.previous]}
		case made == nil && !e.deleted:
			return nil, damaged("revision %d is missing", e.revision)
		default:
			if versions[i], err = e.version(&r.archive.codec, made); err != nil {
				return nil, err
			}
			known[e.previous] = versions[i].Previous
		}
	}
	return versions, nil
}
