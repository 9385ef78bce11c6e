package backup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/storage"
)

const (
	// One transaction of a replay ends at whichever of these it reaches first. Every store takes twice as much.
	txnChanges = 500
	txnBytes   = 512 << 10

	// The log is tidied after this many writes, so that the past never takes its full size.
	tidyWrites = 8192

	// horizonName is that of no object or namespace, since none may have a slash.
	horizonName = "keelson/horizon"
)

var errRival = errors.New("something else is writing to it; stop that, and run this command again")

// marker is the record that a store has for as long as it is being restored. No server starts on such a store.
// It changes in each transaction of the replay, so it says exactly how far that has come, and fences off a second one.
type marker struct {
	Format int `json:"format"`
	// Digest is that of the section, and Writes how many of the replay's writes are in the store.
	Digest string `json:"digest"`
	Writes int64  `json:"writes"`
	// Migration says that the content is a copy of other stores, and so may be thrown away when those have moved on.
	Migration bool `json:"migration,omitempty"`
}

func markerKey() storage.Key {
	return storage.Key{Scope: storage.Scope{Resource: state.RestoreResource}, Name: "unfinished"}
}

// bookkeeping returns a change of the restore's own. Its time is so early that it raises that of no later change.
func bookkeeping(key storage.Key) storage.Change {
	return storage.Change{Key: key, Recorded: time.Unix(0, 0), Verb: "restore"}
}

// replay writes a section into a log. The writes follow from the section alone, so a second run can count off
// those that the first has done.
type replay struct {
	log    storage.Log
	marker marker
	// live has the revision that each key has in the log.
	live map[storage.Key]int64

	// passed counts the writes so far: those of an earlier run, those of this one, and the pending ones.
	passed       int64
	pending      []storage.Change
	pendingBytes int64
	// tidied is how many writes had passed when the log was last tidied.
	tidied int64
}

func (r *replay) run(ctx context.Context, s *section, advance func()) error {
	// A horizon is set at the time of the next change, so that no moment before it seems to lie after it.
	var due []storage.Shelf
	for e, err := range s.entries {
		if err != nil {
			return err
		}
		if e.horizon {
			due = append(due, e.Shelf())
			continue
		}
		if err := r.setHorizons(ctx, due, e.Recorded); err != nil {
			return err
		}
		due = nil
		if err := r.write(ctx, e.Change); err != nil {
			return err
		}
		if advance(); r.passed-r.tidied >= tidyWrites {
			if err := r.tidy(ctx); err != nil {
				return err
			}
		}
	}
	if err := r.setHorizons(ctx, due, time.Unix(0, 0)); err != nil {
		return err
	}
	if err := r.flush(ctx); err != nil {
		return err
	}
	return r.tidy(ctx)
}

// tidy need spare no follower, since no server runs on the log.
func (r *replay) tidy(ctx context.Context) error {
	r.tidied = r.passed
	return r.log.Tidy(ctx, math.MaxInt64, time.Time{})
}

// setHorizons makes the log answer "compacted" for these shelves before this point, where it would otherwise show
// states that never were. Only compaction moves a horizon, so each shelf gets a past to lose: a key that comes
// and goes. It has no other past yet. For storage.Forgotten, a whole shelf comes and goes.
func (r *replay) setHorizons(ctx context.Context, shelves []storage.Shelf, at time.Time) error {
	if len(shelves) == 0 {
		return nil
	}
	doomed := map[storage.Shelf]storage.Retention{}
	for _, deleted := range []bool{false, true} {
		for _, shelf := range shelves {
			var keep storage.Retention
			if shelf.Namespace == storage.Forgotten {
				shelf.Namespace, keep = horizonName, storage.Retention{Since: time.UnixMicro(math.MaxInt64), Forget: true}
			}
			change := bookkeeping(storage.Key{Scope: shelf.Scope, Namespace: shelf.Namespace, Name: horizonName})
			change.Recorded, change.Deleted, doomed[shelf] = at, deleted, keep
			if err := r.write(ctx, change); err != nil {
				return err
			}
		}
	}
	if r.passed < r.marker.Writes {
		return nil // An earlier run has gone on from here, and what the shelves have now is their real past.
	}
	if err := r.flush(ctx); err != nil {
		return err
	}
	return r.log.Compact(ctx, doomed)
}

func (r *replay) write(ctx context.Context, change storage.Change) error {
	if r.passed < r.marker.Writes {
		r.passed++
		return nil
	}
	repeats := slices.ContainsFunc(r.pending, func(c storage.Change) bool { return c.Key == change.Key })
	if repeats || len(r.pending) == txnChanges || r.pendingBytes+change.Size() > txnBytes {
		if err := r.flush(ctx); err != nil {
			return err
		}
	}
	change.Revision = 0
	r.passed, r.pending, r.pendingBytes = r.passed+1, append(r.pending, change), r.pendingBytes+change.Size()
	return nil
}

func (r *replay) flush(ctx context.Context) error {
	if len(r.pending) == 0 {
		return nil
	}
	return r.mark(ctx)
}

// mark stores the marker, together with the pending changes.
func (r *replay) mark(ctx context.Context) (err error) {
	r.marker.Writes = r.passed
	change := bookkeeping(markerKey())
	if change.Body, err = json.Marshal(r.marker); err != nil {
		return err
	}
	changes := append(r.pending, change) //nolint:gocritic // The log may keep the slice, so pending gives it up.
	r.pending, r.pendingBytes = nil, 0
	return r.commit(ctx, changes...)
}

// finish removes the marker, after which the store may be served.
func (r *replay) finish(ctx context.Context) error {
	change := bookkeeping(markerKey())
	change.Deleted = true
	if err := r.commit(ctx, change); err != nil {
		return err
	}
	// The restore is done whatever becomes of this: a server's own compaction would drop the same.
	_ = r.log.Compact(ctx, map[storage.Shelf]storage.Retention{change.Shelf(): {}})
	return nil
}

// empty leaves nothing in the log, so that it can be rebased. The marker goes last, and until then fits no section.
func (r *replay) empty(ctx context.Context) error {
	dropAll := func() error {
		pasts, err := r.log.Shelves(ctx, storage.ShelfQuery{Workspace: storage.AllWorkspaces, Trimmable: true})
		if err != nil {
			return err
		}
		doomed := map[storage.Shelf]storage.Retention{}
		for _, past := range pasts {
			doomed[past.Shelf] = storage.Retention{}
		}
		return r.log.Compact(ctx, doomed)
	}
	if len(r.live) == 0 {
		return dropAll()
	}
	eraser := replay{log: r.log, marker: marker{Format: format, Migration: true}, live: r.live}
	for _, key := range slices.Collect(maps.Keys(r.live)) {
		if key == markerKey() {
			continue
		}
		change := bookkeeping(key)
		change.Deleted = true
		if err := eraser.write(ctx, change); err != nil {
			return err
		}
	}
	if err := eraser.mark(ctx); err != nil {
		return err
	}
	if err := dropAll(); err != nil {
		return err
	}
	if err := eraser.finish(ctx); err != nil {
		return err
	}
	return dropAll()
}

func (r *replay) commit(ctx context.Context, changes ...storage.Change) error {
	txn := storage.Txn{Changes: changes}
	for i := range changes {
		txn.Conditions = append(txn.Conditions, storage.Condition{Key: changes[i].Key, Revision: r.live[changes[i].Key]})
	}
	results, err := r.log.Append(ctx, []storage.Txn{txn})
	if err != nil {
		return err
	}
	if err := results[0].Err; errors.Is(err, storage.ErrConflict) {
		return errRival
	} else if err != nil {
		return fmt.Errorf("write %s %s/%s: %w", changes[0].Resource, changes[0].Namespace, changes[0].Name, err)
	}
	for i := range changes {
		if r.live[changes[i].Key] = results[0].Revisions[i]; changes[i].Deleted {
			delete(r.live, changes[i].Key)
		}
	}
	return nil
}
