// Package seal encrypts chosen resources on their way into a storage.Log. It wraps the log, so a server
// without encryption runs none of it. It touches the logs and the key file.
//
// Objects are sealed with a data key. The data keys are in the keyring, a record in the main log, wrapped
// by the keys of the file. So replicas and restored stores learn them from the log, and a new file key
// takes over all of the past with one write.
package seal

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/storage"
)

const (
	// pollPeriod is how often the key file is read.
	pollPeriod = time.Second
	// settleTimeout keeps a log that does not answer from holding up the key file for ever. Progress is kept.
	settleTimeout = 5 * time.Minute
)

// Sealer holds the keys of one server.
type Sealer struct {
	path      string
	resources []string
	logger    *slog.Logger
	// logs has the main log first.
	logs []*log

	// ring is the newest keyring that could be opened.
	ring atomic.Pointer[keyring]
	// lockout says why a newer one could not, if there is one.
	lockout atomic.Pointer[error]
	// exposed is set when plain text has been seen that should be sealed, and outdated when a live object
	// may have an earlier data key.
	exposed, outdated atomic.Bool

	mu   sync.Mutex
	file fileKeys
	// stored is the newest record that is known, and revision its revision.
	stored   record
	revision int64
}

// Open checks the key file against the first of the logs, the main one, and seals what that holds of the
// resources in plain text. It writes nothing if the file's keys are wrong. The other logs need not be
// reachable: Run sees to them.
func Open(ctx context.Context, keyFile string, resources []string, logger *slog.Logger, logs ...storage.Log) (*Sealer, error) {
	file, err := readKeys(keyFile)
	if err != nil {
		return nil, err
	}
	s := &Sealer{path: keyFile, resources: resources, logger: logger, file: file}
	s.ring.Store(&keyring{})
	for _, inner := range logs {
		s.logs = append(s.logs, &log{Log: inner, sealer: s})
	}
	loaded, err := takeSnapshot(ctx, logs[0])
	if err != nil {
		return nil, fmt.Errorf("load the stored objects: %w", err)
	}
	if err := s.check(loaded); err != nil {
		return nil, err
	}
	before, untidy := s.ring.Load(), s.exposed.Load() || s.outdated.Load()
	if err := s.settle(ctx, s.logs[:1], nil); err != nil {
		return nil, fmt.Errorf("encrypt the store: %w", err)
	}
	if !untidy && s.ring.Load() == before {
		s.logs[0].loaded.Store(loaded)
	}
	return s, nil
}

// check makes sure that the file has the key to all that the main log holds.
func (s *Sealer) check(loaded *snapshot) error {
	// Nothing may be written to a log that a Store would refuse.
	for i := range loaded.changes {
		if c := &loaded.changes[i]; !isSealed(c) {
			if _, err := state.JSONOf(c); err != nil {
				return err
			}
		}
	}
	if err := s.learnFrom(loaded); err != nil {
		return err
	}
	if lockout := s.lockout.Load(); lockout != nil {
		return *lockout
	}
	for i := range loaded.changes {
		c := &loaded.changes[i]
		if isSealed(c) && !slices.Contains(s.ring.Load().ids, sealedWith(c)) {
			return errForeign(c)
		}
		if err := s.notice(c); err != nil {
			return err
		}
	}
	return nil
}

// Log returns the wrapper of the i'th log that Open was given.
func (s *Sealer) Log(i int) storage.Log { return s.logs[i] }

// Run follows the key file until ctx ends. Whatever is wrong with the file, the keys last read stay in use.
// It rewrites the i'th log only while inUse returns nil for it, which keeps it off another cluster's.
func (s *Sealer) Run(ctx context.Context, inUse func(ctx context.Context, i int) error) error {
	ticker := time.NewTicker(pollPeriod)
	defer ticker.Stop()
	var seen fileKeys
	var complaint string
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		// A file counts once it reads the same twice, so that one that is half written retires no key.
		file, err := readKeys(s.path)
		if err == nil && slices.Equal(file, seen) {
			err = s.adopt(file)
		}
		seen = file
		if err = errors.Join(err, s.settleAll(ctx, inUse)); err == nil {
			complaint = ""
		} else if ctx.Err() == nil && err.Error() != complaint {
			complaint = err.Error()
			s.logger.Error("cannot follow the encryption key file", "error", err)
		}
	}
}

func (s *Sealer) settleAll(ctx context.Context, inUse func(context.Context, int) error) error {
	ctx, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	return s.settle(ctx, s.logs, inUse)
}

// usable returns the keyring, unless this server's file cannot open the newest.
func (s *Sealer) usable() (*keyring, error) {
	if s.lockout.Load() != nil {
		// Clients read this. The log has the file's name and the keys' ids.
		return nil, fmt.Errorf("%w: this server's encryption key file lacks the store's key", storage.ErrUnavailable)
	}
	return s.ring.Load(), nil
}

// adopt takes on the keys that the file has now.
func (s *Sealer) adopt(file fileKeys) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if slices.Equal(file, s.file) {
		return nil
	}
	// A lone server can go from one key straight to another, since it has the data keys in memory. Among
	// replicas that would lock the others out.
	if _, err := s.stored.open(file, s.revision); err != nil && s.logs[0].Shared() {
		return s.aboutFile(err)
	}
	if s.file = file; s.lockout.Load() != nil {
		return s.unlock()
	}
	return nil
}

func (s *Sealer) aboutFile(err error) error {
	return fmt.Errorf("the encryption key file %q is wrong: %w", s.path, err)
}

// learn takes note of a version of the keyring.
func (s *Sealer) learn(c *storage.Change) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.Key != keyringKey() || c.Revision <= s.revision {
		return nil
	}
	if c.Deleted {
		return errDamaged
	}
	stored, err := parseRecord(c)
	if err != nil {
		return err
	}
	s.stored, s.revision = stored, c.Revision
	return s.unlock()
}

// unlock opens the newest record. The caller holds mu.
func (s *Sealer) unlock() error {
	ring, err := s.stored.open(s.file, s.revision)
	if errors.Is(err, errWrongKey) {
		// The file may have got the key since Run last read it.
		file, _ := readKeys(s.path)
		if opened, openErr := s.stored.open(file, s.revision); openErr == nil {
			s.file, ring, err = file, opened, nil
		}
	}
	if errors.Is(err, errWrongKey) {
		s.lockout.Store(new(s.aboutFile(err)))
		return nil
	}
	if err != nil {
		return err
	}
	if before := s.ring.Swap(ring); before.revision > 0 && !slices.Equal(before.fileKeyIDs(), ring.fileKeyIDs()) {
		s.logger.Info("the store's encryption keys have changed", "keys", ring.fileKeyIDs())
	}
	s.lockout.Store(nil)
	return nil
}

func (s *Sealer) learnFrom(loaded *snapshot) error {
	if i := slices.IndexFunc(loaded.changes, func(c storage.Change) bool { return c.Key == keyringKey() }); i >= 0 {
		return s.learn(&loaded.changes[i])
	}
	return nil
}

// catchUp learns the keyring that the main log has now.
func (s *Sealer) catchUp(ctx context.Context) error {
	main := s.logs[0].Log
	head, err := main.Head(ctx)
	if err != nil {
		return err
	}
	s.mu.Lock()
	query := storage.Query{Scope: keyringKey().Scope, After: s.revision, Through: head, Limit: 16}
	s.mu.Unlock()
	for query.After < head {
		versions, err := main.Versions(ctx, query)
		if errors.Is(err, storage.ErrCompacted) {
			loaded, err := takeSnapshot(ctx, main)
			if err != nil {
				return err
			}
			return s.learnFrom(loaded)
		}
		if err != nil || len(versions) == 0 {
			return err
		}
		last := &versions[len(versions)-1].Change
		if err := s.learn(last); err != nil {
			return err
		}
		query.After = last.Revision
	}
	return nil
}
