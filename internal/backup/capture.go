package backup

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"time"

	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/storage"
)

// versionsPerRead bounds, with the size of objects, what a capture holds in memory besides its index.
const versionsPerRead = 1024

// Captured is a Backup that is read from a scratch file, until it is closed.
type Captured struct {
	Backup
	scratch *os.File
	// unfinished is set if one of the stores was in the midst of a restore.
	unfinished bool
}

// Capture copies stores that may be in use into a scratch file in a folder, or with "" in the system's.
//
// It goes at the stores' pace and then lets go of them, so that a slow reader of the backup holds up neither
// writes nor compaction, and loses nothing to them. Memory holds 24 bytes for each change.
func Capture(ctx context.Context, stores Stores, folder string) (*Captured, error) {
	scratch, err := os.CreateTemp(folder, ".keelson-scratch-*")
	if err != nil {
		return nil, fmt.Errorf("make a scratch file: %w", err)
	}
	// Where an open file can lose its name, not even a killed process leaves it behind.
	_ = os.Remove(scratch.Name())
	c := &Captured{Backup: Backup{Taken: time.Now()}, scratch: scratch}
	buffered := bufio.NewWriterSize(scratch, ioBufferBytes)
	records := &recordWriter{to: buffered}
	for _, name := range stores.names() {
		one := capture{log: stores[name], scratch: scratch, records: records}
		if err := one.run(ctx); err != nil {
			c.Close()
			return nil, fmt.Errorf("copy %s: %w", describeStore(name), err)
		}
		c.sections = append(c.sections, section{store: name, head: one.head, changes: int64(len(one.index)), entries: tidy(one.entries)})
		c.unfinished = c.unfinished || one.unfinished
	}
	if err := buffered.Flush(); err != nil {
		c.Close()
		return nil, fmt.Errorf("write the scratch file: %w", err)
	}
	return c, nil
}

// Close releases the scratch file.
func (c *Captured) Close() {
	_ = c.scratch.Close()
	_ = os.Remove(c.scratch.Name())
}

// capture is the copy of one store. Changes go to the scratch file as they come, and the index puts them in order.
type capture struct {
	log     storage.Log
	scratch *os.File
	records *recordWriter

	head       int64
	index      []slot
	horizons   []entry
	unfinished bool
}

// slot is where the scratch file has a change.
type slot struct{ revision, offset, size int64 }

func byRevision(a, b slot) int { return cmp.Compare(a.revision, b.revision) }

// run copies the live versions, and then the past of each shelf up to the same revision.
func (c *capture) run(ctx context.Context) (err error) {
	unseen := map[storage.Shelf]bool{}
	c.head, err = c.log.Snapshot(ctx, func(change storage.Change) error {
		if change.Resource == state.RestoreResource {
			c.unfinished = true
			return nil
		}
		unseen[change.Shelf()] = true
		return c.keep(&change)
	})
	if err != nil {
		return err
	}
	slices.SortFunc(c.index, byRevision)
	live := slices.Clip(c.index)

	pasts, err := c.log.Shelves(ctx, storage.ShelfQuery{Workspace: storage.AllWorkspaces})
	if err != nil {
		return err
	}
	floors := map[storage.Scope]storage.Moment{}
	for _, past := range pasts {
		if delete(unseen, past.Shelf); past.Namespace == storage.Forgotten {
			floors[past.Scope] = past.Horizon
		}
	}
	for shelf := range unseen {
		pasts = append(pasts, storage.Past{Shelf: shelf, Horizon: c.end()}) // It has been emptied and removed since.
	}
	// No query is for the keys without a namespace alone. So they come last, and have the horizon of their whole scope.
	slices.SortFunc(pasts, func(a, b storage.Past) int { return cmp.Compare(b.Namespace, a.Namespace) })
	highest := map[storage.Scope]storage.Moment{}
	for _, past := range pasts {
		if past.Resource == state.RestoreResource {
			continue
		}
		if past.Horizon = later(past.Horizon, floors[past.Scope]); past.Namespace == "" {
			past.Horizon = later(past.Horizon, highest[past.Scope])
		}
		from, err := c.copyPast(ctx, past, live)
		if err != nil {
			return err
		}
		c.addHorizon(past.Shelf, from)
		highest[past.Scope] = later(highest[past.Scope], from)
	}
	slices.SortFunc(c.index, byRevision)
	// The start of the log is no horizon to keep, unless there are changes from before it, as after a rollback.
	c.horizons = slices.DeleteFunc(c.horizons, func(h entry) bool {
		return h.Recorded.IsZero() && (len(c.index) == 0 || h.Revision < c.index[0].revision)
	})
	slices.SortFunc(c.horizons, func(a, b entry) int { return cmp.Compare(a.Revision, b.Revision) })
	for i := range c.horizons {
		c.horizons[i].Recorded = time.Time{}
	}
	return nil
}

func later(a, b storage.Moment) storage.Moment {
	if b.Revision > a.Revision {
		return b
	}
	return a
}

func (c *capture) end() storage.Moment { return storage.Moment{Revision: c.head} }

func (c *capture) addHorizon(shelf storage.Shelf, at storage.Moment) {
	key := storage.Key{Scope: shelf.Scope, Namespace: shelf.Namespace}
	c.horizons = append(c.horizons, entry{Change: storage.Change{Key: key, Revision: at.Revision, Recorded: at.Recorded}, horizon: true})
}

// copyPast copies the past of a shelf, and returns the moment from which that is whole. If compaction
// overtakes it, it starts again from the new horizon. That ends, at the latest when the horizon passes the head.
func (c *capture) copyPast(ctx context.Context, past storage.Past, live []slot) (storage.Moment, error) {
	if past.Bytes == 0 {
		return past.Horizon, nil
	}
	for start, from := len(c.index), past.Horizon; ; c.index = c.index[:start] {
		whole, err := c.copyVersions(ctx, past, from.Revision, live)
		if compacted, ok := errors.AsType[*storage.CompactedError](err); ok && compacted.Horizon.Revision > from.Revision {
			from = compacted.Horizon
			continue
		}
		if err == nil && !whole {
			c.index, from = c.index[:start], c.end() // Its workspace has been erased since.
		}
		return from, err
	}
}

// copyVersions copies the changes after a horizon that are no longer live, and the versions from before it that they
// replaced. It reports whether it found all that the shelf had.
func (c *capture) copyVersions(ctx context.Context, past storage.Past, from int64, live []slot) (whole bool, _ error) {
	for query := (storage.Query{Scope: past.Scope, Namespace: past.Namespace, After: from, Through: past.Last, Limit: versionsPerRead}); ; {
		versions, err := c.log.Versions(ctx, query)
		if err != nil || len(versions) == 0 {
			return query.After >= past.Last, err
		}
		for i := range versions {
			v := &versions[i]
			if query.After = v.Revision; v.Revision > c.head {
				return true, nil
			}
			if v.Namespace != past.Namespace {
				continue
			}
			if v.Previous != nil && v.Previous.Revision <= from {
				err = c.keep(v.Previous)
			}
			if _, isLive := slices.BinarySearchFunc(live, slot{revision: v.Revision}, byRevision); err == nil && !isLive {
				err = c.keep(&v.Change)
			}
			if err != nil {
				return false, err
			}
		}
		if query.After >= past.Last {
			return true, nil
		}
	}
}

func (c *capture) keep(change *storage.Change) error {
	offset := c.records.written
	if err := c.records.entry(&entry{Change: *change}); err != nil {
		return fmt.Errorf("write the scratch file: %w", err)
	}
	c.index = append(c.index, slot{revision: change.Revision, offset: offset, size: c.records.written - offset})
	return nil
}

// entries leaves it to tidy to sort the horizons that have no change between them.
func (c *capture) entries(yield func(entry, error) bool) {
	horizons := c.horizons
	horizonsBefore := func(revision int64) bool {
		for ; len(horizons) > 0 && horizons[0].Revision < revision; horizons = horizons[1:] {
			if !yield(horizons[0], nil) {
				return false
			}
		}
		return true
	}
	for _, at := range c.index {
		if !horizonsBefore(at.revision) {
			return
		}
		r, err := readRecord(io.NewSectionReader(c.scratch, at.offset, at.size))
		if err != nil {
			yield(entry{}, fmt.Errorf("read the scratch file: %w", err))
			return
		}
		if e, err := r.entry(format); !yield(e, err) || err != nil {
			return
		}
	}
	horizonsBefore(math.MaxInt64)
}
