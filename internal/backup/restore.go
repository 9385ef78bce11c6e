package backup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/keelson-io/keelson/storage"
)

var errNotEmpty = errors.New("it is not empty; pick a new data directory, database or prefix")

// Options are what Restore and Migrate need besides the stores.
type Options struct {
	// Scratch is the folder for scratch files, or "" for the system's.
	Scratch  string
	Progress Progress
}

// Restore writes a backup into empty stores, reads it back and compares. Each change keeps its order, times,
// user and verb, and gets a revision above both the backup's and the clock's microseconds: the server that made
// the backup may have gone on, but not as fast as the clock.
//
// Until Restore has succeeded no server starts on the stores, and calling it again goes on where it stopped.
func (b *Backup) Restore(ctx context.Context, into Stores, options Options) error {
	return b.restore(ctx, into, options, nil)
}

// restore is a migration if it is given a way to check the source. That is asked last, when only the markers are left.
func (b *Backup) restore(ctx context.Context, into Stores, options Options, checkSource func() error) error {
	sections, err := b.arrange(ctx, into)
	if err != nil {
		return err
	}
	migration := checkSource != nil
	// The main store is the first to get its marker and the last to lose it, so it speaks for all.
	var mainLast []*target
	for _, s := range sections {
		r := replay{log: into[s.store], marker: marker{Format: format, Migration: migration}, live: map[storage.Key]int64{}}
		mainLast = append(mainLast, &target{section: s, replay: r, scratch: options.Scratch})
	}
	mainFirst := slices.Clone(mainLast)
	slices.Reverse(mainFirst)
	each := func(targets []*target, step func(*target) error) error {
		for _, t := range targets {
			if t.finished {
				continue
			}
			if err := step(t); err != nil {
				return fmt.Errorf("restore %s: %w", describeStore(t.store), err)
			}
		}
		return nil
	}
	if err := each(mainFirst, func(t *target) error { return t.inspect(ctx, mainFirst[0].begun) }); err != nil {
		return err
	}
	var done, total int64
	for _, t := range mainFirst {
		if !t.finished {
			total += t.changes
		}
	}
	advance := func() {
		done++
		options.Progress(done, total)
	}
	for _, step := range []func(*target) error{
		func(t *target) error { return t.begin(ctx) },
		func(t *target) error { return t.run(ctx, &t.section, advance) },
		func(t *target) error { return t.compare(ctx) },
	} {
		if err := each(mainFirst, step); err != nil {
			return err
		}
	}
	if migration {
		if err := checkSource(); err != nil {
			return err
		}
	}
	return each(mainLast, func(t *target) error { return t.finish(ctx) })
}

// target is one store, with the section that it is to hold.
type target struct {
	section
	replay
	scratch string
	// begun is set if an earlier run has left its marker, and finished if it has already removed that.
	begun, finished bool
	// outdated is set if what an earlier run has left is to be thrown away.
	outdated bool
}

// inspect refuses a store that is neither empty nor left by an earlier run of the same command. It writes nothing.
func (t *target) inspect(ctx context.Context, mainBegun bool) error {
	digest, changes, err := digestOf(ctx, t.entries)
	if err != nil {
		return err
	}
	t.changes, t.marker.Digest = changes, digest
	pasts, err := t.log.Shelves(ctx, storage.ShelfQuery{Workspace: storage.AllWorkspaces})
	if err != nil || len(pasts) == 0 {
		return err
	}
	if !slices.ContainsFunc(pasts, func(p storage.Past) bool { return p.Scope == markerKey().Scope }) {
		return errNotEmpty
	}
	var found marker
	_, err = t.log.Snapshot(ctx, func(c storage.Change) error {
		if t.live[c.Key] = c.Revision; c.Key != markerKey() {
			return nil
		}
		t.begun = true
		return json.Unmarshal(c.Body, &found)
	})
	switch {
	case err != nil:
		return err
	case t.begun && found.Format == format && found.Digest == digest:
		t.marker = found
		return nil
	case t.begun && found.Format == format && found.Migration && t.marker.Migration, len(t.live) == 0:
		// The source has changed since. With nothing live, an earlier run stopped just as it had emptied the store.
		t.outdated = true
		return nil
	case t.begun:
		return errors.New("it holds an unfinished restore of other content, or by another release; finish that one, or empty the store")
	case !mainBegun:
		return errNotEmpty
	}
	if t.finished, err = t.matches(ctx); err == nil && !t.finished {
		return errNotEmpty
	}
	return err
}

func (t *target) begin(ctx context.Context) error {
	if t.outdated {
		if err := t.empty(ctx); err != nil {
			return err
		}
	} else if t.begun {
		return nil
	}
	// A watch may start at the base itself, so that too must be a revision that no client has seen.
	err := t.log.Rebase(ctx, max(t.head, time.Now().UnixMicro())+1)
	if errors.Is(err, storage.ErrConflict) {
		return errNotEmpty
	} else if err != nil {
		return err
	}
	return t.mark(ctx)
}

func (t *target) compare(ctx context.Context) error {
	same, err := t.matches(ctx)
	if err == nil && !same {
		return errors.New("it does not hold what was written to it; stop whatever else uses it, empty it, and start again")
	}
	return err
}

// matches reports whether a backup of the store would have the content of the section.
func (t *target) matches(ctx context.Context) (bool, error) {
	found, err := Capture(ctx, Stores{t.store: t.log}, t.scratch)
	if err != nil {
		return false, err
	}
	defer found.Close()
	digest, _, err := digestOf(ctx, found.sections[0].entries)
	return digest == t.marker.Digest, err
}
