// Package backup copies the content of stores, past included: into a file, out of one, and into other stores.
// It touches nothing but storage.Log and treats bodies as bytes, so what is sealed stays sealed.
//
// Capture and Open both give a Backup, which Write puts into the one format and Restore into empty stores.
// docs/backup.md describes the format.
package backup

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/storage"
)

// Main is the name of the main store among Stores.
const Main = ""

// Stores are the logs of one server: the main one, and those of single resources under the resource's name.
type Stores map[string]storage.Log

// names lists the main store last. It holds the keys that unseal the others, so it is never captured before them.
func (s Stores) names() []string {
	names := slices.Sorted(maps.Keys(s))
	slices.Reverse(names)
	return names
}

func describeStore(name string) string {
	if name == Main {
		return "the main store"
	}
	return "the store of " + name
}

// Backup is the content of a server's stores, each as of one revision.
type Backup struct {
	Taken    time.Time
	sections []section
}

// section is the content of one store.
type section struct {
	store string
	// head is the revision at which the store was read, and changes how many of the entries are changes.
	head, changes int64
	entries       entries
}

// entries may be read any number of times. A reader stops at the first error.
type entries = iter.Seq2[entry, error]

// entry is a change or a horizon. A section has them in the order of the log.
//
// A horizon says that the past of its shelf is whole only from here on. The shelf's changes before it are the
// versions that were live at that point. A shelf without one is whole from the start of the section.
type entry struct {
	storage.Change
	horizon bool
}

// Changes returns how many changes the backup has: live objects, earlier versions and deletions.
func (b *Backup) Changes() (total int64) {
	for _, s := range b.sections {
		total += s.changes
	}
	return total
}

// StoreNames returns the names of the stores that the backup was taken of.
func (b *Backup) StoreNames() (names []string) {
	for _, s := range b.sections {
		names = append(names, s.store)
	}
	return names
}

// Progress is told how many changes of a total have been dealt with.
type Progress func(done, total int64)

// digestOf identifies what a restore must preserve, which is everything but the revisions. It also makes sure that
// the entries can be restored.
func digestOf(ctx context.Context, all entries) (digest string, changes int64, _ error) {
	sum, past := sha256.New(), newHistory()
	records := recordWriter{to: sum}
	for e, err := range all {
		if err != nil {
			return "", 0, err
		}
		if e.Revision = 0; !e.horizon {
			changes++
		}
		if err := errors.Join(past.add(&e), records.entry(&e), ctx.Err()); err != nil {
			return "", 0, err
		}
	}
	return hex.EncodeToString(sum.Sum(nil)), changes, nil
}

// history checks that entries are those of a log, so that a restore cannot fail half-way over them.
type history struct {
	recorded time.Time
	live     map[storage.Key]bool
	// settled has the shelves that may get no horizon any more: they have had one, or have a past.
	settled map[storage.Shelf]bool
}

func newHistory() *history {
	return &history{recorded: time.Unix(0, 0), live: map[storage.Key]bool{}, settled: map[storage.Shelf]bool{}}
}

func (h *history) add(e *entry) error {
	switch {
	case e.Resource == state.RestoreResource || e.Name == horizonName || e.Namespace == horizonName:
		return damaged("it has a record that only a running restore may write")
	case e.horizon && h.settled[e.Shelf()]:
		return damaged("the horizon of %q is out of place", e.Resource)
	case e.horizon:
		h.settled[e.Shelf()] = true
		return nil
	case e.Recorded.Before(h.recorded) || e.Valid.IsZero() || e.Valid.After(e.Recorded):
		return damaged("a change of %q has an impossible time", e.Resource)
	case e.Deleted && !h.live[e.Key]:
		return damaged("a change of %q deletes what does not exist", e.Resource)
	case h.live[e.Key]:
		h.settled[e.Shelf()] = true
	}
	if h.recorded = e.Recorded; e.Deleted {
		delete(h.live, e.Key)
	} else {
		h.live[e.Key] = true
	}
	return nil
}
