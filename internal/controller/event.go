package controller

import (
	"bytes"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/internal/skim"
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
		if skim.Members(d.scratch, d.take) && d.Type != "" && d.Object.UID != "" {
			return nil
		}
		d.wireEvent = wireEvent{}
	}
	return decode(line, &d.wireEvent)
}

// take is decode for one member. Every write of the server comes through here, and mostly has only a few plain strings to give.
func (e *wireEvent) take(name, value []byte) bool {
	switch string(name) {
	case "type":
		return takeText(value, &e.Type)
	case "object":
		return skim.Members(value, func(name, value []byte) bool { return string(name) != "metadata" || skim.Members(value, e.Object.take) })
	case "workspace":
		return takeText(value, &e.Workspace)
	case "resource":
		return takeText(value, &e.Resource)
	case "version":
		return takeText(value, &e.Version)
	case "kind":
		return takeText(value, &e.Kind)
	case "namespaced":
		return decode(value, &e.Namespaced) == nil
	case "fields":
		return decode(value, &e.Fields) == nil
	}
	return true
}

func (m *Meta) take(name, value []byte) bool {
	switch string(name) {
	case "namespace":
		return takeText(value, &m.Namespace)
	case "name":
		return takeText(value, &m.Name)
	case "uid":
		return takeText(value, &m.UID)
	case "resourceVersion":
		return takeText(value, &m.ResourceVersion)
	case "creationTimestamp":
		return m.Created.UnmarshalJSON(value) == nil
	case "deletionTimestamp":
		return decode(value, &m.Deletion) == nil
	case "finalizers":
		return decode(value, &m.Finalizers) == nil
	case "ownerReferences":
		return decode(value, &m.Owners) == nil
	}
	return true
}

func takeText[T ~string](value []byte, into *T) bool {
	if content := len(value) - len(`""`); value[0] == '"' && skim.Plain(value[1:]) == content {
		*into = T(value[1 : 1+content])
		return true
	}
	return decode(value, into) == nil
}
