package differential

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// schema is the part of an OpenAPI schema that the test uses. After parseSchemas it holds no references.
type schema struct {
	Ref        string                    `json:"$ref"`
	AllOf      []*schema                 `json:"allOf"`
	Type       string                    `json:"type"`
	Format     string                    `json:"format"`
	Enum       []any                     `json:"enum"`
	Required   []string                  `json:"required"`
	Properties map[string]*schema        `json:"properties"`
	Items      *schema                   `json:"items"`
	Values     *schema                   `json:"additionalProperties"`
	Kinds      []metav1.GroupVersionKind `json:"x-kubernetes-group-version-kind"`

	// name is the Go type's name, without its package, if the schema has one.
	name string
}

// parseSchemas returns the schemas of the kinds in an OpenAPI v3 document.
func parseSchemas(document []byte) (map[metav1.GroupVersionKind]*schema, error) {
	var parsed struct {
		Components struct{ Schemas map[string]*schema }
	}
	if err := json.Unmarshal(document, &parsed); err != nil {
		return nil, fmt.Errorf("read the OpenAPI document: %w", err)
	}
	kinds := map[metav1.GroupVersionKind]*schema{}
	for name, s := range parsed.Components.Schemas {
		s.name = name[strings.LastIndex(name, ".")+1:]
		s.link(parsed.Components.Schemas)
		for _, kind := range s.Kinds {
			kinds[kind] = s
		}
	}
	return kinds, nil
}

// link returns the schema that s stands for, with references among its parts replaced likewise.
func (s *schema) link(named map[string]*schema) *schema {
	switch {
	case s == nil:
		return nil
	case len(s.AllOf) == 1:
		return s.AllOf[0].link(named)
	case s.Ref != "":
		return named[strings.TrimPrefix(s.Ref, "#/components/schemas/")]
	}
	for name, property := range s.Properties {
		s.Properties[name] = property.link(named)
	}
	s.Items, s.Values = s.Items.link(named), s.Values.link(named)
	return s
}

// The steps that lead from a list to an item and from a map to a value.
const anyItem, anyValue = "[]", "{}"

// field is a place in a kind's schema. The root, which stands for the whole object, has no steps.
type field struct {
	parent *field
	schema *schema
	steps  []string
	// declared names the field by the type that declares it, as in "Container.args[]".
	declared string
}

func (f *field) child(step string) *field {
	child := &field{parent: f, steps: append(slices.Clip(f.steps), step), declared: f.declared + step}
	switch step {
	case anyItem:
		child.schema = f.schema.Items
	case anyValue:
		child.schema = f.schema.Values
	default:
		child.schema, child.declared = f.schema.Properties[step], f.schema.name+"."+step
	}
	return child
}

// descendants lists every field below f, parents first. A type that contains itself is entered once.
func (f *field) descendants() []*field {
	for above := f.parent; above != nil; above = above.parent {
		if above.schema == f.schema {
			return nil
		}
	}
	steps := slices.Sorted(maps.Keys(f.schema.Properties))
	if f.schema.Items != nil {
		steps = append(steps, anyItem)
	}
	if f.schema.Values != nil {
		steps = append(steps, anyValue)
	}
	var all []*field
	for _, step := range steps {
		child := f.child(step)
		all = append(append(all, child), child.descendants()...)
	}
	return all
}

// ancestor returns the field that the first n steps of f lead to.
func (f *field) ancestor(n int) *field {
	for len(f.steps) > n {
		f = f.parent
	}
	return f
}

// String returns a path such as "spec.containers[].name".
func (f *field) String() string {
	path := strings.Join(f.steps, ".")
	return strings.ReplaceAll(strings.ReplaceAll(path, "."+anyItem, anyItem), "."+anyValue, anyValue)
}

// within reports whether f is the field with the given path or lies below it.
func (f *field) within(path string) bool {
	rest, ok := strings.CutPrefix(f.String(), path)
	return ok && (rest == "" || strings.ContainsAny(rest[:1], ".[{"))
}
