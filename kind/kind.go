// Package kind says how to define a kind of object. A kind is a value: a Go type, its names and a few optional
// functions. One generic path in the server serves them all, the built-in ones too.
//
// Make a kind with Stored, further versions of it with Converted, and its actions with Acting. Then list them in
// keelson.Config.Kinds, or give them to package kindserver. The schema, for OpenAPI and server-side apply, is read from
// the type and these struct tags:
//
//	json           the field's name; every exported field needs one
//	doc            its description; on the embedded TypeMeta, the kind's
//	patchMergeKey  the members, with commas between them, that tell the items of a list apart
//	patchStrategy  "merge" makes a list of strings or numbers a set
//
// A write passes through the rules in this order:
//
//	decode > Default > track ownership > mutating admission > Prepare > Validate > Warn >
//	validating admission > Commit > store
//
// The server itself looks after metadata, preconditions, finalizers and dry runs. When a write loses a
// race it starts again from the request, so a rule may run more than once and must have no effect but
// on its object and through its Call.
package kind

import (
	"cmp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-io/keelson/internal/untyped"
)

// Object is a pointer to a struct that embeds TypeMeta and then ObjectMeta.
type Object interface {
	metav1.Object
	runtime.Object
}

// Names is how clients find a kind.
type Names struct {
	schema.GroupVersion
	// Kind is the name of the type, such as "Deployment".
	Kind string
	// Plural is the name in URLs, such as "deployments".
	Plural string
	// Singular is Kind in lower case by default, and ListKind is Kind followed by "List".
	Singular, ListKind string

	ShortNames []string
	Categories []string
	Namespaced bool
}

// GroupVersionKind returns the kind's full name.
func (n *Names) GroupVersionKind() schema.GroupVersionKind { return n.WithKind(n.Kind) }

// APIVersion returns the group and version as an object states them.
func (n *Names) APIVersion() string { return n.String() }

// GroupResource returns the name that permissions and errors use.
func (n *Names) GroupResource() schema.GroupResource {
	return schema.GroupResource{Group: n.Group, Resource: n.Plural}
}

func (n Names) complete() Names {
	n.Singular, n.ListKind = cmp.Or(n.Singular, strings.ToLower(n.Kind)), cmp.Or(n.ListKind, n.Kind+"List")
	return n
}

// Kind is one version of a resource, as Stored, Converted or Acting returns it. Its fields are for a server to read.
type Kind struct {
	Names
	Rules[Object]

	// New returns an empty object.
	New func() Object
	// JSONOnly is set for a kind that has neither protobuf nor strategic merge patches.
	JSONOnly bool
	// Do is set for a kind that is an action, not stored.
	Do func(c *Call, in Object) (runtime.Object, error)
	// Conversion is set for a kind whose objects are stored as another kind.
	Conversion *Conversion
	// Definition is set for a kind that a CustomResourceDefinition defines.
	Definition *untyped.Definition
}

// Conversion makes a kind a second face of another one: both show the same objects.
type Conversion struct {
	// Stored is the kind in which the objects are kept.
	Stored *Kind
	// ToStored and FromStored return a new object, which may share memory with their argument but
	// leaves it unchanged. They are nil for a kind that has a Definition; the function Convert serves both.
	ToStored, FromStored func(Object) Object
}

// pointer lets a constructor make a new S and use it as an Object.
type pointer[S any] interface {
	*S
	Object
}

// Stored defines a kind whose objects are kept, with all the standard verbs.
func Stored[S any, T pointer[S]](names Names, rules Rules[T]) *Kind {
	_, protobuf := any(T(nil)).(interface{ Unmarshal([]byte) error })
	return &Kind{Names: names.complete(), Rules: rules.erase(), New: func() Object { return T(new(S)) }, JSONOnly: !protobuf}
}

// Converted defines a kind that shows the objects of a stored one in another version. Both functions return a new
// object and leave their argument unchanged.
//
// In a program's own kinds they may leave the metadata empty, to have it carried over, and the rules may be empty too:
// those of the stored kind see each object converted, after the version's own.
func Converted[S any, T pointer[S], U Object](names Names, rules Rules[T], stored *Kind, to func(T) U, from func(U) T) *Kind {
	k := Stored(names, rules)
	k.Conversion = &Conversion{
		Stored:     stored,
		ToStored:   func(obj Object) Object { return to(as[T](obj)) },
		FromStored: func(obj Object) Object { return from(as[U](obj)) },
	}
	return k
}

// Acting defines a kind that can only be created, which runs do and stores nothing of its own. The
// client gets what do returns, with code 201. To serve it under a stored object, list it in that
// kind's Actions; its Plural is then the name of the subresource, and it needs only that and a Kind.
func Acting[S any, T pointer[S]](names Names, do func(c *Call, in T) (runtime.Object, error)) *Kind {
	k := Stored(names, Rules[T]{})
	k.Do = func(c *Call, in Object) (runtime.Object, error) { return do(c, as[T](in)) }
	return k
}

// StoredAs returns the kind in which k's objects are kept: k itself, unless it is converted.
func (k *Kind) StoredAs() *Kind {
	if k.Conversion != nil {
		return k.Conversion.Stored
	}
	return k
}

// as gives a rule its own type back, and a nil pointer for no object.
func as[T Object](obj Object) T {
	if obj == nil {
		var none T
		return none
	}
	return obj.(T)
}
