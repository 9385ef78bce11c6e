// Package match is what all admission that users configure has in common: whether a webhook or a policy is
// for a write, the write as it then sees it, and the cache of what is derived from the objects that configure
// it. It reads the view, and reaches the rest of the server through Host.
package match

import (
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"

	"github.com/keelson-io/keelson/kind"
)

const maxNoteBytes = 10 << 10

// Host is what the server's kind.Cluster offers besides that interface, which is public and so kept small.
type Host interface {
	// Exempt is true for the server's own writes, which nothing that users configure may see.
	Exempt() bool
	// WorkspaceID says where the write is.
	WorkspaceID() int64
	// Options returns the request's CreateOptions, UpdateOptions or DeleteOptions.
	Options() runtime.Object
	// Round returns the state of this attempt's admission.
	Round() *Round
	// Yield must be called before waiting for another process. It lets other writers pass, and spares the rule
	// the request's later attempts for as long as they would show it the same.
	Yield()

	// Body returns the kind of the objects that rules see, and Versions all kinds of the request's resource.
	Body() *kind.Kind
	Versions() []*kind.Kind
	// Served returns a kind of the API, or nil.
	Served(name schema.GroupVersionKind) *kind.Kind
	// Find returns the selected objects of a served kind in one namespace, and with a name only that one. They are shared.
	Find(k *kind.Kind, namespace, name string, selector labels.Selector) ([]kind.Object, error)

	// Encode returns a value's JSON.
	Encode(value any) ([]byte, error)
	// Decode returns JSON as a new object with its defaults, and the unknown fields of a built-in kind.
	Decode(k *kind.Kind, data []byte) (obj kind.Object, flaws []error, err error)
	// Patch applies a JSON patch. If an operation does not fit, the error is the json-patch library's.
	Patch(data, patch []byte) ([]byte, error)
	// MergeTypes says how objects of Body's kind merge, in each of its versions.
	MergeTypes() (managedfields.TypeConverter, error)
}

// Round is the state of mutating admission within one attempt. If a webhook or a policy changes the object,
// all rules get a second pass.
type Round struct {
	Changed, Second bool
	// Slow says that some rule waits for another process, so that the outcome is worth keeping for later attempts.
	Slow bool

	left map[any]kind.Object
}

// Request is a write, as one webhook or policy after the other is matched against it.
type Request struct {
	*kind.Call
	Host Host

	// object is the caller's, which Subject.Replace changes in place.
	object, old kind.Object
	// subjects holds the versions that have been asked for since the object last changed.
	subjects map[*kind.Kind]*Subject
}

// NewRequest returns the request of a rule's arguments, or nil if it is exempt.
func NewRequest(c *kind.Call, obj, old kind.Object) *Request {
	host := c.Cluster.(Host)
	if host.Exempt() {
		return nil
	}
	return &Request{Call: c, Host: host, object: obj, old: old}
}

// Due reports whether a mutator, known by a comparable id, has its turn in this pass. In the second, that takes
// having asked for it with Reinvoke, and a change to the object since.
func (r *Request) Due(id any) bool {
	round := r.Host.Round()
	if !round.Second {
		return true
	}
	left, asked := round.left[id]
	return asked && !Same(r.Host.Body(), left, r.object)
}

// Reinvoke asks that a mutator which has just run get another turn if the object changes.
func (r *Request) Reinvoke(id any) {
	round := r.Host.Round()
	if r.object == nil || round.Second {
		return
	}
	if round.left == nil {
		round.left = map[any]kind.Object{}
	}
	round.left[id] = r.object.DeepCopyObject().(kind.Object)
}

// Note adds to the audit log a value that a webhook or a policy has made, cut to a bounded length.
func (r *Request) Note(key, value string) {
	r.Annotate(key, strings.ToValidUTF8(value[:min(len(value), maxNoteBytes)], ""))
}

// ReviewNamespace is the request's namespace as webhooks and policies know it: a Namespace counts as being in itself.
func (r *Request) ReviewNamespace() string {
	if r.isNamespace() {
		return r.Name
	}
	return r.Namespace
}

func (r *Request) isNamespace() bool { return r.Kind.Plural == "namespaces" && r.Kind.Group == "" }

// Overwrite makes obj equal to another object of its type, with which it then shares memory.
func Overwrite(obj, with kind.Object) { reflect.ValueOf(obj).Elem().Set(reflect.ValueOf(with).Elem()) }
