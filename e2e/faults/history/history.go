// Package history checks what clients of the API saw against the guarantees of docs/guarantees.md. It knows
// nothing of servers or stores: only requests, answers and events. Only tests import it.
//
// It relies on the clients never writing one value twice, so that a value names the write that made it.
package history

import (
	"fmt"
	"time"
)

// Verb is the kind of a request to one object.
type Verb string

// The verbs. An Update, and a Delete with Expect, is conditional.
const (
	Get    Verb = "get"
	Create Verb = "create"
	Update Verb = "update"
	Patch  Verb = "patch"
	Delete Verb = "delete"
)

// Outcome is how a request ended.
type Outcome string

// The outcomes. A write that is Unknown takes effect at any later time, or never.
const (
	OK            Outcome = "OK"
	NotFound      Outcome = "NotFound"
	AlreadyExists Outcome = "AlreadyExists"
	Conflict      Outcome = "Conflict"
	Unknown       Outcome = "Unknown"
)

// Version is an object as the server showed it.
type Version struct {
	Key, Value string
	Revision   int64
}

// Operation is one request to one object, with its answer.
type Operation struct {
	Verb Verb
	// Version has the value that was written or read, and the revision if the answer told one.
	Version
	// Expect is the value of the version whose revision the request was conditional on.
	Expect  string
	Outcome Outcome
	// Call and Return are on one clock for all clients.
	Call, Return time.Duration
}

// List is the answer to a consistent list, all pages together.
type List struct {
	Revision int64
	Items    []Version
	Call     time.Duration
}

// The types of events.
const (
	Added    = "ADDED"
	Modified = "MODIFIED"
	Deleted  = "DELETED"
	Bookmark = "BOOKMARK"
)

// Event is one event of a watch. A bookmark has only a revision.
type Event struct {
	Type string
	Version
}

// Watch is what one watch request delivered, however it ended.
type Watch struct {
	After  int64
	Events []Event
}

// History is all that the clients of one collection saw, which no one else has written to.
type History struct {
	Operations []Operation
	Lists      []List
	Watches    []Watch
}

// Guarantee is the name of a promise.
type Guarantee string

// The guarantees.
const (
	Linearizable    Guarantee = "linearizable"
	Monotonic       Guarantee = "monotonic"
	Snapshot        Guarantee = "snapshot"
	Ordered         Guarantee = "ordered"
	Unique          Guarantee = "unique"
	Complete        Guarantee = "complete"
	Resumable       Guarantee = "resumable"
	HonestBookmarks Guarantee = "honest bookmarks"
	Genuine         Guarantee = "genuine"
)

// Violations has the first example of each guarantee that was broken.
type Violations map[Guarantee]string

func (v Violations) add(broken Guarantee, format string, args ...any) {
	if v[broken] == "" {
		v[broken] = fmt.Sprintf(format, args...)
	}
}

// Check returns the guarantees that a history breaks. It fails if it could not decide within the time.
func (h *History) Check(limit time.Duration) (Violations, error) {
	found := Violations{}
	known := h.changes(found)
	for _, w := range h.Watches {
		known.checkWatch(w, found)
	}
	for _, l := range h.Lists {
		known.checkList(l, found)
	}
	h.checkMonotonic(found)
	return found, h.checkLinearizable(limit, found)
}
