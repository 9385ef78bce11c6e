// Package delegate is the API by which the server of one group registers, keeps its objects in this server's store,
// and has its writes admitted. Package kindserver is its client.
//
// Every route is a POST below Prefix and the group's name, so a role that allows those paths confines its holder to
// that group, and no role that only reads paths, or that has every right on the group's resources, reaches them.
//
// To the rest of this server the group's objects are those of custom kinds with no schema. That is what puts them in
// backups, history, quota and the controllers' sight, under the same keys and revisions as on every other rung.
package delegate

import (
	"encoding/json"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/kind"
)

const (
	// Prefix is followed by a group, a slash and a route. Its "v1" is the version of all in this file.
	Prefix = "/keelson/v1/servers/"
	// ConvertPath is where the server of a group answers ConversionReviews.
	ConvertPath = "/convert"
)

// Place is where the server of a group is reached: at a host, or else behind a Service that exists.
type Place struct {
	Host      string `json:"host,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Service   string `json:"service,omitempty"`
	Port      int32  `json:"port"`
}

// Enrollment is the body of "certify", which answers with Trust.
type Enrollment struct {
	Place Place `json:"place"`
	// Request is a certificate request in DER. Only its key counts.
	Request []byte `json:"request"`
}

// Trust holds, in PEM, a serving certificate, and the authority of the certificate that requests will come with.
type Trust struct {
	Certificate []byte `json:"certificate"`
	FrontProxy  []byte `json:"frontProxy"`
}

// Registration is the body of "register".
type Registration struct {
	Place     Place      `json:"place"`
	Versions  []string   `json:"versions"`
	Resources []Resource `json:"resources"`
}

// Resource is one that keeps objects.
type Resource struct {
	Names      apiextensionsv1.CustomResourceDefinitionNames `json:"names"`
	Namespaced bool                                          `json:"namespaced"`
	// Versions starts with the one in which objects are stored.
	Versions   []string         `json:"versions"`
	References []kind.Reference `json:"references,omitempty"`
}

// Query is the body of "snapshot" and "changes".
type Query struct {
	Plurals []string `json:"plurals"`
	After   int64    `json:"after,omitempty"`
	// Wait lets the server wait a while for a change.
	Wait bool `json:"wait,omitempty"`
}

// Batch answers a Query with all the changes that it asks for up to a revision. That of "snapshot" has none, and is
// followed by Count changes as JSON values of their own.
type Batch struct {
	Head    int64    `json:"head"`
	Through int64    `json:"through"`
	Changes []Change `json:"changes,omitempty"`
	Count   int      `json:"count,omitempty"`
	// Compacted is set instead if some of the changes are no longer kept.
	Compacted bool `json:"compacted,omitempty"`
}

// Key names one version of an object of the group, or with revision 0 its absence.
type Key struct {
	Plural    string `json:"plural"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	Revision  int64  `json:"revision,omitempty"`
}

// Change is a new version of an object, or with no content its deletion.
type Change struct {
	Key
	Content *state.Content `json:"content,omitempty"`
	// Only a Recollection has the rest. An erased version has no content either.
	Previous *Change   `json:"previous,omitempty"`
	Recorded time.Time `json:"recorded,omitzero"`
	Erased   bool      `json:"erased,omitempty"`
}

// Question is the body of "past". With a Time it asks for the head as it was then. With a Limit it asks for the first
// changes from After up to the Key's revision, and otherwise for what was live at that. An empty name or namespace is all.
type Question struct {
	Key
	After int64     `json:"after,omitempty"`
	Limit int       `json:"limit,omitempty"`
	Time  time.Time `json:"time,omitzero"`
}

// Recollection answers a Question with changes, or with a moment. If Compacted is set, that is the horizon.
type Recollection struct {
	Changes   []Change  `json:"changes,omitempty"`
	Revision  int64     `json:"revision,omitempty"`
	Recorded  time.Time `json:"recorded,omitzero"`
	Compacted bool      `json:"compacted,omitempty"`
}

// Txn is an item in the body of "append", which answers with a Result for each.
type Txn struct {
	Conditions []Key    `json:"conditions"`
	Changes    []Change `json:"changes"`
	// The rest goes into the history.
	User        string    `json:"user"`
	Verb        string    `json:"verb"`
	Subresource string    `json:"subresource,omitempty"`
	Valid       time.Time `json:"valid,omitzero"`
}

// Result is the outcome of a Txn: a revision, a conflict, or the Status that the client is to get.
type Result struct {
	// Revision is that of the last change, or a later one if that is a deletion.
	Revision int64          `json:"revision,omitempty"`
	Conflict bool           `json:"conflict,omitempty"`
	Refusal  *metav1.Status `json:"refusal,omitempty"`
}

// Verdict answers "mutate" and "validate", whose body is an AdmissionRequest.
type Verdict struct {
	// Object is set if admission has changed it.
	Object   json.RawMessage `json:"object,omitempty"`
	Warnings []string        `json:"warnings,omitempty"`
	Refusal  *metav1.Status  `json:"refusal,omitempty"`
}
