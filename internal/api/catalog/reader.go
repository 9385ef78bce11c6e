package catalog

import (
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/kind"
	"github.com/keelson-io/keelson/storage"
)

// Reader is a kind.Reader: the typed objects of one workspace in one view.
type Reader struct {
	Catalog   *Catalog
	View      *state.View
	Workspace int64
}

// Key returns where an object of the workspace is stored.
func (r *Reader) Key(resource, namespace, name string) storage.Key {
	return storage.Key{Scope: r.scope(resource), Namespace: namespace, Name: name}
}

func (r *Reader) scope(resource string) storage.Scope {
	return storage.Scope{Workspace: r.Workspace, Resource: resource}
}

// Endpoint is Catalog.Stored, with an error for a resource that the server does not have.
func (r *Reader) Endpoint(resource string) (*Endpoint, error) {
	if e := r.Catalog.Stored(resource); e != nil {
		return e, nil
	}
	return nil, apierrors.NewInternalError(fmt.Errorf("a rule needs the resource %q, which this server does not store", resource))
}

// Get implements kind.Reader.
func (r *Reader) Get(resource, namespace, name string) (kind.Object, error) {
	e, err := r.Endpoint(resource)
	if err != nil {
		return nil, err
	}
	stored := r.View.Get(r.Key(resource, namespace, name))
	if stored == nil {
		return nil, apierrors.NewNotFound(e.Kind.GroupResource(), name)
	}
	return e.Codec.Shared(stored)
}

// List implements kind.Reader.
func (r *Reader) List(resource, namespace string) ([]kind.Object, error) {
	return r.Select(resource, namespace, "", "")
}

// Select implements kind.Reader. With no field it selects all.
func (r *Reader) Select(resource, namespace, field, value string) ([]kind.Object, error) {
	e, err := r.Endpoint(resource)
	if err != nil {
		return nil, err
	}
	// Each create of a Pod asks for kinds that most clusters have none of, and a scan allocates.
	if collection := r.View.Collection(r.scope(resource)); !collection.Empty() {
		return selectFrom(collection, e, namespace, field, value)
	}
	return nil, nil
}

func selectFrom(collection state.Collection, e *Endpoint, namespace, field, value string) ([]kind.Object, error) {
	var objects []kind.Object
	for stored := range collection.Candidates(field, value, namespace, "") {
		if namespace != "" && stored.Namespace != namespace {
			break
		}
		if field != "" && e.Codec.Field(stored, field) != value {
			continue
		}
		obj, err := e.Codec.Shared(stored)
		if err != nil {
			return nil, err
		}
		objects = append(objects, obj)
	}
	return objects, nil
}

// Has implements kind.Reader.
func (r *Reader) Has(resource, namespace, name string) bool {
	return r.View.Get(r.Key(resource, namespace, name)) != nil
}

// Field returns a selectable field of a built-in object without decoding that, or "" if there is no such object.
func (r *Reader) Field(resource, namespace, name, field string) string {
	if stored := r.View.Get(r.Key(resource, namespace, name)); stored != nil {
		return stored.Field(field)
	}
	return ""
}

// Revision implements kind.Reader.
func (r *Reader) Revision(resource string) int64 { return r.View.Collection(r.scope(resource)).Changed }

// Touched implements authz.Journal.
func (r *Reader) Touched(resource string, after, through int64) (objects []types.NamespacedName, known bool) {
	known = r.View.Touched(r.scope(resource), after, through, func(namespace, name string) {
		objects = append(objects, types.NamespacedName{Namespace: namespace, Name: name})
	})
	return objects, known
}

// Owner implements authz.Heir.
func (r *Reader) Owner(resource string) int64 { return r.View.Collection(r.scope(resource)).Owner() }

// WorkspaceID implements kind.Reader.
func (r *Reader) WorkspaceID() int64 { return r.Workspace }

// Root returns the root workspace in the same view, for those who judge its credentials. It reads only built-in kinds.
func (r *Reader) Root() kind.Reader { return &Reader{Catalog: r.Catalog.builtIn(), View: r.View} }
