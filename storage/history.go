package storage

import (
	"context"
	"fmt"
	"time"
)

// History is the part of a Log that deals with its past: every version that is no longer live, and every deletion.
//
// Each shelf has a horizon: the last change whose Previous version was dropped by Compact. A read that starts
// below the horizon of a shelf that it covers gets a *CompactedError.
type History interface {
	// Versions returns the first changes that the query selects, oldest first. It may return fewer than
	// Limit to bound its memory, but returns none only if there are none.
	Versions(ctx context.Context, query Query) ([]Version, error)

	// At returns the versions that were live at a revision, in any order: that of one key, or without a Name those
	// of a namespace, or without a Namespace either those of a scope. Its cost does not grow with the past.
	At(ctx context.Context, selection Key, revision int64) ([]Change, error)

	// When completes a moment. Given a Revision, it adds when that was recorded. Given only a time, it returns
	// the head as it was then. It goes no further than the head, and fails with a *CompactedError below the log's
	// first head, and before the times that Tidy has kept. Among changes that Compact has dropped, it may be off by less than
	// a second: the time may be earlier and the head later, though never at or past a change that is kept, or a horizon.
	When(ctx context.Context, moment Moment) (Moment, error)

	// Shelves describes the shelves that have had a change and are not forgotten, in any order.
	Shelves(ctx context.Context, query ShelfQuery) ([]Past, error)

	// Compact drops from each of the shelves the past that its retention does not keep, and advances its horizon.
	// It never drops a live version, works in steps so that Append goes on, and disturbs no follower.
	Compact(ctx context.Context, retention map[Shelf]Retention) error

	// Purge erases the versions of a key that were replaced or deleted by a revision, which must have been followed
	// as for Tidy. They stay in the past as Erased, so no horizon moves.
	Purge(ctx context.Context, key Key, followed int64) error

	// Tidy compresses the past, and frees what only a follower below the given revision could still need. It may
	// forget when the revisions before a time were recorded. Until it is called, the past takes its full size.
	Tidy(ctx context.Context, followed int64, since time.Time) error

	// Scrub removes from the store's files all traces of what Purge has erased, and of what Compact has dropped and
	// Tidy has then freed. Other calls may have to wait for it. If the store does not let it, the error
	// matches errors.ErrUnsupported and says what is left to do.
	Scrub(ctx context.Context) error
}

// Moment is a point of the log. Recorded is the time of the last change up to Revision, and zero if there is none.
type Moment struct {
	Revision int64
	Recorded time.Time
}

// Shelf is the keys of one scope in one namespace. The past is counted and compacted per shelf.
type Shelf struct {
	Scope
	Namespace string
}

// Shelf returns the shelf that a key is on.
func (k Key) Shelf() Shelf { return Shelf{Scope: k.Scope, Namespace: k.Namespace} }

// Forgotten is the Namespace of a shelf without keys, which stands for the shelves of its scope that Compact
// has forgotten. It has the highest of their horizons, and that holds for every shelf of the scope.
const Forgotten = "\x00forgotten"

// CompactedError is ErrCompacted together with the earliest moment for which there is an answer. Its Shelf is
// what the read covered: without a Namespace a whole scope, and if zero the whole log.
type CompactedError struct {
	Shelf
	Horizon Moment
}

func (e *CompactedError) Error() string {
	text := fmt.Sprintf("%v: the past is kept from revision %d", ErrCompacted, e.Horizon.Revision)
	if !e.Horizon.Recorded.IsZero() {
		text += ", recorded at " + e.Horizon.Recorded.Format(time.RFC3339Nano)
	}
	return text
}

func (e *CompactedError) Unwrap() error { return ErrCompacted }

// Query selects the changes of one scope whose revisions lie in (After, Through].
type Query struct {
	Scope
	// With a Name the query is for one key, and with only a Namespace for that.
	Namespace, Name string
	After, Through  int64
	// BackdatedTo, if set, leaves only the changes that were valid by then but recorded later. With the versions that
	// were live then, they give the state in valid time. The others add nothing to the query's cost.
	BackdatedTo time.Time
	// Limit is the most versions to return, and is positive.
	Limit int
}

// Version is a change together with what it replaced.
type Version struct {
	Change
	// Previous is the version of the key that was live until this change, or nil if there was none.
	Previous *Change
}

// AllWorkspaces stands for every workspace in a ShelfQuery.
const AllWorkspaces = -1

// ShelfQuery selects the shelves of a workspace.
type ShelfQuery struct {
	Workspace int64
	// Trimmable leaves out Forgotten and the shelves that have live keys and no past, at next to no cost.
	Trimmable bool
}

// Past describes a shelf.
type Past struct {
	Shelf
	// Horizon is the shelf's own. That of Forgotten may be higher.
	Horizon Moment
	// Last is the revision of its latest change, and Live the number of its live keys.
	Last, Live int64
	// Bytes is the size of its past, counted by Size, and Oldest when the first of that became past.
	Bytes  int64
	Oldest time.Time
}

// Retention says how much of a shelf's past to keep. It is dropped in the order in which it became past, until
// both limits hold.
type Retention struct {
	// Since drops what became past by a change that was recorded before this time.
	Since time.Time
	// Bytes is the most that the past may take, counted by Size.
	Bytes int64
	// Forget gives a shelf that then holds nothing, and has had no change since that time, over to Forgotten. So
	// namespaces that come and go leave nothing behind. The scope's other shelves must have no need of anything older.
	Forget bool
	// Erase removes a shelf that then holds nothing together with its horizon, as if it had never been. It is
	// for a workspace that nobody will ask about again.
	Erase bool
}

// Exceeds reports whether Compact would do anything to the shelf.
func (p *Past) Exceeds(keep Retention) bool {
	if p.Bytes > 0 {
		return p.Bytes > keep.Bytes || p.Oldest.Before(keep.Since)
	}
	return p.Live == 0 && (keep.Erase || keep.Forget && p.Namespace != Forgotten && p.Horizon.Recorded.Before(keep.Since))
}

// Scarce reports whether a log has little room, so that a server should keep little of its past. Such a log has
// a method Scarce that returns true.
func Scarce(log Log) bool {
	known, ok := log.(interface{ Scarce() bool })
	return ok && known.Scarce()
}
