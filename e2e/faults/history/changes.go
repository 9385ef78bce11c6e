package history

import (
	"cmp"
	"maps"
	"slices"
	"sort"
)

// change is a version, or the deletion of one, which has the value that was deleted.
type change struct {
	Version
	deleted bool
}

// changes is every change that any client saw in any way. Others may have happened, but not within a span.
type changes struct {
	all   []change
	byKey map[string][]change
	// spans are the ranges of revisions that some watch claims to have delivered, disjoint and in order.
	spans []span
	// deletable has the keys that a request may have deleted.
	deletable map[string]bool
}

type span struct{ after, through int64 }

// changes gathers the changes, and checks that all witnesses agree on them and that a request made each.
func (h *History) changes(found Violations) *changes {
	known := &changes{byKey: map[string][]change{}, deletable: map[string]bool{}}
	written := map[[2]string]bool{}
	for _, op := range h.Operations {
		switch {
		case op.Verb == Get, op.Outcome != OK && op.Outcome != Unknown:
		case op.Verb == Delete:
			known.deletable[op.Key] = true
		default:
			written[[2]string{op.Key, op.Value}] = true
		}
	}

	byRevision, byValue := map[int64]change{}, map[string]int64{}
	h.witness(func(c change) {
		if !written[[2]string{c.Key, c.Value}] || c.deleted && !known.deletable[c.Key] {
			found.add(Genuine, "no request that may have succeeded made the change %+v", c)
		}
		if other, seen := byRevision[c.Revision]; seen && other != c {
			found.add(Unique, "one revision is both %+v and %+v", other, c)
		}
		byRevision[c.Revision] = c
		if !c.deleted {
			if other, seen := byValue[c.Value]; seen && other != c.Revision {
				found.add(Unique, "the write of %v also has revision %d", c.Version, other)
			}
			byValue[c.Value] = c.Revision
		}
	})
	for _, revision := range slices.Sorted(maps.Keys(byRevision)) {
		c := byRevision[revision]
		known.all, known.byKey[c.Key] = append(known.all, c), append(known.byKey[c.Key], c)
	}
	known.spans = h.spans()
	return known
}

func (h *History) witness(saw func(change)) {
	for _, op := range h.Operations {
		if op.Revision != 0 {
			saw(change{Version: op.Version})
		}
	}
	for _, l := range h.Lists {
		for _, item := range l.Items {
			saw(change{Version: item})
		}
	}
	for _, w := range h.Watches {
		for _, e := range w.Events {
			if e.Type != Bookmark {
				saw(change{e.Version, e.Type == Deleted})
			}
		}
	}
}

func (h *History) spans() (joined []span) {
	watches := slices.DeleteFunc(slices.Clone(h.Watches), func(w Watch) bool { return len(w.Events) == 0 })
	slices.SortFunc(watches, func(a, b Watch) int { return cmp.Compare(a.After, b.After) })
	for _, w := range watches {
		through := w.Events[len(w.Events)-1].Revision
		if last := len(joined) - 1; last >= 0 && w.After <= joined[last].through {
			joined[last].through = max(joined[last].through, through)
		} else {
			joined = append(joined, span{w.After, through})
		}
	}
	return joined
}

// split returns the last change up to a revision and the first after it. Either may be nil.
func split(list []change, revision int64) (last, next *change) {
	i := sort.Search(len(list), func(i int) bool { return list[i].Revision > revision })
	if i > 0 {
		last = &list[i-1]
	}
	if i < len(list) {
		next = &list[i]
	}
	return last, next
}

// certainlyLive returns the version of a key that no deletion can have ended by a revision, or nil.
func (k *changes) certainlyLive(key string, revision int64) *change {
	last, _ := split(k.byKey[key], revision)
	if last == nil || last.deleted {
		return nil
	}
	watched := slices.ContainsFunc(k.spans, func(s span) bool { return s.after <= last.Revision && revision <= s.through })
	if watched || last.Revision == revision || !k.deletable[key] {
		return last
	}
	return nil
}

func (k *changes) checkWatch(w Watch, found Violations) {
	reached, reachedBy := w.After, ""
	for _, e := range w.Events {
		// The guarantee that a gap breaks is that of the place where it opens.
		gap, through := Complete, e.Revision-1
		if e.Type == Bookmark {
			gap, through = HonestBookmarks, e.Revision
		} else if reachedBy == "" {
			gap = Resumable
		}
		if _, missed := split(k.all, reached); missed != nil && missed.Revision <= through {
			found.add(gap, "the watch after %d went from %d to %+v, past %+v", w.After, reached, e, *missed)
		}
		if e.Type == Added {
			if live := k.certainlyLive(e.Key, e.Revision-1); live != nil {
				found.add(Complete, "the watch after %d has %+v, and no watch has the deletion of %v", w.After, e, live.Version)
			}
		}

		var back Guarantee
		switch {
		case e.Revision > reached, e.Revision == reached && e.Type == Bookmark:
			reached, reachedBy = e.Revision, e.Type
			continue
		case e.Type == Bookmark, reachedBy == Bookmark:
			back = HonestBookmarks
		case e.Revision <= w.After:
			back = Resumable
		case e.Revision == reached:
			back = Unique
		default:
			back = Ordered
		}
		found.add(back, "the watch after %d had reached %d, and then has %+v", w.After, reached, e)
	}
}

func (k *changes) checkList(l List, found Violations) {
	listed := map[string]bool{}
	for _, item := range l.Items {
		if last, _ := split(k.byKey[item.Key], l.Revision); listed[item.Key] || last == nil || *last != (change{Version: item}) {
			found.add(Snapshot, "the list at %d has %v twice, or in place of %+v", l.Revision, item, last)
		}
		listed[item.Key] = true
	}
	for key := range k.byKey {
		if listed[key] {
			continue
		}
		if live := k.certainlyLive(key, l.Revision); live != nil {
			found.add(Snapshot, "the list at %d lacks %v", l.Revision, live.Version)
		}
	}
}
