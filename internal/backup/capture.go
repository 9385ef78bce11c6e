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
const versionsPerRead = 256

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

// run copies the live versions, and then the past of each scope up to the same revision.
func (c *capture) run(ctx context.Context) (err error) {
	c.head, err = c.log.Snapshot(ctx, func(change storage.Change) error {
		if change.Resource == state.RestoreResource {
			c.unfinished = true
			return nil
		}
		return c.keep(&change)
	})
	if err != nil {
		return err
	}
	slices.SortFunc(c.index, byRevision)
	live := slices.Clip(c.index)

	horizons, err := c.log.Horizons(ctx)
	if err != nil {
		return err
	}
	for scope, from := range horizons {
		if scope.Resource == state.RestoreResource {
			continue
		}
		if from, err = c.copyPast(ctx, scope, from, live); err != nil {
			return err
		}
		c.horizons = append(c.horizons, entry{Change: storage.Change{Key: storage.Key{Scope: scope}, Revision: from}, horizon: true})
	}
	slices.SortFunc(c.index, byRevision)
	slices.SortFunc(c.horizons, func(a, b entry) int { return cmp.Compare(a.Revision, b.Revision) })
	return nil
}

// copyPast copies the past of a scope, and returns the revision from which that is whole. If compaction
// overtakes it, it starts again from the new horizon. That ends, at the latest when the horizon passes the head.
func (c *capture) copyPast(ctx context.Context, scope storage.Scope, from int64, live []slot) (int64, error) {
	for start := len(c.index); ; c.index = c.index[:start] {
		if err := c.copyVersions(ctx, scope, from, live); !errors.Is(err, storage.ErrCompacted) {
			return from, err
		}
		horizons, err := c.log.Horizons(ctx)
		if err != nil {
			return 0, err
		}
		if horizons[scope] <= from {
			return 0, fmt.Errorf("the store says that the past of %s begins at %d, but does not have it", scope.Resource, from)
		}
		from = horizons[scope]
	}
}

// copyVersions copies the changes after a horizon that are no longer live, and the versions from before it that they replaced.
func (c *capture) copyVersions(ctx context.Context, scope storage.Scope, from int64, live []slot) error {
	for after := from; after < c.head; {
		versions, err := c.log.Versions(ctx, storage.Query{Scope: scope, After: after, Through: c.head, Limit: versionsPerRead})
		if err != nil || len(versions) == 0 {
			return err
		}
		for i := range versions {
			v := &versions[i]
			if v.Previous != nil && v.Previous.Revision <= from {
				err = c.keep(v.Previous)
			}
			if _, isLive := slices.BinarySearchFunc(live, slot{revision: v.Revision}, byRevision); err == nil && !isLive {
				err = c.keep(&v.Change)
			}
			if err != nil {
				return err
			}
			after = v.Revision
		}
	}
	return nil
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
		if e, err := r.entry(); !yield(e, err) || err != nil {
			return
		}
	}
	horizonsBefore(math.MaxInt64)
}
