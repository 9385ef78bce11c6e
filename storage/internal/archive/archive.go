// Package archive is storage.History for every driver, on top of a Store: the driver's rows, and an ordered map.
//
// Append knows nothing of it. It writes each change as a row that holds the whole object and points to the
// version it replaced. Later, and a batch at a time, the archive files those rows: each becomes an entry that
// says how to undo it, which is mostly the few bytes by which the version before differs. Entries are compressed in
// blocks, by shelf. Once no follower needs them, the rows of past versions are shed. So rows are the live
// objects and the latest changes, and start-up reads nothing else.
//
// An undo rests only on the version after it, so the oldest entries can be dropped, or a key's be erased,
// without touching any other. Every chainLength'th undo of a key, and that of a deletion, is an anchor: it rests on
// nothing, and is listed by key. Any version is found by one look-up and a short walk back from there.
//
// Changes that are not filed yet are pending. Reads take them from the rows, so they need not write.
package archive

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"

	"github.com/keelson-io/keelson/storage"
)

// chainLength trades the bytes of a version against the time to read it. It is part of the drivers' formats.
const chainLength = 8

// Pointer is what a driver keeps of each live version. The zero Pointer means none.
type Pointer struct {
	Revision int64
	// Born is the revision at which the key was last created, and Depth counts its versions since, modulo chainLength.
	Born, Depth int64
	Size        int64
}

// Row is a change as Append has stored it.
type Row struct {
	storage.Change
	Previous Pointer
}

// Pointer returns what the row leaves live.
func (r *Row) Pointer() Pointer {
	switch {
	case r.Deleted:
		return Pointer{}
	case r.Previous.Revision == 0:
		return Pointer{Revision: r.Revision, Born: r.Revision, Size: r.Size()}
	}
	return Pointer{Revision: r.Revision, Born: r.Previous.Born, Depth: (r.Previous.Depth + 1) % chainLength, Size: r.Size()}
}

// Store is what a driver gives the archive. Its errors are those of the contract.
type Store interface {
	// Read runs work on a view. It may do so again, on another.
	Read(ctx context.Context, work func(View) error) error
	// Write makes the edit durable, unless the store's mark is no longer its Before. After an error that also
	// matches storage.ErrTooLarge, the archive makes its edits smaller.
	Write(ctx context.Context, edit *Edit) (written bool, _ error)
}

// View is a store while no Edit is written. It may show changes that are appended meanwhile.
type View interface {
	State() State
	// Get returns the pairs of each span, in the order of their keys.
	Get(spans []Span) ([][]Pair, error)
	// Rows returns the rows of the first of the revisions, and of at least one. They must exist.
	Rows(revisions []int64) ([]Row, error)
	// RowsAfter returns the first rows after a revision, in order, and none only if there are none.
	RowsAfter(revision int64, limit int) ([]Row, error)
	// Live returns the revision that each key has, or 0.
	Live(keys []storage.Key) ([]int64, error)
	// LiveIn returns the live revisions that a namespace, or with "" a scope, has of the keys that were born by a revision.
	LiveIn(shelf storage.Shelf, bornBy int64) ([]int64, error)
}

// State is where a store stands.
type State struct {
	// Base is the first head. Above it revisions have no gaps. Horizon is where followers may begin.
	Base, Head, Horizon int64
	// Mark is the After of the last Edit.
	Mark string
}

// Span is the keys in [From, To): all of them, or the first Limit.
type Span struct {
	From, To string
	Limit    int
}

// Pair is an element of the map.
type Pair struct {
	Key   string
	Value []byte
}

// Edit is one transaction of the archive. It puts no key twice, and none that it deletes.
type Edit struct {
	Before, After string
	Puts          []Pair
	Deletes       []Span
	// Shed are rows to remove, and Horizon is what State's becomes if it is lower.
	Shed    []int64
	Horizon int64
}

// Limits bound an Edit, for which Append may have to wait. It has at most eight operations for each change.
type Limits struct {
	Changes int
	Bytes   int64
	// InStep has Tidy file only what is followed, and so free each row as it copies it. It is for a store with one
	// follower, which is never far behind. A mass deletion would otherwise take its room twice.
	InStep bool
}

// Archive implements storage.History, but for Scrub.
type Archive struct {
	store Store
	codec codec
	// editing is held for each edit, since those of one process could only defeat each other.
	editing chan struct{}
	limits  Limits // Changes and Bytes are guarded by editing.

	mu      sync.Mutex
	pending pending
}

// New does no work: the archive keeps nothing in memory until it is asked.
func New(store Store, limits Limits) *Archive {
	return &Archive{store: store, limits: limits, editing: make(chan struct{}, 1)}
}

// edit writes what plan works out, and calls it again for as long as it reports more or another server was first.
func (a *Archive) edit(ctx context.Context, plan func(*editor) (more bool, _ error)) error {
	for {
		if again, err := a.editOnce(ctx, plan); err != nil || !again {
			return err
		}
	}
}

func (a *Archive) editOnce(ctx context.Context, plan func(*editor) (bool, error)) (again bool, _ error) {
	select {
	case a.editing <- struct{}{}:
		defer func() { <-a.editing }()
	case <-ctx.Done():
		return false, ctx.Err()
	}
	var e *editor
	err := a.view(ctx, func(r *reader) (err error) {
		e = &editor{reader: r, Edit: Edit{Before: r.state.Mark}}
		again, err = plan(e)
		return err
	})
	if err != nil || len(e.Puts)+len(e.Deletes)+len(e.Shed) == 0 && e.Horizon <= e.state.Horizon {
		return again, err
	}
	e.After = e.mark.encode(rand.Int64())
	written, err := a.store.Write(ctx, &e.Edit)
	if errors.Is(err, storage.ErrTooLarge) && a.limits.Changes > 1 {
		a.limits.Changes, a.limits.Bytes, err = a.limits.Changes/2, a.limits.Bytes/2, nil
	}
	return again || !written, err
}

// editor works out an Edit.
type editor struct {
	*reader
	Edit
	// dropped has the changes that it has taken off their shelves, but for the new horizons.
	dropped []tick
}

func (e *editor) put(key string, value []byte) { e.Puts = append(e.Puts, Pair{Key: key, Value: value}) }
func (e *editor) delete(span Span)             { e.Deletes = append(e.Deletes, span) }

func damaged(format string, args ...any) error {
	return fmt.Errorf("its history is damaged (%s); restore a backup", fmt.Sprintf(format, args...))
}
