// Package graph follows references and owners from one object, through the public API and as the caller. Its result
// is plain data, for a terminal, a drawing or a browser.
//
// An edge points down: from an owner to its dependent, or from a referrer to its target. A graph has all that lies
// below the first object and all that lies above it. It does not turn round, for then one shared service account would
// bring in a whole namespace.
package graph

import "time"

// Graph is an object with its surroundings.
type Graph struct {
	// Root is the ID of the object that was asked for.
	Root string `json:"root"`
	// Nodes are in the order in which they were found, the root first.
	Nodes []*Node `json:"nodes"`
	Edges []*Edge `json:"edges"`
	// Notes say in words what the graph may lack.
	Notes []string `json:"notes,omitempty"`
}

// State is what came of reading an object.
type State string

// The states.
const (
	// Present is an object that was read.
	Present State = "present"
	// Dangling is one that is named but does not exist, or whose resource does not.
	Dangling State = "dangling"
	// Forbidden is one that the caller may not read. It may or may not exist.
	Forbidden State = "forbidden"
	// Unreadable is one that could not be read for another reason.
	Unreadable State = "unreadable"
)

// Node is an object, or a name for which none could be read.
type Node struct {
	// ID is unique within the graph.
	ID    string `json:"id"`
	Group string `json:"group,omitempty"`
	// Resource is empty for a kind that the server does not have, and Kind for such a resource.
	Resource  string `json:"resource,omitempty"`
	Kind      string `json:"kind,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	UID       string `json:"uid,omitempty"`

	State State `json:"state"`
	// Reason explains a state other than Present.
	Reason string `json:"reason,omitempty"`
	// Broken is set for an object that has failed or has a failing condition, or that dangles and is needed.
	Broken     bool        `json:"broken,omitempty"`
	Phase      string      `json:"phase,omitempty"`
	Deleting   bool        `json:"deleting,omitempty"`
	Conditions []Condition `json:"conditions,omitempty"`
	// Warnings are the latest, newest first.
	Warnings []Warning `json:"warnings,omitempty"`
	// Cut is set if a limit kept some of its edges from being followed.
	Cut bool `json:"cut,omitempty"`
}

// Condition is one of an object's status.conditions.
type Condition struct {
	Type    string `json:"type"`
	Status  string `json:"status"`
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
	// Failing is set if the type is a known one, and its status is the bad one.
	Failing bool `json:"failing,omitempty"`
}

// Warning is an Event of that type.
type Warning struct {
	Reason  string    `json:"reason"`
	Message string    `json:"message"`
	Count   int32     `json:"count"`
	Last    time.Time `json:"last"`
}

// Relation is what an edge's first object is to its second.
type Relation string

// The relations.
const (
	Owns   Relation = "owns"
	Refers Relation = "refers"
)

// Edge joins two nodes, by their IDs.
type Edge struct {
	From     string   `json:"from"`
	To       string   `json:"to"`
	Relation Relation `json:"relation"`
	// Fields are where the first object names the second.
	Fields []string `json:"fields,omitempty"`
	// Optional is set if each of them says that the second may be missing.
	Optional bool `json:"optional,omitempty"`
}
