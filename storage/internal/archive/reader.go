package archive

import (
	"context"
	"slices"
	"sort"

	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/internal/record"
)

const (
	// maxPending is how many pending changes a read looks through before it would rather have them filed.
	maxPending = 2048
	// pageSize is how many keys, rows or pairs are asked of the store at once.
	pageSize = 256
	// maxCachedBytes bounds the unpacked blocks that one read keeps.
	maxCachedBytes = 16 << 20
)

// mark is the archive's own record.
type mark struct {
	// filed is the last change that has been filed, and untimed the last whose time is forgotten.
	filed, untimed storage.Moment
}

// encode takes a token that makes it differ from every mark before.
func (m mark) encode(token int64) string {
	return string(appendMoment(appendMoment(record.AppendInts(nil, token), m.filed), m.untimed))
}

func decodeMark(encoded string) (m mark, _ error) {
	if encoded == "" {
		return m, nil
	}
	d := record.Decode([]byte(encoded))
	if _, m.filed, m.untimed = d.Int(), decodeMoment(&d), decodeMoment(&d); !d.Done() {
		return m, damaged("its mark cannot be read")
	}
	return m, nil
}

// reader is one use of a View.
type reader struct {
	archive *Archive
	ctx     context.Context
	view    View
	state   State
	mark    mark

	cached      map[storage.Shelf][]*block // in order
	cachedBytes int
}

func (a *Archive) view(ctx context.Context, work func(*reader) error) error {
	return a.store.Read(ctx, func(view View) (err error) {
		r := &reader{archive: a, ctx: ctx, view: view, state: view.State(), cached: map[storage.Shelf][]*block{}}
		if r.mark, err = decodeMark(r.state.Mark); err != nil {
			return err
		}
		return work(r)
	})
}

// read is view for a question. It files first if nobody else has for long.
func (a *Archive) read(ctx context.Context, work func(*reader) error) error {
	behind := false
	err := a.view(ctx, func(r *reader) error {
		if behind = r.state.Head-max(r.mark.filed.Revision, r.state.Base) > maxPending; behind {
			return nil
		}
		return work(r)
	})
	if err != nil || !behind {
		return err
	}
	// Reads must go on where this fails, as on a full disk. Tidy reports the cause.
	_ = a.fileAll(ctx, 0)
	return a.view(ctx, work)
}

func (r *reader) get(spans ...Span) (got [][]Pair, _ error) {
	for part := range slices.Chunk(spans, pageSize) {
		if err := r.ctx.Err(); err != nil {
			return nil, err
		}
		pairs, err := r.view.Get(part)
		if err != nil {
			return nil, err
		}
		got = append(got, pairs...)
	}
	return got, nil
}

// first returns the pairs of one span.
func (r *reader) first(span Span) ([]Pair, error) {
	got, err := r.get(span)
	if err != nil {
		return nil, err
	}
	return got[0], nil
}

// scan visits a span of any length whose values are small.
func (r *reader) scan(span Span, visit func(Pair) error) error {
	for span.Limit = 16 * pageSize; ; {
		pairs, err := r.first(span)
		for i := 0; err == nil && i < len(pairs); i++ {
			err = visit(pairs[i])
		}
		if err != nil || len(pairs) < span.Limit {
			return err
		}
		span.From = pairs[len(pairs)-1].Key + "\x00"
	}
}

// rows returns the changes that have these revisions, by revision.
func (r *reader) rows(revisions []int64) (map[int64]*storage.Change, error) {
	slices.Sort(revisions)
	revisions = slices.Compact(revisions)
	found := make(map[int64]*storage.Change, len(revisions))
	for len(revisions) > 0 {
		if err := r.ctx.Err(); err != nil {
			return nil, err
		}
		rows, err := r.view.Rows(revisions[:min(len(revisions), pageSize)])
		if err != nil {
			return nil, err
		}
		for i := range rows {
			found[rows[i].Revision] = &rows[i].Change
		}
		revisions = revisions[len(rows):]
	}
	return found, nil
}

// rowsAfter returns at least one row, and no hole. The head must be above the revision and above the base.
func (r *reader) rowsAfter(revision int64, limit int) ([]Row, error) {
	rows, err := r.view.RowsAfter(revision, limit)
	if err != nil {
		return nil, err
	}
	for i := range rows {
		if rows[i].Revision > max(revision, r.state.Base)+1 {
			return nil, damaged("revision %d is missing", revision+1)
		}
		revision = rows[i].Revision
	}
	if len(rows) == 0 && max(revision, r.state.Base) < r.state.Head {
		return nil, damaged("revision %d is missing", revision+1)
	}
	return rows, nil
}

// pending is the entries of all changes in (after, through]. They have no content, so they are small, and
// no purge concerns them. A store that has been rolled back has another base.
type pending struct {
	base, after, through int64
	entries              []entry
}

// pending returns the changes that are not filed, up to a head that is no older than any earlier answer of the view.
// So whoever asks for a live version first, and finds none, finds its deletion here.
func (r *reader) pending() ([]entry, error) {
	a, filed, head := r.archive, r.mark.filed.Revision, r.view.State().Head
	if head == filed {
		return nil, nil
	}
	a.mu.Lock()
	p := a.pending
	a.mu.Unlock()
	if p.base != r.state.Base || p.after > filed || p.through < filed {
		p = pending{base: r.state.Base, through: filed}
	}
	p.after, p.entries = filed, slices.Clip(entriesAfter(p.entries, filed))
	for p.through < head {
		rows, err := r.rowsAfter(p.through, pageSize)
		if err != nil {
			return nil, err
		}
		if len(rows) == 0 {
			p.through = head // It is the base.
		}
		for i := range rows {
			p.entries, p.through = append(p.entries, entryOf(&rows[i])), rows[i].Revision
		}
	}
	a.mu.Lock()
	a.pending = p
	a.mu.Unlock()
	return p.entries[:len(p.entries)-len(entriesAfter(p.entries, head))], nil
}

// place is where to find a filed entry.
type place struct {
	shelf    storage.Shelf
	revision int64
}

// cachedAt returns where among the cached blocks of its shelf a place is, or belongs.
func (r *reader) cachedAt(p place) (int, *block) {
	all := r.cached[p.shelf]
	i := sort.Search(len(all), func(i int) bool { return all[i].last() >= p.revision })
	if i < len(all) && all[i].follows < p.revision {
		return i, all[i]
	}
	return i, nil
}

func (r *reader) unpack(shelf storage.Shelf, pair Pair) (*block, error) {
	i, b := r.cachedAt(place{shelf, lastNumber(pair.Key)})
	if b != nil {
		return b, nil
	}
	b, err := unpack(shelf, pair)
	if err != nil {
		return nil, err
	}
	if r.cachedBytes += max(blockBytes, int(b.entries[0].pastBytes)); r.cachedBytes > maxCachedBytes {
		clear(r.cached)
		i, r.cachedBytes = 0, 0
	}
	r.cached[shelf] = slices.Insert(r.cached[shelf], i, b)
	return b, nil
}

// blocksAt returns the block of each place.
func (r *reader) blocksAt(places []place) ([]*block, error) {
	found := make([]*block, len(places))
	var spans []Span
	var missing []int
	for i, p := range places {
		if _, found[i] = r.cachedAt(p); found[i] == nil {
			spans, missing = append(spans, kind(blocks).shelf(p.shelf).after(p.revision-1, 1)), append(missing, i)
		}
	}
	got, err := r.get(spans...)
	if err != nil {
		return nil, err
	}
	for j, i := range missing {
		if len(got[j]) == 0 {
			return nil, damaged("revision %d is missing", places[i].revision)
		}
		if found[i], err = r.unpack(places[i].shelf, got[j][0]); err != nil {
			return nil, err
		}
	}
	return found, nil
}

// entriesAt returns the entry of each place.
func (r *reader) entriesAt(places []place) ([]*entry, error) {
	holders, err := r.blocksAt(places)
	if err != nil {
		return nil, err
	}
	entries := make([]*entry, len(places))
	for i, p := range places {
		rest := holders[i].after(p.revision - 1)
		if len(rest) == 0 || rest[0].revision != p.revision {
			return nil, damaged("revision %d is missing", p.revision)
		}
		entries[i] = &rest[0]
	}
	return entries, nil
}

// shelfEntries returns the filed entries of a shelf after a revision, from a number of blocks. There must be some.
func (r *reader) shelfEntries(shelf storage.Shelf, after int64, count int) (entries []*entry, _ error) {
	pairs, err := r.first(kind(blocks).shelf(shelf).after(after, count))
	if err != nil {
		return nil, err
	}
	if len(pairs) == 0 {
		return nil, damaged("%s has a hole after revision %d", shelf.Resource, after)
	}
	return r.appendEntries(nil, shelf, after, pairs)
}

func (r *reader) appendEntries(entries []*entry, shelf storage.Shelf, after int64, pairs []Pair) ([]*entry, error) {
	for _, pair := range pairs {
		b, err := r.unpack(shelf, pair)
		if err != nil {
			return nil, err
		}
		if b.follows > after {
			return nil, damaged("%s has a hole after revision %d", shelf.Resource, after)
		}
		rest := b.after(after)
		for i := range rest {
			entries = append(entries, &rest[i])
		}
		after = b.last()
	}
	return entries, nil
}
