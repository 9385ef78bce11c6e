package reference

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	kjson "sigs.k8s.io/json"

	"github.com/keelson-io/keelson/internal/client"
	"github.com/keelson-io/keelson/internal/fieldpath"
)

// Resolver reads what references name, as the user of its configuration. It is safe for concurrent use. It remembers
// discovery and no object, and asks discovery again before it reports that something is unknown.
type Resolver struct {
	api     *client.Client
	catalog atomic.Pointer[client.Catalog]
}

// NewResolver returns a resolver for a server. It sends no request.
func NewResolver(config *rest.Config) (*Resolver, error) {
	api, err := client.Connect(config)
	if err != nil {
		return nil, err
	}
	return &Resolver{api: api}, nil
}

// Object returns the object that a reference names. namespace is that of the referring object.
func (r *Resolver) Object(ctx context.Context, namespace string, to Target) (*unstructured.Unstructured, error) {
	object, err := r.resolve(ctx, namespace, to, false)
	if err != nil {
		return nil, fmt.Errorf("resolve %s: %w", to, err)
	}
	return &unstructured.Unstructured{Object: object}, nil
}

// Field returns one value of that object, as JSON has it but with int64 for integers. A path is such as
// "spec.ports[0].port" or "metadata.labels['example.com/tier']". Unless it is under metadata, the target needs a version.
func (r *Resolver) Field(ctx context.Context, namespace string, to Target, path string) (any, error) {
	value, err := r.field(ctx, namespace, to, path)
	if err != nil {
		return nil, fmt.Errorf("resolve %s of %s: %w", path, to, err)
	}
	return value, nil
}

func (r *Resolver) field(ctx context.Context, namespace string, to Target, text string) (any, error) {
	path, err := fieldpath.Parse(text)
	if err != nil {
		return nil, err
	}
	if slices.Contains(path, fieldpath.Step{Index: fieldpath.Each}) {
		return nil, errors.New("a path with [*] names no single field")
	}
	versioned := path[0].Member != "metadata"
	if versioned && to.Version == "" && to.APIVersion == "" {
		return nil, errors.New("a field outside metadata can differ between versions; give a version")
	}
	object, err := r.resolve(ctx, namespace, to, versioned)
	if err != nil {
		return nil, err
	}
	if matches := path.Follow(object); len(matches) > 0 {
		return matches[0].Value, nil
	}
	return nil, ErrMissingField
}

func (r *Resolver) resolve(ctx context.Context, namespace string, to Target, versioned bool) (map[string]any, error) {
	to.Namespace = cmp.Or(to.Namespace, namespace)
	q, err := to.query()
	if err != nil {
		return nil, err
	}
	q.needsVersion = q.needsVersion || versioned
	if remembered := r.catalog.Load(); remembered != nil {
		if object, err := r.read(ctx, remembered, q); !mayBeStale(err, q.Name) {
			return object, err
		}
	}
	catalog, err := r.api.Discover(ctx)
	if apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("%w: %w", ErrForbidden, err)
	} else if err != nil {
		return nil, err
	}
	r.catalog.Store(catalog)
	return r.read(ctx, catalog, q)
}

// mayBeStale reports whether an error could come from a catalog that is out of date. A resource that has gone gets
// the same code as a missing object, but only the answer about an object has its name.
func mayBeStale(err error, name string) bool {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsNotFound(status) {
		return status.ErrStatus.Details == nil || status.ErrStatus.Details.Name != name
	}
	_, unknown := errors.AsType[lookupError](err)
	return unknown
}

// lookupError is one that a newer catalog might not give.
type lookupError struct{ error }

func (e lookupError) Unwrap() error { return e.error }

func (r *Resolver) read(ctx context.Context, catalog *client.Catalog, q query) (object map[string]any, err error) {
	resource, err := q.lookUp(catalog)
	if err != nil {
		return nil, lookupError{err}
	}
	path := resource.Path(q.Namespace, q.Name)
	if q.Subresource != "" {
		path += "/" + q.Subresource
	}
	var text json.RawMessage
	switch err := r.api.Get(ctx, path, &text); {
	case apierrors.IsNotFound(err):
		return nil, fmt.Errorf("%w: %w", ErrMissingObject, err)
	case apierrors.IsForbidden(err):
		return nil, fmt.Errorf("%w: %w", ErrForbidden, err)
	case err != nil:
		return nil, err
	}
	if err := kjson.UnmarshalCaseSensitivePreserveInts(text, &object); err != nil {
		return nil, fmt.Errorf("the answer is no object: %w", err)
	}
	return object, nil
}

// isStream keeps the author of a reference from sending its reader into a container, or to a server behind a proxy.
func isStream(subresource string) bool {
	return slices.Contains([]string{"attach", "exec", "log", "portforward", "proxy"}, subresource)
}

func (q query) lookUp(catalog *client.Catalog) (*client.Resource, error) {
	means := func(r *client.Resource) bool {
		return (q.anyGroup || r.Group == q.Group) && (r.Plural == q.Resource || r.Kind == q.Kind)
	}
	found := catalog.Readable(func(r *client.Resource) bool { return means(r) && (q.Version == "" || r.Version == q.Version) })
	if len(found) == 0 && !q.needsVersion {
		found = catalog.Readable(means)
	}
	switch {
	case len(found) == 0:
		if i := slices.IndexFunc(catalog.Unknown, func(name string) bool { return q.anyGroup || strings.HasPrefix(name, q.Group+"/") }); i >= 0 {
			return nil, fmt.Errorf("the server cannot tell what %s has; try again later", catalog.Unknown[i])
		}
		return nil, ErrUnknownResource
	case len(found) > 1:
		return nil, fmt.Errorf("%w: it could be any of %v; name the group and the resource", ErrAmbiguousKind, found)
	case q.Subresource != "" && (!slices.Contains(found[0].Subresources, q.Subresource) || isStream(q.Subresource)):
		return nil, fmt.Errorf("%w: %s have no subresource %q that is an object", ErrUnknownResource, found[0], q.Subresource)
	case found[0].Namespaced && q.Namespace == "":
		return nil, fmt.Errorf("%s are namespaced; give a namespace", found[0])
	}
	return found[0], nil
}
