package controller

import (
	"bytes"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Meta is as much of an object's metadata as the controllers need.
type Meta struct {
	Namespace       string                  `json:"namespace"`
	Name            string                  `json:"name"`
	UID             types.UID               `json:"uid"`
	ResourceVersion string                  `json:"resourceVersion"`
	Created         time.Time               `json:"creationTimestamp"`
	Deletion        *time.Time              `json:"deletionTimestamp"`
	Finalizers      []string                `json:"finalizers"`
	Owners          []metav1.OwnerReference `json:"ownerReferences"`
}

type partial struct {
	Meta `json:"metadata"`
}

// EventType says what an Event tells. A watch tells Reset, Existing for each object, Synced, and then
// changes. It starts over if it has lost its place, and ends with Reset if its resource is no longer served.
//
// Below the root, nothing is Existing: what a workspace has is Added, and its standard objects are not told of until they change.
type EventType string

// The types of event. Reset and Synced are about no object.
const (
	Reset    EventType = "RESET"
	Existing EventType = "EXISTING"
	Synced   EventType = "SYNCED"
	Added    EventType = "ADDED"
	Modified EventType = "MODIFIED"
	Deleted  EventType = "DELETED"

	bookmark EventType = "BOOKMARK"
	failure  EventType = "ERROR"
)

// Event is news of a resource.
type Event struct {
	Type     EventType
	Resource *Resource
	Meta
}

// wireEvent is one line of a watch.
type wireEvent struct {
	Type   EventType `json:"type"`
	Object partial   `json:"object"`

	// The stream of all workspaces also says where the object is, and what.
	Workspace  string            `json:"workspace"`
	Resource   string            `json:"resource"`
	Version    string            `json:"version"`
	Kind       string            `json:"kind"`
	Namespaced bool              `json:"namespaced"`
	Fields     map[string]string `json:"fields"`
}

// eventDecoder reads the lines of a metadata watch.
type eventDecoder struct {
	wireEvent
	scratch []byte
}

// read avoids even scanning managedFields, which is most of an event. A server writes metadata in the
// order of ObjectMeta, where it comes last, or by name, where it comes before the uid. So what precedes it
// is everything else if it has the uid. No string holds the marker, since a quote in a string is escaped.
func (d *eventDecoder) read(line []byte) error {
	d.wireEvent = wireEvent{}
	if head, _, found := bytes.Cut(line, []byte(`,"managedFields":[`)); found {
		d.scratch = append(append(d.scratch[:0], head...), "}}}"...)
		if decode(d.scratch, &d.wireEvent) == nil && d.Type != "" && d.Object.UID != "" {
			return nil
		}
		d.wireEvent = wireEvent{}
	}
	return decode(line, &d.wireEvent)
}
