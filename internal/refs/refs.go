// Package refs finds the references in an object, by its kind's declarations. Servers and clients share it.
package refs

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-io/keelson/internal/fieldpath"
	"github.com/keelson-io/keelson/kind"
)

// Path is where a server publishes its declarations, as a Document. Whoever may read OpenAPI may read it.
const Path = "/openapi/references"

// Document has the declarations of all resources that have any.
type Document struct {
	Resources []Declared `json:"resources"`
}

// Declared is the references of one resource.
type Declared struct {
	Group    string `json:"group"`
	Resource string `json:"resource"`
	// Version is the one that has these fields.
	Version    string           `json:"version"`
	References []kind.Reference `json:"references"`
}

// Target is what a reference says about the object that it names.
type Target struct {
	// Group counts only if HasGroup is set. The core group's name is empty.
	Group    string
	HasGroup bool
	// Resource is empty if the reference has a Kind instead. With neither, it is not complete.
	Resource, Kind string
	// Namespace is empty for that of the object which has the reference.
	Namespace, Name string
	Subresource     string
	UID             string
}

// Found is one reference in an object.
type Found struct {
	Target
	Declaration *kind.Reference
	// Field is where it is, with the indexes of lists.
	Field string
	// Optional is set if it says that the object may be missing.
	Optional bool
}

// Find returns the references that an object has at the declared fields. One without a name is none.
func Find(declarations []kind.Reference, object map[string]any) (all []Found) {
	for i := range declarations {
		d := &declarations[i]
		path, err := fieldpath.Parse(d.Field)
		if err != nil {
			continue // Check has refused it.
		}
		for _, m := range path.Follow(object) {
			members, isObject := m.Value.(map[string]any)
			found := Found{Target: targetOf(members), Declaration: d, Field: m.At.String()}
			if !isObject {
				found.Name, _ = m.Value.(string)
				members = m.Parent
			}
			if found.Optional, _ = members["optional"].(bool); found.Name != "" {
				found.complete(d)
				all = append(all, found)
			}
		}
	}
	return all
}

func targetOf(members map[string]any) Target {
	text := func(name string) string {
		value, _ := members[name].(string)
		return value
	}
	t := Target{Resource: text("resource"), Kind: text("kind"), Namespace: text("namespace"), Name: text("name"), UID: text("uid")}
	t.Subresource = text("subresource")
	t.Group, t.HasGroup = cmp.Or(members["group"], members["apiGroup"]).(string)
	if apiVersion := text("apiVersion"); apiVersion != "" && !t.HasGroup {
		if t.HasGroup = true; strings.Contains(apiVersion, "/") {
			t.Group, _, _ = strings.Cut(apiVersion, "/")
		}
	}
	if t.Resource != "" {
		t.Kind = ""
	}
	return t
}

// complete takes from the declaration what the reference leaves out: the first resource that fits the rest.
func (t *Target) complete(d *kind.Reference) {
	if t.Kind != "" {
		return
	}
	for _, name := range d.To {
		to := schema.ParseGroupResource(name)
		if (!t.HasGroup || t.Group == to.Group) && (t.Resource == "" || t.Resource == to.Resource) {
			t.Group, t.HasGroup, t.Resource = to.Group, true, to.Resource
			return
		}
	}
	t.HasGroup = t.HasGroup || t.Resource != "" // An absent group is the core group.
}

// Means reports whether the target could be an object of a resource whose objects have that kind.
func (t *Target) Means(resource schema.GroupResource, kindName string) bool {
	return (!t.HasGroup || t.Group == resource.Group) && (t.Resource == resource.Resource || t.Kind != "" && t.Kind == kindName)
}

// Allows reports whether the declaration lets the reference name a resource.
func (f *Found) Allows(resource schema.GroupResource) bool {
	return len(f.Declaration.To) == 0 || slices.Contains(f.Declaration.To, resource.String())
}

// Type words the resource or the kind that the target has.
func (t *Target) Type() string {
	return schema.GroupResource{Group: t.Group, Resource: cmp.Or(t.Resource, t.Kind)}.String()
}
