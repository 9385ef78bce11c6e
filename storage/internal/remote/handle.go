// Package remote is what the drivers share whose store is a server that other processes use too: the form of
// its URL, the limit on each call, how a follower learns of changes, and how a rollback is noticed.
//
// In such a store the revisions have no gaps above its base, and each commit has a random token and names
// that of the commit before. Every call takes along the latest Position that its handle has seen, and
// the driver checks that the store's history still passes through it.
package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/internal/tail"
)

// ErrRolledBack is how a driver says that the store's history does not pass through the position given to it.
var ErrRolledBack = errors.New("it was rolled back, and has lost writes that it had acknowledged")

var (
	errClosed = fmt.Errorf("%w: it has been closed", storage.ErrUnavailable)
	errSilent = errors.New("no answer")
)

// Position is the end of a commit.
type Position struct{ Revision, Token int64 }

// Driver is what a Handle needs of its driver.
type Driver struct {
	// Name starts each error: "PostgreSQL".
	Name string
	// Read returns the first changes after a revision, and none if there are none yet.
	Read func(call *Call, after int64) ([]storage.Change, error)
	// Listen announces commits until it fails or ctx ends. It calls ready once it would
	// miss none. It returns nil if it can never work.
	Listen func(ctx context.Context, ready func(), announce func(Position)) error
	// Skip raises the base to at least a revision, if the store is still rolled back from call.Seen.
	Skip func(call *Call, base int64) error
}

// Handle is one process's use of a store.
type Handle struct {
	driver  Driver
	timeout time.Duration
	logger  *slog.Logger
	id      int32 // the upper half of its tokens

	open     context.Context
	close    context.CancelFunc
	listener sync.WaitGroup

	mu        sync.Mutex
	seen      Position
	horizon   int64 // where followers may begin, as far as is known
	announced int64
	tail      tail.Tail
	moved     chan struct{} // closed, and replaced, when a follower should look again
	followed  bool
	listening bool
}

// NewHandle returns a handle whose calls fail once the store has been silent for the timeout.
func NewHandle(driver Driver, timeout time.Duration, logger *slog.Logger) *Handle {
	h := &Handle{
		driver: driver, timeout: timeout, logger: cmp.Or(logger, slog.New(slog.DiscardHandler)),
		id: rand.Int32(), moved: make(chan struct{}),
	}
	h.open, h.close = context.WithCancel(context.Background())
	return h
}

// Close ends the calls that wait, and the listener.
func (h *Handle) Close() {
	h.mu.Lock()
	h.close()
	h.mu.Unlock()
	h.listener.Wait()
}

// NewToken returns the token for a commit.
func (h *Handle) NewToken() int64 { return int64(h.id)<<32 | int64(rand.Uint32()) }

// Owns reports whether a token came from this handle.
func (h *Handle) Owns(token int64) bool { return token>>32 == int64(h.id) }

// Call is the context of one piece of work on the store.
type Call struct {
	context.Context
	// Seen is from before the call began, so the store must have it.
	Seen Position

	watchdog *time.Timer
	timeout  time.Duration
}

// Progress gives a long call the whole timeout anew.
func (c *Call) Progress() { c.watchdog.Reset(c.timeout) }

// TimedOut reports whether the call was ended by the store's silence.
func (c *Call) TimedOut() bool { return errors.Is(context.Cause(c), errSilent) }

// Aside runs code whose time is not the store's to answer for.
func (c *Call) Aside(work func()) {
	c.watchdog.Stop()
	defer c.Progress()
	work()
}

// Do runs work within the timeout, and turns its failure into one of those that the contract knows.
func (h *Handle) Do(ctx context.Context, work func(*Call) error) error {
	seen, err := h.run(ctx, work)
	if errors.Is(err, ErrRolledBack) {
		// What is lost cannot be had back. But its revisions must not be given out again, and whoever has
		// seen them must start afresh: as after a restore, the log goes on far above them.
		const unseen = 1 << 30 // more than other replicas can have been ahead of this one
		base := max(seen.Revision+unseen, time.Now().UnixMicro())
		if _, err := h.run(ctx, func(call *Call) error { return h.driver.Skip(call, base) }); err != nil {
			return err
		}
		h.logger.Error("the store was rolled back and has lost acknowledged writes; going on from what it has",
			"store", h.driver.Name, "lostRevision", seen.Revision)
	}
	return err
}

func (h *Handle) run(ctx context.Context, work func(*Call) error) (Position, error) {
	if err := h.usable(ctx); err != nil {
		return Position{}, err
	}
	limited, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(h.open, func() { cancel(nil) })()
	h.mu.Lock()
	call := &Call{Context: limited, Seen: h.seen, watchdog: time.AfterFunc(h.timeout, func() { cancel(errSilent) }), timeout: h.timeout}
	h.mu.Unlock()
	defer call.watchdog.Stop()

	err := work(call)
	switch {
	case err == nil, errors.Is(err, storage.ErrCompacted), errors.Is(err, storage.ErrConflict):
	case h.usable(ctx) != nil:
		err = h.usable(ctx)
	case call.TimedOut():
		err = fmt.Errorf("%w: %s did not answer within %v", storage.ErrUnavailable, h.driver.Name, h.timeout)
	case errors.As(err, new(Refusal)):
		err = fmt.Errorf("%s: %w", h.driver.Name, err)
	default:
		err = fmt.Errorf("%w: %s: %w", storage.ErrUnavailable, h.driver.Name, err)
	}
	return call.Seen, err
}

func (h *Handle) usable(ctx context.Context) error {
	if h.open.Err() != nil {
		return errClosed
	}
	return ctx.Err()
}

// Refusal marks a failure to open a store that waiting will not cure, and that is so not ErrUnavailable.
type Refusal struct{ Cause error }

func (r Refusal) Error() string { return r.Cause.Error() }

// Refuse returns a Refusal.
func Refuse(format string, args ...any) error { return Refusal{fmt.Errorf(format, args...)} }

// CheckFormat refuses a store whose stamp is not the one that a driver writes.
func CheckFormat(stored, known int64) error {
	if stored < known {
		return Refuse("the store has format %d, and this Keelson reads format %d; "+
			"take a backup with the Keelson that wrote it, and run keelson restore with this one", stored, known)
	}
	if stored > known {
		return Refuse("the store has format %d, and this Keelson reads format %d; use the newer Keelson that wrote it", stored, known)
	}
	return nil
}

// IsCertificateError reports whether the server's certificate was not accepted.
func IsCertificateError(err error) bool {
	// gRPC keeps only the text of its cause.
	return err != nil && strings.Contains(err.Error(), "x509: ")
}
