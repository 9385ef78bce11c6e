// Package storage is the contract between Keelson and the place that keeps its data: one ordered,
// durable log of changes. It knows no Kubernetes type, and a driver holds no selector, paging or
// watch logic. Package storagetest holds every driver to this contract.
package storage

import (
	"context"
	"errors"
	"time"
)

// Every failure of an open Log matches one of these under errors.Is, or is the context's own error.
var (
	// ErrConflict means that a condition of a transaction did not hold, and nothing of it was written.
	ErrConflict = errors.New("a key has changed since it was read")
	// ErrCompacted means that the answer would need changes that compaction has removed.
	ErrCompacted = errors.New("the revision has been compacted")
	// ErrUnavailable means that the store cannot answer now. After it, the outcome of a write is unknown.
	ErrUnavailable = errors.New("the store is unavailable")
	// ErrTooLarge means that a transaction is more than the store can hold, and nothing of it was written.
	ErrTooLarge = errors.New("the write is too large for the store")
)

// Scope is one resource of one workspace.
type Scope struct {
	// Workspace is an id that is never used again. The root workspace is 0.
	Workspace int64
	// Resource is the plural, then a dot and the group if there is one: "pods", "deployments.apps".
	Resource string
}

// Key names one object. A driver treats its strings as plain bytes.
type Key struct {
	Scope
	Namespace string
	Name      string
}

// Change is one entry of the log: a new version of a key, or its deletion.
//
// Once handed to a Log or returned by one, Body and Index are shared and must not be modified.
type Change struct {
	Key
	// Revision is assigned by Append. It is unique and increases along the log; there may be gaps.
	Revision int64
	// Deleted marks a deletion, which has no Body and no Index.
	Deleted bool
	// Erased marks a version whose Body and Index are gone, because its key was purged. A live version is never erased.
	Erased bool
	// Body is the object, and Index the few values that selectors need. Both are opaque to a driver.
	Body, Index []byte
	// Recorded is when the change was made, and Valid from when it held in the world. Both are kept to
	// the microsecond. Append raises Recorded where needed, so that it never decreases along the log,
	// and sets a Valid that is zero or later than that to Recorded.
	Recorded, Valid time.Time
	// User and Verb say who made the change, and by which kind of request. Subresource is the part of the
	// object that the request was for, such as "status", or empty for the whole.
	User, Verb, Subresource string
}

// Size is what a change counts for in a Retention: its variable parts before compression, and a fixed overhead.
func (c *Change) Size() int64 {
	const overhead = 64
	return int64(overhead + len(c.Namespace) + len(c.Name) + len(c.Body) + len(c.Index) + len(c.User) + len(c.Verb) + len(c.Subresource))
}

// Condition holds if the live version of Key has this Revision, or, with 0, if there is none.
type Condition struct {
	Key
	Revision int64
}

// Txn writes all of its Changes, in order, if all of its Conditions hold, and otherwise nothing.
// It has at least one change, changes no key twice, and has a condition on every key that it changes.
// It deletes only keys that it requires to exist. Further conditions may name keys that it only read.
type Txn struct {
	Conditions []Condition
	Changes    []Change
}

// Result is the outcome of one Txn.
type Result struct {
	// Revisions has one revision for each change, unless Err is set.
	Revisions []int64
	// Err is nil, ErrConflict or ErrTooLarge. Every store takes a transaction of 1 MiB, and one of 1,000 small changes.
	Err error
}

// Log is an ordered, durable log of changes. It is safe for concurrent use. No method shows a change
// before it is durable, and none ever shows a hole.
//
// A log that starts above revision 0 treats its first head as the horizon of every shelf.
type Log interface {
	History

	// Append runs independent transactions in order, each seeing the effect of those before it, and
	// makes them durable together. It returns one result for each. If it returns an error instead, any
	// of them may have been written, each whole or not at all, and Follow will show which.
	Append(ctx context.Context, batch []Txn) ([]Result, error)

	// Follow waits until the log has changes after the revision, and returns the first of them in order.
	// It may stop short of the head, but never within a transaction. The caller must not modify the slice.
	// Changes that this process appended a moment ago come without a read from the store.
	// It fails with ErrCompacted below the highest revision that Tidy or Purge was told has been followed.
	Follow(ctx context.Context, after int64) ([]Change, error)

	// Head returns the revision of the latest durable change, also if that has since been compacted.
	Head(ctx context.Context) (int64, error)

	// Snapshot visits the live version of every key, in any order, and returns the revision at which
	// they were all live. Its cost does not grow with the past. It stops at the first error of visit,
	// which must not call the Log, and returns that error.
	Snapshot(ctx context.Context, visit func(Change) error) (int64, error)

	// Rebase makes a log that holds nothing, no live version and no past, start anew at or above the revision,
	// durably: that is then its Head and the horizon of every shelf, and Recorded may begin at any time. It never
	// lowers the Head, and may be repeated. On a log that holds something it fails with ErrConflict.
	Rebase(ctx context.Context, revision int64) error

	// Shared reports whether other servers may be using the same store. If not, this one need not
	// coordinate with any.
	Shared() bool

	// Close releases the store. Calls that wait, and later ones, fail with ErrUnavailable.
	Close() error
}
