package archive

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/internal/record"
)

// Tidy implements storage.History.
func (a *Archive) Tidy(ctx context.Context, followed int64, since time.Time) error {
	through := int64(math.MaxInt64)
	if a.limits.InStep {
		through = followed
	}
	if err := a.file(ctx, through, followed); err != nil {
		return err
	}
	return a.edit(ctx, func(e *editor) (bool, error) { return e.forgetTimes(since) })
}

// fileAll files the changes that there are as it begins, and sheds the rows that those up to a revision made needless.
//
// Rows are shed in the order of the changes that replaced them. So the latest row of a key always says what it holds.
func (a *Archive) fileAll(ctx context.Context, followed int64) error {
	return a.file(ctx, math.MaxInt64, followed)
}

// file is fileAll for the changes through a revision.
func (a *Archive) file(ctx context.Context, through, followed int64) error {
	head := int64(-1)
	return a.edit(ctx, func(e *editor) (more bool, err error) {
		if head < 0 {
			head = min(e.state.Head, through)
		}
		followed := min(followed, head)
		if followed > 0 {
			if more, err = e.shedFiled(followed); more || err != nil {
				return more, err
			}
		}
		if e.mark.filed.Revision < head {
			if more, err = e.fileBatch(through, followed); more && e.mark.filed.Revision < head || err != nil {
				return more, err
			}
		}
		e.Horizon = followed
		return false, nil
	})
}

// needless is the rows that a change has made so: that of the version before it and, for a deletion, its own.
type needless struct {
	revision, previous int64
	deleted            bool
}

// shed removes the rows that no follower needs, and keeps a list of the others.
func (e *editor) shed(list []needless, followed int64) {
	var rest []byte
	for _, n := range list {
		if n.revision > followed {
			rest = record.AppendInts(rest, n.revision, n.revision-n.previous, flag(n.deleted, 1))
			continue
		}
		if e.Shed, e.Horizon = append(e.Shed, n.previous), n.revision; n.deleted {
			e.Shed = append(e.Shed, n.revision)
		}
	}
	if rest != nil {
		e.put(string(kind(sheds).number(list[len(list)-1].revision)), rest)
	}
}

// shedFiled works on the first lists that shed has kept, and reports whether there was anything to do.
func (e *editor) shedFiled(followed int64) (bool, error) {
	const mostLists = 16
	pairs, err := e.first(kind(sheds).after(0, mostLists))
	for _, pair := range pairs {
		var list []needless
		d := record.Decode(pair.Value)
		for d.More() {
			revision := d.Int()
			list = append(list, needless{revision: revision, previous: revision - d.Int(), deleted: d.Int() != 0})
		}
		if !d.Done() || len(list) == 0 {
			return false, damaged("the record %q cannot be read", pair.Key)
		}
		if list[0].revision > followed || len(e.Shed) >= e.archive.limits.Changes {
			break
		}
		if e.shed(list, followed); lastNumber(pair.Key) <= followed {
			e.delete(key(pair.Key).only())
		}
	}
	return len(e.Shed) > 0, err
}

// fileBatch files the first pending changes, and reports whether there were any.
func (e *editor) fileBatch(through, followed int64) (bool, error) {
	batch, err := e.nextBatch(through)
	if err != nil || len(batch) == 0 {
		return false, err
	}
	names := make([]storage.Shelf, len(batch))
	for i := range batch {
		names[i] = batch[i].Shelf()
	}
	found, err := e.records(names...)
	if err != nil {
		return false, err
	}
	byShelf, byScope := map[storage.Shelf][]entry{}, map[storage.Scope][]*entry{}
	var list []needless
	for i := range batch {
		of := &batch[i]
		byShelf[names[i]], byScope[of.Scope] = append(byShelf[names[i]], *of), append(byScope[of.Scope], of)
		if e.putIntervals(found.scopes[of.Scope], of); of.anchor {
			e.put(string(kind(anchors).object(of.Key).number(of.revision)), nil)
		}
		if of.previous != 0 {
			list = append(list, needless{revision: of.revision, previous: of.previous, deleted: of.deleted})
		}
	}
	for name, entries := range byShelf {
		s := found.shelves[name]
		for _, b := range split(s.Last, entries) {
			e.put(b.key(), e.archive.codec.pack(b))
		}
		for i := range entries {
			s.add(&entries[i])
		}
		found.scopes[name.Scope].shelves += flag(s.place == 0, 1)
		e.putShelf(s)
	}
	for name, entries := range byScope {
		found.scopes[name].last = entries[len(entries)-1].revision
		e.putScope(found.scopes[name])
		e.putRun(name, entries)
	}
	e.fileTimes(batch)
	e.shed(list, followed)
	return true, nil
}

// nextBatch returns the entries of as many pending changes as the limits allow, and of at least one if there is one.
func (e *editor) nextBatch(through int64) ([]entry, error) {
	rows, err := e.nextRows(through)
	if err != nil {
		return nil, err
	}
	inBatch := make(map[int64]*storage.Change, len(rows))
	var earlier []int64
	for i := range rows {
		if inBatch[rows[i].Revision] = &rows[i].Change; rows[i].Previous.Revision != 0 && inBatch[rows[i].Previous.Revision] == nil {
			earlier = append(earlier, rows[i].Previous.Revision)
		}
	}
	before, err := e.rows(earlier)
	if err != nil {
		return nil, err
	}
	batch := make([]entry, len(rows))
	var f differ
	for i := range rows {
		if batch[i] = entryOf(&rows[i]); batch[i].previous != 0 {
			previous := inBatch[batch[i].previous]
			if previous == nil {
				previous = before[batch[i].previous]
			}
			batch[i].setUndo(&f, &rows[i].Change, previous)
		}
	}
	return batch, nil
}

func (e *editor) nextRows(through int64) (rows []Row, _ error) {
	limits := e.archive.limits
	var bytes int64
	for after := e.mark.filed.Revision; after < min(e.state.Head, through) && len(rows) < limits.Changes; after = rows[len(rows)-1].Revision {
		page, err := e.rowsAfter(after, min(pageSize, limits.Changes-len(rows)))
		if err != nil || len(page) == 0 {
			return rows, err
		}
		full := slices.IndexFunc(page, func(r Row) bool {
			bytes += max(r.Size(), r.Previous.Size)
			return bytes > limits.Bytes || r.Revision > through
		})
		if full >= 0 {
			return append(rows, page[:max(full, 1-len(rows))]...), nil
		}
		rows = append(rows, page...)
	}
	return rows, nil
}
