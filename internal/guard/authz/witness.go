package authz

import "github.com/keelson-io/keelson/kind"

// Ground is some objects that an answer rests on: those of a resource whose selectable Field has the Value, or all
// without a Field.
type Ground struct {
	Workspace              int64
	Resource, Field, Value string
}

// Witness is a Reader that notes what is read through it. What has been allowed through one stays allowed
// until one of its Grounds changes. One goroutine uses it.
type Witness struct {
	cluster kind.Reader
	Grounds map[Ground]struct{}
}

// NewWitness returns a Witness that has seen nothing yet.
func NewWitness(cluster kind.Reader) *Witness {
	return &Witness{cluster: cluster, Grounds: map[Ground]struct{}{}}
}

// unwitnessed returns the Reader behind a Witness, for a search in which only the find matters: Node and RBAC
// never deny, so no change to the rest could take a right away. The Witness is nil if cluster is none.
func unwitnessed(cluster kind.Reader) (kind.Reader, *Witness) {
	if w, ok := cluster.(*Witness); ok {
		return w.cluster, w
	}
	return cluster, nil
}

// restOn notes one object, and with it those of the same name in other namespaces.
func (w *Witness) restOn(resource, name string) {
	if w != nil {
		w.Grounds[Ground{w.WorkspaceID(), resource, "metadata.name", name}] = struct{}{}
	}
}

// Get implements kind.Reader.
func (w *Witness) Get(resource, namespace, name string) (kind.Object, error) {
	w.restOn(resource, name)
	return w.cluster.Get(resource, namespace, name)
}

// Has implements kind.Reader.
func (w *Witness) Has(resource, namespace, name string) bool {
	w.restOn(resource, name)
	return w.cluster.Has(resource, namespace, name)
}

// List implements kind.Reader.
func (w *Witness) List(resource, namespace string) ([]kind.Object, error) {
	w.Grounds[Ground{Workspace: w.WorkspaceID(), Resource: resource}] = struct{}{}
	return w.cluster.List(resource, namespace)
}

// Select implements kind.Reader.
func (w *Witness) Select(resource, namespace, field, value string) ([]kind.Object, error) {
	w.Grounds[Ground{w.WorkspaceID(), resource, field, value}] = struct{}{}
	return w.cluster.Select(resource, namespace, field, value)
}

// Revision implements kind.Reader.
func (w *Witness) Revision(resource string) int64 {
	w.Grounds[Ground{Workspace: w.WorkspaceID(), Resource: resource}] = struct{}{}
	return w.cluster.Revision(resource)
}

// WorkspaceID implements kind.Reader.
func (w *Witness) WorkspaceID() int64 { return w.cluster.WorkspaceID() }

// Root implements authn.Nested. What is read there is among the Grounds too.
func (w *Witness) Root() kind.Reader {
	return &Witness{cluster: w.cluster.(interface{ Root() kind.Reader }).Root(), Grounds: w.Grounds}
}
