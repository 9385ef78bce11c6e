package backup

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/storage"
)

// arrange returns what each of the stores is to hold, the main one last. A resource may gain a store of its own
// in a restore, or lose it.
func (b *Backup) arrange(ctx context.Context, into Stores) (sections []section, _ error) {
	ties, err := b.retie(ctx, into)
	if err != nil {
		return nil, err
	}
	own := map[string]section{}
	for _, s := range b.sections {
		own[s.store] = s
	}
	main := own[Main]
	for _, name := range into.names() {
		s, had := own[name]
		switch {
		case name == Main:
			// Where a resource had a store of its own, what the main store has of it was hidden. It stays so, or is left out.
			s.entries = only(s.entries, func(resource string) bool {
				_, had := own[resource]
				return resource == Main || had == (into[resource] != nil)
			})
			for _, other := range b.sections {
				if into[other.store] == nil {
					// Each store has records of that resource, with a horizon of its own, and a log has room for one.
					joining := only(other.entries, func(resource string) bool { return resource != state.PlacementResource })
					s.head, s.entries = max(s.head, other.head), interleave(s.entries, joining)
				}
			}
		case !had:
			s = section{store: name, head: main.head, entries: only(main.entries, func(resource string) bool { return resource == name })}
		}
		s.entries = tidy(followedBy(s.entries, ties[name]))
		sections = append(sections, s)
	}
	return sections, nil
}

func only(all entries, wanted func(resource string) bool) entries {
	return func(yield func(entry, error) bool) {
		for e, err := range all {
			if (err != nil || wanted(e.Resource)) && !yield(e, err) {
				return
			}
		}
	}
}

// interleave joins the entries of two logs by their times. A horizon has none, and so stays behind its change.
func interleave(first, second entries) entries {
	return func(yield func(entry, error) bool) {
		next, stop := iter.Pull2(second)
		defer stop()
		other, otherErr, more := next()
		for e, err := range first {
			for ; more && err == nil && other.Recorded.Before(e.Recorded); other, otherErr, more = next() {
				if !yield(other, otherErr) {
					return
				}
			}
			if !yield(e, err) {
				return
			}
		}
		for more && yield(other, otherErr) {
			other, otherErr, more = next()
		}
	}
}

// tidy gives entries the one form in which they are compared: horizons with no change between them are sorted,
// and among those that of storage.Forgotten stands for all of its scope.
func tidy(all entries) entries {
	return func(yield func(entry, error) bool) {
		var horizons []entry
		flush := func() bool {
			if len(horizons) == 0 {
				return true
			}
			whole := map[storage.Scope]bool{}
			for _, h := range horizons {
				whole[h.Scope] = whole[h.Scope] || h.Namespace == storage.Forgotten
			}
			horizons = slices.DeleteFunc(horizons, func(h entry) bool { return whole[h.Scope] && h.Namespace != storage.Forgotten })
			slices.SortFunc(horizons, func(a, b entry) int {
				return cmp.Or(cmp.Compare(a.Workspace, b.Workspace), cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.Namespace, b.Namespace))
			})
			for ; len(horizons) > 0; horizons = horizons[1:] {
				if !yield(horizons[0], nil) {
					return false
				}
			}
			return true
		}
		for e, err := range all {
			if err != nil || !e.horizon {
				if !flush() || !yield(e, err) {
					return
				}
			} else {
				horizons = append(horizons, e)
			}
		}
		flush()
	}
}
