// Package change is what the history API says, for its server and its clients alike: the paths, the form of a
// change, and which fields differ between two versions of an object.
package change

import (
	"encoding/json"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The routes, below a workspace's prefix.
const (
	HistoryPath = "/keelson/v1/history"
	PurgePath   = "/keelson/v1/purge"
)

// The causes in the Status of a question that the past can no longer answer. Its code is 410.
const (
	// CauseHorizon has as its message the earliest moment that can be asked for.
	CauseHorizon metav1.CauseType = "Horizon"
	// CausePurged has as its message the NAMESPACE/NAME of an object whose past was erased.
	CausePurged metav1.CauseType = "Purged"
)

// Type is what a change did to its object.
type Type string

// The types of change.
const (
	Created Type = "Created"
	Updated Type = "Updated"
	Deleted Type = "Deleted"
	// Earliest is that of an object's first version that is still kept, if that did not create it.
	Earliest Type = "Earliest"
)

// Difference is how one object differs between two moments.
type Difference struct {
	Type Type `json:"type"`
	// Resource is the plural, then a dot and the group if there is one.
	Resource  string `json:"resource"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	// Fields has the first paths that differ in an update, and MoreFields counts the others.
	Fields     []string `json:"fields,omitempty"`
	MoreFields int      `json:"moreFields,omitempty"`
	// Before and After are whole objects.
	Before json.RawMessage `json:"before,omitempty"`
	After  json.RawMessage `json:"after,omitempty"`
}

// Change is one write to one object.
type Change struct {
	// Revision is left out for a resource in a store of its own, whose revisions are no moments of the cluster.
	Revision    int64     `json:"revision,omitempty,string"`
	Recorded    time.Time `json:"recorded"`
	Valid       time.Time `json:"valid"`
	User        string    `json:"user"`
	Verb        string    `json:"verb"`
	Subresource string    `json:"subresource,omitempty"`
	// Purged is set if a side of the change has been erased. It then has no Fields.
	Purged bool `json:"purged,omitempty"`
	Difference
}

// Moment is a point in the past. Time is zero if nothing had been recorded by then.
type Moment struct {
	Revision int64     `json:"revision,omitempty,string"`
	Time     time.Time `json:"time,omitzero"`
}

// List is one page of changes, oldest first.
type List struct {
	metav1.TypeMeta
	Metadata metav1.ListMeta `json:"metadata"`
	// Horizon is set on a first page if earlier changes are no longer kept.
	Horizon *Moment `json:"horizon,omitempty"`
	// Restricted is set on a feed that leaves out resources whose past the user may not read.
	Restricted bool `json:"restricted,omitempty"`
	// More is set if the next page is there already.
	More  bool     `json:"more,omitempty"`
	Items []Change `json:"items"`
}

// NewList returns a list without items.
func NewList() *List {
	return &List{TypeMeta: metav1.TypeMeta{APIVersion: "keelson.dev/v1", Kind: "ChangeList"}, Items: []Change{}}
}

// Fleeting reports whether a resource's past is kept for minutes only. What covers all resources leaves these out.
func Fleeting(resource string) bool {
	return resource == "events" || resource == "events.events.k8s.io" || resource == "leases.coordination.k8s.io"
}

// Purged is the answer to a purge.
type Purged struct {
	Resource  string `json:"resource"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	// Exists is set if the object has a present version, which a purge leaves.
	Exists bool `json:"exists"`
	// Known is set if any change to it is on record.
	Known bool `json:"known"`
	// Warning says what is left to do if the store did not let the server remove the traces from its files.
	Warning string `json:"warning,omitempty"`
}
