// Package reference resolves references between objects, on Keelson or any other Kubernetes API server. It finds out
// through discovery where a resource is served, so a reference outlives the versions of its target.
//
//	resolver, err := reference.NewResolver(config)
//	...
//	target := reference.Target{Group: ref.Group, Resource: ref.Resource, Name: ref.Name}
//	obj, err := resolver.Object(ctx, owner.Namespace, target)
//	if errors.Is(err, reference.ErrMissingObject) {
//		...
//	}
//
// It has on purpose no type to embed in an API: each API should have its own, with only the fields that it honours.
package reference

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The ways in which a well-formed reference can lead nowhere. Test for them with errors.Is.
var (
	// ErrUnknownResource means that the server has no such resource, kind, version or subresource to read.
	ErrUnknownResource = errors.New("unknown resource")
	// ErrAmbiguousKind means that several resources have the kind.
	ErrAmbiguousKind = errors.New("ambiguous kind")
	// ErrMissingObject means that the resource has no object of the name.
	ErrMissingObject = errors.New("missing object")
	// ErrMissingField means that the object has nothing, or null, at the field path.
	ErrMissingField = errors.New("missing field")
	// ErrForbidden means that the caller may not read the object, which may or may not exist.
	ErrForbidden = errors.New("forbidden")
)

// Target is what a reference says. It has either a Resource or, if it is of the older form, a Kind.
type Target struct {
	// Group is empty for the core group. With only a Kind, an empty one stands for whichever group has that.
	Group string
	// Resource is a plural, such as "deployments".
	Resource string
	// Namespace, if set, is used in place of the referring object's. Set it only where a reference may cross one.
	Namespace string
	Name      string
	// Subresource, if set, is read in place of the object, such as "scale".
	Subresource string
	// Version, if set, is the one to read. The default is the one that the server prefers.
	Version string

	// APIVersion and Kind stand for Group, Version and Resource. A version that is no longer served is passed over,
	// unless a field path depends on it.
	APIVersion, Kind string
}

// String words the target for a message.
func (t Target) String() string {
	what := schema.GroupResource{Group: t.Group, Resource: t.Resource + t.Kind}.String()
	parts := slices.DeleteFunc([]string{t.Namespace, t.Name, t.Subresource}, func(part string) bool { return part == "" })
	return strings.TrimSpace(fmt.Sprintf("%s %s %q", t.APIVersion, what, strings.Join(parts, "/")))
}

// query is a well-formed target, with its APIVersion taken apart.
type query struct {
	Target
	anyGroup, needsVersion bool
}

func (t Target) query() (query, error) {
	q := query{Target: t, anyGroup: t.Kind != "" && t.Group == "" && t.APIVersion == "", needsVersion: t.Version != ""}
	switch {
	case t.Name == "":
		return q, errors.New("it has no name")
	case (t.Resource == "") == (t.Kind == ""):
		return q, errors.New("it must have either a resource or a kind")
	case t.APIVersion != "" && (t.Group != "" || t.Version != ""):
		return q, errors.New("it has an apiVersion, and so must have neither a group nor a version")
	case t.APIVersion != "":
		named, err := schema.ParseGroupVersion(t.APIVersion)
		if q.Group, q.Version = named.Group, named.Version; err != nil {
			return q, err
		}
	}
	for _, segment := range []string{t.Namespace, t.Name, t.Subresource} {
		if problems := content.IsPathSegmentName(segment); len(problems) > 0 {
			return q, fmt.Errorf("%q %s", segment, problems[0])
		}
	}
	return q, nil
}
