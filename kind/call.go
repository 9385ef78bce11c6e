package kind

import (
	"context"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
)

// Operation is what a write does to its object, whichever HTTP method asked for it.
type Operation string

// The operations. An action is a Create, and a request to a Stream a Connect.
const (
	Create  Operation = "CREATE"
	Update  Operation = "UPDATE"
	Delete  Operation = "DELETE"
	Connect Operation = "CONNECT"
)

// Call is one attempt at a write: what a rule may know about it, and its way to other objects.
type Call struct {
	// Context ends with the request.
	Context   context.Context
	Operation Operation
	// Kind is the resource in the request's path, and Subresource what follows the name there.
	Kind        *Kind
	Subresource string
	Namespace   string
	Name        string
	User        user.Info
	DryRun      bool
	Now         time.Time
	// Apart is set if Kind's objects have a store of their own. The call can then write no other resource. In
	// return, what a create learns from a List of Kind's objects holds against other creates that do the same.
	Apart bool

	Cluster
}

// Reader is one workspace at one revision. A resource is named by its stored kind's plural and group:
// "pods", "roles.rbac.authorization.k8s.io".
type Reader interface {
	// WorkspaceID tells workspaces apart, and is never used again. The root's is 0.
	WorkspaceID() int64
	// Get returns an object, or a NotFound error. The object is shared: copy it before changing it.
	Get(resource, namespace, name string) (Object, error)
	// List returns the objects of a namespace, or of all with "", in order. They too are shared.
	List(resource, namespace string) ([]Object, error)
	// Select is List for the objects in which one of the kind's selectable fields has a value. It decodes no others.
	Select(resource, namespace, field, value string) ([]Object, error)
	// Has reports whether an object exists, without decoding it.
	Has(resource, namespace, name string) bool
	// Revision changes whenever an object of the resource does. With WorkspaceID it is the key for what is derived from
	// them. It only grows, but may be 0 while there are none.
	Revision(resource string) int64
}

// Cluster is the workspace that a call works in. Reads do not see the call's own writes. Writes join the
// call's transaction: they are stored with its object or not at all, and if another writer was first at
// one of their keys, the call starts again.
type Cluster interface {
	Reader

	// Put stores obj as it is, bypassing admission and rules: a new object if it has no resourceVersion,
	// and otherwise in place of that version. A new object gets its uid and creation time.
	Put(resource string, obj Object) error
	// Remove erases an object, if it exists, whatever its finalizers.
	Remove(resource, namespace, name string)
	// Delete does what a DELETE request would, with every rule but webhooks and policies, in a transaction of
	// its own after the call's has been stored. It is for actions. An error is the client's answer.
	Delete(resource, namespace, name string, options *metav1.DeleteOptions)

	// Authorize says what the server would decide about a request, and why. With an error, which is fit to be
	// the client's answer, an authorizer could not be asked and the request is not allowed.
	Authorize(attributes authorizer.Attributes) (decision authorizer.Decision, reason string, err error)
	// Permissions returns the rules that hold for a user in a namespace, or cluster-wide with "". The error says
	// why the user may have further rights.
	Permissions(who user.Info, namespace string) (rules []rbacv1.PolicyRule, incomplete error)

	// Warn sends the client a warning.
	Warn(text string)
	// Annotate adds to the request's event in the audit log. A key has a domain, as in "example.com/reason".
	Annotate(key, value string)
}

// Get is Reader.Get for a known Go type.
func Get[T Object](r Reader, resource, namespace, name string) (T, error) {
	obj, err := r.Get(resource, namespace, name)
	return as[T](obj), err
}

// List is Reader.List for a known Go type.
func List[T Object](r Reader, resource, namespace string) ([]T, error) {
	objects, err := r.List(resource, namespace)
	typed := make([]T, len(objects))
	for i, obj := range objects {
		typed[i] = as[T](obj)
	}
	return typed, err
}
