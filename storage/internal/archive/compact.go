package archive

import (
	"context"
	"maps"
	"slices"

	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/internal/stamp"
)

// blocksPerEdit bounds how many blocks an edit writes again.
const blocksPerEdit = 32

func (e *editor) mostBlocks() int { return int(max(e.archive.limits.Bytes/blockBytes, 1)) }

// Compact implements storage.History.
func (a *Archive) Compact(ctx context.Context, retention map[storage.Shelf]storage.Retention) error {
	if len(retention) == 0 {
		return a.view(ctx, func(*reader) error { return nil })
	}
	if err := a.fileAll(ctx, 0); err != nil {
		return err
	}
	// Forgotten comes last, since the others may add to it.
	var forgotten []storage.Shelf
	names := slices.DeleteFunc(slices.Collect(maps.Keys(retention)), func(name storage.Shelf) bool {
		if name.Namespace == storage.Forgotten {
			forgotten = append(forgotten, name)
		}
		return name.Namespace == storage.Forgotten
	})
	for part := range slices.Chunk(append(names, forgotten...), blocksPerEdit) {
		if err := a.edit(ctx, func(e *editor) (bool, error) { return e.compact(part, retention) }); err != nil {
			return err
		}
	}
	return nil
}

func (e *editor) compact(names []storage.Shelf, retention map[storage.Shelf]storage.Retention) (more bool, _ error) {
	found, err := e.records(names...)
	if err != nil {
		return false, err
	}
	budget := e.archive.limits.Changes
	changed := map[*scope]bool{}
	for _, name := range names {
		s, whole, keep := found.shelves[name], found.scopes[name.Scope], retention[name]
		if name.Namespace == storage.Forgotten && keep.Erase && whole.floor.Revision > 0 {
			whole.floor, changed[whole] = storage.Moment{}, true
		}
		if s.place == 0 || !s.Exceeds(keep) {
			continue
		}
		if more = len(e.Puts) >= 2*e.mostBlocks(); more {
			break
		}
		if err := e.trim(s, keep, &budget); err != nil {
			return false, err
		}
		whole.highest, changed[whole] = later(whole.highest, s.Horizon), true
		if more = s.Bytes > 0 && s.Exceeds(keep); s.Bytes > 0 || !s.Exceeds(keep) {
			e.putShelf(s)
		} else {
			e.forget(s, whole, keep)
		}
		if more {
			break
		}
	}
	for s := range changed {
		e.putScope(s)
		e.delete(kind(runs).scope(s.Scope).through(s.highest.Revision))
	}
	return more, e.thinTimes()
}

func (e *editor) forget(s *shelf, whole *scope, keep storage.Retention) {
	e.delete(kind(s.place).shelf(s.Shelf).only())
	if whole.shelves--; !keep.Erase {
		whole.floor = later(whole.floor, s.Horizon)
	}
}

// trim drops a shelf's oldest entries, until the retention holds or the budget is spent.
func (e *editor) trim(s *shelf, keep storage.Retention, budget *int) error {
	before := s.Horizon.Revision
	// A creation makes no past, and goes only on the way to a change that does.
	var ahead []*entry
	for looked := 0; s.Bytes > 0; looked++ {
		if looked == len(ahead) {
			after := s.Horizon.Revision
			if looked > 0 {
				after = ahead[looked-1].revision
			}
			entries, err := e.shelfEntries(s.Shelf, after, 4)
			if err != nil {
				return err
			}
			ahead = append(ahead, entries...)
		}
		if ahead[looked].previous == 0 {
			continue
		}
		if s.Oldest = stamp.Time(ahead[looked].recorded); !s.Exceeds(keep) {
			break
		}
		n := min(looked+1, *budget)
		for _, dropped := range ahead[:n] {
			e.drop(s, dropped)
		}
		if *budget -= n; n <= looked {
			break
		}
		ahead, looked = ahead[n:], -1
	}
	if s.Horizon.Revision == before {
		return nil
	}
	e.dropped = e.dropped[:len(e.dropped)-1]
	cut, err := e.blocksAt([]place{{s.Shelf, s.Horizon.Revision}})
	if err != nil {
		return err
	}
	if rest := (block{follows: s.Horizon.Revision, entries: cut[0].after(s.Horizon.Revision)}); len(rest.entries) > 0 {
		if err := e.archive.codec.load(cut[0]); err != nil {
			return err
		}
		e.put(rest.key(), e.archive.codec.pack(&rest))
	}
	e.delete(kind(blocks).shelf(s.Shelf).through(s.Horizon.Revision))
	return nil
}

func (e *editor) drop(s *shelf, dropped *entry) {
	s.Horizon, s.Bytes = storage.Moment{Revision: dropped.revision, Recorded: stamp.Time(dropped.recorded)}, s.Bytes-dropped.pastBytes
	e.dropped = append(e.dropped, tick{dropped.revision, dropped.recorded})
	if dropped.anchor {
		e.delete(kind(anchors).object(dropped.Key).number(dropped.revision).only())
	}
	for _, i := range dropped.intervals() {
		e.delete(i.key(dropped).only())
	}
}

// Purge implements storage.History. It goes from the oldest version on, so that no undo outlasts what it rests on.
func (a *Archive) Purge(ctx context.Context, k storage.Key, followed int64) error {
	if err := a.fileAll(ctx, followed); err != nil {
		return err
	}
	var done int64
	return a.edit(ctx, func(e *editor) (more bool, _ error) {
		found, err := e.records(k.Shelf())
		if err != nil {
			return false, err
		}
		after := max(done, found.shelves[k.Shelf()].Horizon.Revision)
		entries, _, err := e.keyEntries(k, storage.Query{After: after, Through: followed, Limit: blocksPerEdit - chainLength})
		if entries = slices.DeleteFunc(entries, func(of *entry) bool { return of.revision > followed }); err != nil || len(entries) == 0 {
			return false, err
		}
		entries = entries[:min(len(entries), e.mostBlocks())]
		if err := e.erase(entries); err != nil {
			return false, err
		}
		// Only what has been read back as erased is left behind.
		if len(e.Puts) == 0 {
			done = entries[len(entries)-1].revision
		}
		return true, nil
	})
}

func (e *editor) erase(entries []*entry) error {
	places := make([]place, len(entries))
	for i, of := range entries {
		places[i] = place{of.Shelf(), of.revision}
	}
	holders, err := e.blocksAt(places)
	if err != nil {
		return err
	}
	changed := map[int64]*block{}
	for i, b := range holders {
		if first := changed[b.last()]; first != nil {
			b = first // The cache may have been emptied in between.
		}
		if err := e.archive.codec.load(b); err != nil {
			return err
		}
		if b.after(places[i].revision - 1)[0].erase() {
			changed[b.last()] = b
		}
	}
	for _, b := range changed {
		e.put(b.key(), e.archive.codec.pack(b))
	}
	return nil
}

// Empty prepares for Rebase: it sheds all rows of a log that holds nothing, and returns the mark. The driver may then
// start anew, with an empty map and mark, if it still has that mark and no rows.
func Empty(ctx context.Context, a *Archive) (mark string, err error) {
	for _, shed := range []bool{true, false} {
		var head int64
		err = a.read(ctx, func(r *reader) error {
			mark, head = r.state.Mark, r.state.Head
			found, err := r.shelves(storage.ShelfQuery{Workspace: storage.AllWorkspaces})
			for _, s := range found.shelves {
				if s.Live > 0 || s.Bytes > 0 {
					return storage.ErrConflict
				}
			}
			return err
		})
		if err == nil && shed {
			err = a.fileAll(ctx, head)
		}
		if err != nil {
			return "", err
		}
	}
	return mark, nil
}
