package kind

import (
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	"k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson-io/keelson/internal/quirk"
)

// Rules is how a stored kind behaves. Every field is optional. Wherever a function takes obj and old,
// old is nil on a create, and must not be modified.
type Rules[T Object] struct {
	// ValidName checks names; the default asks for a DNS subdomain.
	ValidName validation.ValidateNameFunc
	// Default fills in absent fields, on every object that a write decodes or patches and again after
	// admission has changed one. A second run must change nothing.
	Default func(obj T)
	// Prepare sets and restores the fields that the server owns. If the kind has a "status" part, the
	// status is already empty on a create, and already old's on an update. An error is the client's answer.
	Prepare func(c *Call, obj, old T) error
	// Validate checks everything but the object's own metadata.
	Validate func(obj, old T) field.ErrorList
	// Warn returns what the client should know about a valid object.
	Warn func(obj, old T) []string
	// Commit may add writes to the transaction that creates, updates or removes an object through its
	// main resource; obj is nil when it is removed. An error is the client's answer.
	Commit func(c *Call, obj, old T) error
	// NewGeneration, if set, gives objects a generation: 1 on create, and one more whenever it returns
	// true after a write's Prepare, or a deletion begins.
	NewGeneration func(obj, old T) bool

	// Parts are subresources that show the whole object and write a part of it.
	Parts []Part[T]
	// Scale, if set, is the "scale" subresource.
	Scale *Scale[T]
	// Actions are subresources that are defined with Acting.
	Actions []*Kind
	// Streams are subresources that write their own answers.
	Streams []Stream

	// References are the fields that name other objects.
	References []Reference

	// Columns is the kind's table; the default has the name and the time of creation.
	Columns []Column[T]
	// Completed marks the table row of an object that has run to its end, by returning a reason.
	Completed func(obj T) (reason, message string)
	// Fields are what field selectors may name, besides metadata.name and metadata.namespace. Their values
	// are stored beside each object. On a converted kind use FieldAliases instead.
	Fields map[string]func(obj T) string
	// FieldAliases maps further names in field selectors to the names of the stored kind's Fields.
	FieldAliases map[string]string

	// Grace, if set, returns how many seconds an object stays after it is deleted, given what the client
	// asked for, if anything.
	Grace func(obj T, requested *int64) int64
	// Terminate changes an object as its deletion begins and it has to stay.
	Terminate func(obj T)
	// Held reports whether something besides metadata.finalizers keeps a deleted object.
	Held func(obj T) bool

	// Deprecation, if set, is a warning for every request.
	Deprecation string
	// RootOnly keeps the kind out of every workspace but the root.
	RootOnly bool
	// Hidden keeps the kind out of the API: only rules read and write its objects.
	Hidden bool

	// Traits are for the built-in kinds, and may change.
	quirk.Traits
}

// Part is a subresource, such as "status", that reads the whole object and writes only some of it.
// Its functions take the place of the kind's Prepare, Validate, Warn and Commit.
type Part[T Object] struct {
	Name string
	// Prepare restores from old what this part may not change. For "status", every top-level field but
	// metadata and status is already old's.
	Prepare  func(c *Call, obj, old T) error
	Validate func(obj, old T) field.ErrorList
	Warn     func(obj, old T) []string
	// Unowned are the dotted paths, such as "metadata.labels", that a write through this part never comes
	// to own in managedFields. For "status", "spec" is implied, as "status" is for the main resource.
	Unowned []string
	// UpdateOnly leaves out the verbs get and patch.
	UpdateOnly bool
}

// Scale maps a kind to autoscaling/v1 Scale.
type Scale[T Object] struct {
	// Path is the dotted path of the field that Set writes; the default is "spec.replicas".
	Path string

	Get func(obj T) (autoscalingv1.ScaleSpec, autoscalingv1.ScaleStatus)
	Set func(obj T, replicas int32)
}

// Part returns the part with that name, or nil.
func (r *Rules[T]) Part(name string) *Part[T] {
	for i := range r.Parts {
		if r.Parts[i].Name == name {
			return &r.Parts[i]
		}
	}
	return nil
}
