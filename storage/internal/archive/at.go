package archive

import (
	"context"
	"maps"
	"slices"

	"github.com/keelson-io/keelson/storage"
)

// At implements storage.History.
func (a *Archive) At(ctx context.Context, selection storage.Key, revision int64) (changes []storage.Change, err error) {
	err = a.read(ctx, func(r *reader) error {
		_, whole, err := r.admit(selection, revision)
		if err != nil {
			return err
		}
		revision := min(revision, r.state.Head)
		searches := []*search{{key: selection, revision: revision}}
		if selection.Name == "" {
			if searches, err = r.keysAt(whole, selection, revision); err != nil {
				return err
			}
		}
		changes = make([]storage.Change, 0, len(searches))
		for part := range slices.Chunk(searches, pageSize) {
			if err := r.find(part); err != nil {
				return err
			}
			for _, s := range part {
				if s.found != nil {
					changes = append(changes, *s.found)
				}
			}
		}
		return nil
	})
	return changes, err
}

// search is for the version that a key had at a revision.
type search struct {
	key      storage.Key
	revision int64
	// found is that version in the end, or nil. Until then it is a later one, if one is known.
	found *storage.Change
	// next is the revision of the entry to undo next, or 0.
	next int64
}

// keysAt returns a search for each key that existed at a revision: it is still live, or has been deleted since.
func (r *reader) keysAt(whole *scope, selection storage.Key, revision int64) (searches []*search, _ error) {
	revisions, err := r.view.LiveIn(selection.Shelf(), revision)
	if err != nil {
		return nil, err
	}
	live, err := r.rows(revisions)
	if err != nil {
		return nil, err
	}
	seen := make(map[storage.Key]bool, len(live))
	add := func(k storage.Key, known *storage.Change) {
		if selects(selection, k) && !seen[k] {
			seen[k], searches = true, append(searches, &search{key: k, revision: revision, found: known})
		}
	}
	// In this order, neighbours tend to need the same blocks.
	for _, at := range slices.Sorted(maps.Keys(live)) {
		add(live[at].Key, live[at])
	}
	pending, err := r.pending()
	if err != nil {
		return nil, err
	}
	for _, e := range entriesAfter(pending, revision) {
		if e.deleted && e.born <= revision {
			add(e.Key, nil)
		}
	}
	return searches, r.containing(whole, lives, selection, revision, func(k storage.Key, _ int64) { add(k, nil) })
}

// find completes the searches. They go in step, so that a remote store is asked as often for many as for one.
func (r *reader) find(searches []*search) error {
	searches = slices.DeleteFunc(slices.Clone(searches), func(s *search) bool { return s.found != nil && s.found.Revision <= s.revision })
	spans := make([]Span, len(searches))
	for i, s := range searches {
		spans[i] = kind(anchors).object(s.key).after(s.revision, 1)
	}
	got, err := r.get(spans...)
	if err != nil {
		return err
	}
	var unanchored []*search
	for i, s := range searches {
		if len(got[i]) > 0 {
			s.found, s.next = nil, lastNumber(got[i][0].Key)
		} else {
			unanchored = append(unanchored, s)
		}
	}
	if err := r.startAtRows(unanchored); err != nil {
		return err
	}
	for {
		if searches = slices.DeleteFunc(searches, func(s *search) bool { return s.next == 0 }); len(searches) == 0 {
			return nil
		}
		if err := r.undo(searches); err != nil {
			return err
		}
	}
}

// undo takes each search one version back.
func (r *reader) undo(searches []*search) error {
	places := make([]place, len(searches))
	for i, s := range searches {
		places[i] = place{s.key.Shelf(), s.next}
	}
	entries, err := r.entriesAt(places)
	if err != nil {
		return err
	}
	for i, s := range searches {
		if entries[i].Key != s.key || s.found == nil && !entries[i].anchor {
			return damaged("revision %d is out of place", s.next)
		}
		v, err := entries[i].version(&r.archive.codec, s.found)
		if err != nil {
			return err
		}
		s.reach(v.Previous)
	}
	return nil
}

func (s *search) reach(version *storage.Change) {
	if s.found, s.next = version, 0; version != nil && version.Revision > s.revision {
		s.next = version.Revision
	}
}

// startAtRows starts each search at the first version since its revision that still has a row for certain: what
// a pending change has replaced, or else the live one.
func (r *reader) startAtRows(searches []*search) error {
	if len(searches) == 0 {
		return nil
	}
	starts := make(map[*search]int64, len(searches))
	byKey := make(map[storage.Key][]*search, len(searches))
	var unknown []storage.Key
	for _, s := range searches {
		if byKey[s.key] = append(byKey[s.key], s); s.found == nil {
			unknown = append(unknown, s.key)
		}
	}
	if len(unknown) > 0 {
		live, err := r.view.Live(unknown)
		if err != nil {
			return err
		}
		for i, k := range unknown {
			for _, s := range byKey[k] {
				starts[s] = live[i]
			}
		}
	}
	pending, err := r.pending()
	if err != nil {
		return err
	}
	for i := len(pending) - 1; i >= 0; i-- {
		e := &pending[i]
		for _, s := range byKey[e.Key] {
			if e.revision > s.revision {
				starts[s] = e.previous
			}
		}
	}
	rows, err := r.rows(slices.DeleteFunc(slices.Collect(maps.Values(starts)), func(revision int64) bool { return revision == 0 }))
	if err != nil {
		return err
	}
	for _, s := range searches {
		if start, ok := starts[s]; ok {
			s.found = rows[start]
		}
		s.reach(s.found)
	}
	return nil
}
