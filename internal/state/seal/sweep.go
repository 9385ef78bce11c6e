package seal

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/keelson-io/keelson/storage"
)

const (
	// The author of the changes that this package makes.
	author, verb = "system:apiserver", "encrypt"

	// One write of a sweep ends at whichever of these it reaches first.
	batchChanges = 64
	batchBytes   = 512 << 10
)

// settle brings the keyring in line with the file, and the logs in line with the keyring. It costs no
// I/O if they are. Only one goroutine calls it at a time, but replicas may race: every write is conditional.
func (s *Sealer) settle(ctx context.Context, logs []*log, inUse func(context.Context, int) error) error {
	for {
		s.mu.Lock()
		ring, file, lockout := s.ring.Load(), s.file, s.lockout.Load()
		s.mu.Unlock()
		if lockout != nil {
			return *lockout
		}
		next, err := ring.following(file, s.resources)
		switch {
		case err != nil:
		case next != ring:
			err = s.replace(ctx, ring, next)
			if len(next.data) > len(ring.data) {
				s.outdated.Store(true)
			}
		case s.exposed.Load() && !ring.Exposed:
			err = s.markExposed(ctx, ring, true)
		case ring.Exposed || s.outdated.Load():
			var done bool
			if done, err = s.sweep(ctx, ring, logs, inUse); done && len(logs) < len(s.logs) {
				s.outdated.Store(true)
				return nil
			} else if done && ring.Exposed {
				err = s.markExposed(ctx, ring, false)
			}
		default:
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// replace stores a keyring in place of another, unless a replica was first. Either way the server then
// has the newest.
func (s *Sealer) replace(ctx context.Context, old, next *keyring) error {
	c := next.change()
	c.Revision = old.revision
	results, err := s.logs[0].Log.Append(ctx, []storage.Txn{rewrite(c)})
	if err != nil {
		return err
	}
	if errors.Is(results[0].Err, storage.ErrConflict) {
		return s.catchUp(ctx)
	} else if results[0].Err != nil {
		return results[0].Err
	}
	c.Revision = results[0].Revisions[0]
	return s.learn(&c)
}

// rewrite returns the transaction that puts c in place of the version whose revision it has.
func rewrite(c storage.Change) storage.Txn {
	return storage.Txn{
		Conditions: []storage.Condition{{Key: c.Key, Revision: c.Revision}},
		Changes:    []storage.Change{{Key: c.Key, Body: c.Body, Index: c.Index, Recorded: time.Now(), User: author, Verb: verb}},
	}
}

// sweep seals every live object with the current data key, and removes what a thief could still use: the
// past that is plain text, and the keyring as retired keys wrapped it. It is not done if another writer
// was first at some object.
func (s *Sealer) sweep(ctx context.Context, ring *keyring, logs []*log, inUse func(context.Context, int) error) (done bool, err error) {
	if s.outdated.Store(false); ring.Exposed {
		s.exposed.Store(false)
	}
	for i, l := range logs {
		if i > 0 {
			err = inUse(ctx, i)
		}
		if err == nil {
			done, err = s.reseal(ctx, l.Log, ring)
		}
		if done && err == nil {
			err = s.purge(ctx, l.Log, ring)
		}
		if !done || err != nil {
			s.outdated.Store(true)
			return false, err
		}
	}
	return true, nil
}

func (s *Sealer) markExposed(ctx context.Context, ring *keyring, exposed bool) error {
	next := *ring
	next.Exposed = exposed
	return s.replace(ctx, ring, &next)
}

func (s *Sealer) reseal(ctx context.Context, l storage.Log, ring *keyring) (done bool, err error) {
	var changes []storage.Change
	_, err = l.Snapshot(ctx, func(c storage.Change) error {
		if ring.outdates(&c) {
			changes = append(changes, c)
		}
		return nil
	})
	if err != nil {
		return false, err
	}
	if len(changes) > 0 {
		s.logger.Info("encrypting stored objects with the current key", "objects", len(changes))
	}
	for done = true; len(changes) > 0; {
		var batch []storage.Txn
		for size := 0; len(changes) > 0 && len(batch) < batchChanges && size < batchBytes; changes = changes[1:] {
			c := changes[0]
			if err := s.open(ctx, &c); err != nil {
				return false, err
			}
			if ring.exposes(&changes[0]) && !ring.Exposed {
				s.exposed.Store(true)
			}
			s.ring.Load().seal(&c)
			batch, size = append(batch, rewrite(c)), size+len(c.Body)
		}
		results, err := l.Append(ctx, batch)
		if err != nil {
			return false, err
		}
		for i, result := range results {
			if errors.Is(result.Err, storage.ErrConflict) {
				done = false
			} else if c := &batch[i].Changes[0]; result.Err != nil {
				return false, fmt.Errorf("%s %s/%s: %w", c.Resource, c.Namespace, c.Name, result.Err)
			}
		}
	}
	return done, nil
}

func (s *Sealer) purge(ctx context.Context, from storage.Log, ring *keyring) error {
	pasts, err := from.Shelves(ctx, storage.ShelfQuery{Workspace: storage.AllWorkspaces})
	if err != nil {
		return err
	}
	// Others would have to wait for the scrub of a shared store, so one that has never had plain text is spared it.
	scrub := ring.Exposed && !from.Shared()
	doomed := map[storage.Shelf]storage.Retention{}
	for _, past := range pasts {
		exposed := ring.Exposed && slices.Contains(ring.Resources, past.Resource)
		if exposed || past.Resource == keyrings {
			doomed[past.Shelf] = storage.Retention{}
		}
		scrub = scrub || exposed && (past.Bytes > 0 || !past.Horizon.Recorded.IsZero())
	}
	if err := from.Compact(ctx, doomed); err != nil {
		return err
	}
	if err := from.Tidy(ctx, math.MaxInt64, time.Time{}); err != nil || !scrub {
		return err
	}
	if err = from.Scrub(ctx); errors.Is(err, errors.ErrUnsupported) {
		s.logger.Warn("the store's files still have plain text from before it was encrypted", "error", err)
		return nil
	}
	return err
}
