package state

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/keelson-io/keelson/storage"
)

// trimPage is how many versions of a shelf are read at once to find where to cut.
const trimPage = 64

// Trimmable is Pasts for the shelves that have any past, and costs nothing for the others. It leaves out a store apart
// that does not answer soon, which is to hold up no write to the others.
func (s *Store) Trimmable(ctx context.Context, workspace int64) (all []storage.Past, _ error) {
	for _, store := range s.everyStore() {
		if store.attached() != nil {
			continue
		}
		limit := callLimit
		if store.Apart() {
			limit = patience
		}
		err := store.bound(ctx, limit, func(ctx context.Context) error {
			pasts, err := store.log.Shelves(ctx, storage.ShelfQuery{Workspace: workspace, Trimmable: true})
			all = append(all, slices.DeleteFunc(pasts, func(p storage.Past) bool { return p.Bytes == 0 || s.For(p.Resource) != store })...)
			return err
		})
		if err != nil && !store.Apart() {
			return nil, err
		}
	}
	return all, nil
}

// TrimOldest drops history from the shelves, the oldest first whichever shelf it is on, until at most so many bytes of
// what the descriptions count are left.
func (s *Store) TrimOldest(ctx context.Context, pasts []storage.Past, keep int64) error {
	retention := storage.Retention{Bytes: keep}
	if len(pasts) > 1 && keep > 0 {
		last, err := s.lastToDrop(ctx, pasts, keep)
		if err != nil {
			return err
		}
		retention = storage.Retention{Since: last.Add(time.Microsecond), Bytes: math.MaxInt64}
	}
	shelves := map[storage.Shelf]storage.Retention{}
	for i := range pasts {
		if pasts[i].Exceeds(retention) {
			shelves[pasts[i].Shelf] = retention
		}
	}
	return s.Trim(ctx, shelves)
}

// Tidy frees now the room that the main store would free in a while. Until then it holds twice what is trimmed.
func (s *Store) Tidy(ctx context.Context) error {
	if s.Shared() {
		notify(s.untidy) // Only the compactor knows how far the other servers may be behind.
		return nil
	}
	return s.log.Tidy(ctx, s.revision(), time.Now().Add(-s.policy.longestAge))
}

// Sparingly runs a trim for a store that is short of room. Trimming first copies what has become past since the last Tidy,
// which after a mass deletion is more than there is room for. So on one server, writes wait from that Tidy to the end.
func (s *Store) Sparingly(ctx context.Context, trim func() error) error {
	if !s.Shared() {
		s.queue.flushing.Lock()
		defer s.queue.flushing.Unlock()
	}
	if err := s.Tidy(ctx); err != nil {
		return err
	}
	return trim()
}

// loss is what dropping the past of one change frees.
type loss struct {
	recorded time.Time
	bytes    int64
}

// pastReader reads what became past on one shelf, in order.
type pastReader struct {
	*storage.Past
	after int64
	page  []loss
	// next is when the next of it became past, or a time before that.
	next time.Time
}

// lastToDrop merges the shelves' pasts by time, and returns the time up to which they have to go. It reads little more
// than that.
func (s *Store) lastToDrop(ctx context.Context, pasts []storage.Past, keep int64) (last time.Time, err error) {
	excess := -keep
	readers := make([]*pastReader, len(pasts))
	for i := range pasts {
		readers[i] = &pastReader{Past: &pasts[i], after: pasts[i].Horizon.Revision, next: pasts[i].Oldest}
		excess += pasts[i].Bytes
	}
	byNext := func(a, b *pastReader) int { return a.next.Compare(b.next) }
	slices.SortFunc(readers, byNext)
	for excess > 0 && len(readers) > 0 {
		r := readers[0]
		if len(r.page) > 0 {
			last, excess, r.page = r.page[0].recorded, excess-r.page[0].bytes, r.page[1:]
		}
		if err := r.fill(ctx, s.For(r.Resource).log); err != nil {
			return last, err
		}
		if len(r.page) == 0 {
			readers = readers[1:]
			continue
		}
		r.next = r.page[0].recorded
		place, _ := slices.BinarySearchFunc(readers[1:], r, byNext)
		copy(readers, readers[1:place+1])
		readers[place] = r
	}
	return last, nil
}

// fill leaves the page empty only at the end of the shelf.
func (r *pastReader) fill(ctx context.Context, log storage.Log) error {
	for len(r.page) == 0 && r.after < r.Last {
		versions, err := log.Versions(ctx, storage.Query{Scope: r.Scope, Namespace: r.Namespace, After: r.after, Through: r.Last, Limit: trimPage})
		if compacted := new(storage.CompactedError); errors.As(err, &compacted) && compacted.Horizon.Revision > r.after {
			r.after = compacted.Horizon.Revision
			continue
		}
		if err != nil || len(versions) == 0 {
			return err
		}
		for _, v := range versions {
			if r.after = v.Revision; v.Previous == nil {
				continue
			}
			freed := loss{v.Recorded, v.Previous.Size()}
			if v.Deleted {
				freed.bytes += v.Size()
			}
			r.page = append(r.page, freed)
		}
	}
	return nil
}
