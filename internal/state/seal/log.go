package seal

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/keelson-io/keelson/storage"
)

// log seals what it writes and opens what it reads.
type log struct {
	storage.Log
	sealer *Sealer
	// loaded is the snapshot that Open took, until someone asks for one.
	loaded atomic.Pointer[snapshot]
}

// snapshot is the live versions of a log, as they are stored.
type snapshot struct {
	changes  []storage.Change
	revision int64
}

func takeSnapshot(ctx context.Context, from storage.Log) (*snapshot, error) {
	s := &snapshot{}
	var err error
	s.revision, err = from.Snapshot(ctx, func(c storage.Change) error {
		s.changes = append(s.changes, c)
		return nil
	})
	return s, err
}

func (l *log) Append(ctx context.Context, batch []storage.Txn) ([]storage.Result, error) {
	ring, err := l.sealer.usable()
	if err != nil {
		return nil, err
	}
	l.loaded.Store(nil)
	batch = slices.Clone(batch)
	for i := range batch {
		if !slices.ContainsFunc(batch[i].Changes, func(c storage.Change) bool { return ring.covers(&c) }) {
			continue
		}
		batch[i].Changes = slices.Clone(batch[i].Changes)
		for j := range batch[i].Changes {
			if c := &batch[i].Changes[j]; ring.covers(c) {
				ring.seal(c)
			}
		}
	}
	return l.Log.Append(ctx, batch)
}

func (l *log) Follow(ctx context.Context, after int64) ([]storage.Change, error) {
	changes, err := l.Log.Follow(ctx, after)
	if err != nil {
		return nil, err
	}
	shared := true
	for i := range changes {
		if err := l.sealer.notice(&changes[i]); err != nil {
			return nil, err
		}
		if !isSealed(&changes[i]) {
			continue
		}
		if shared {
			changes, shared = slices.Clone(changes), false
		}
		if err := l.sealer.open(ctx, &changes[i]); err != nil {
			return nil, err
		}
	}
	return changes, nil
}

// notice learns of new keys, and of what a replica wrote before it had learnt of them.
func (s *Sealer) notice(c *storage.Change) error {
	switch ring := s.ring.Load(); {
	case c.Resource == keyrings:
		return s.learn(c)
	case ring.exposes(c):
		s.exposed.Store(true)
	case ring.outdates(c):
		s.outdated.Store(true)
	}
	return nil
}

// Head fails on a replica that has been locked out, which thereby is not ready.
func (l *log) Head(ctx context.Context) (int64, error) {
	if _, err := l.sealer.usable(); err != nil {
		return 0, err
	}
	return l.Log.Head(ctx)
}

// Snapshot gathers before it visits, since the keyring may come last.
func (l *log) Snapshot(ctx context.Context, visit func(storage.Change) error) (revision int64, err error) {
	s := l.loaded.Swap(nil)
	if s == nil {
		if s, err = takeSnapshot(ctx, l.Log); err != nil {
			return 0, err
		}
	}
	if err := l.sealer.learnFrom(s); err != nil {
		return 0, err
	}
	for _, c := range s.changes {
		if err := l.sealer.notice(&c); err != nil {
			return 0, err
		}
		if err := l.sealer.open(ctx, &c); err != nil {
			return 0, err
		}
		if err := visit(c); err != nil {
			return 0, err
		}
	}
	return s.revision, nil
}

func (l *log) Versions(ctx context.Context, query storage.Query) ([]storage.Version, error) {
	versions, err := l.Log.Versions(ctx, query)
	if err != nil {
		return nil, err
	}
	versions = slices.Clone(versions)
	for i := range versions {
		v := &versions[i]
		if err = l.sealer.open(ctx, &v.Change); err == nil && v.Previous != nil {
			v.Previous = new(*v.Previous)
			err = l.sealer.open(ctx, v.Previous)
		}
		if err != nil {
			return nil, err
		}
	}
	return versions, nil
}

func (l *log) At(ctx context.Context, selection storage.Key, revision int64) ([]storage.Change, error) {
	changes, err := l.Log.At(ctx, selection, revision)
	if err != nil {
		return nil, err
	}
	for i := range changes {
		if err := l.sealer.open(ctx, &changes[i]); err != nil {
			return nil, err
		}
	}
	return changes, nil
}

func (l *log) Scarce() bool { return storage.Scarce(l.Log) }

// open replaces a sealed body with what it holds, and leaves any other alone.
func (s *Sealer) open(ctx context.Context, c *storage.Change) error {
	if !isSealed(c) {
		return nil
	}
	ring := s.ring.Load()
	if !slices.Contains(ring.ids, sealedWith(c)) {
		// The key is newer than what this server has read of the main log.
		err := s.catchUp(ctx)
		if err == nil {
			ring, err = s.usable()
		}
		if err != nil {
			return err
		}
	}
	i := slices.Index(ring.ids, sealedWith(c))
	if i < 0 {
		return errForeign(c)
	}
	return openChange(c, &ring.data[i])
}

func errForeign(c *storage.Change) error {
	return fmt.Errorf("%s is encrypted with a key that the main store does not have; use the stores that belong together", describe(c))
}
