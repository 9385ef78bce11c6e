// Package untyped has what takes the place of a Go type in a kind that a CustomResourceDefinition defines.
package untyped

import (
	"context"
	"maps"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Tolerated is the type of an error from Validate that does not refuse the write. Its Detail is sent as a warning.
const Tolerated field.ErrorType = "Tolerated"

// Object is an object of a kind that has no Go type.
type Object struct {
	metav1.TypeMeta
	metav1.ObjectMeta
	// Fields holds the other top-level members as JSON values, with int64 for integers.
	Fields map[string]any
}

// DeepCopyObject implements runtime.Object.
func (c *Object) DeepCopyObject() runtime.Object {
	return &Object{TypeMeta: c.TypeMeta, ObjectMeta: *c.DeepCopy(), Fields: runtime.DeepCopyJSON(c.Fields)}
}

// Equal is reflect.DeepEqual for JSON values, which hold no cycle to keep track of.
func Equal(a, b any) bool {
	switch a := a.(type) {
	case string, int64, bool:
		return a == b
	case map[string]any:
		b, ok := b.(map[string]any)
		return ok && (a == nil) == (b == nil) && maps.EqualFunc(a, b, Equal)
	case []any:
		b, ok := b.([]any)
		return ok && (a == nil) == (b == nil) && slices.EqualFunc(a, b, Equal)
	}
	return reflect.DeepEqual(a, b)
}

// Definition is what stands in for the Go type of a kind whose objects are of type Object.
type Definition struct {
	// Edition is stored with each object. One of another edition is pruned and defaulted anew when it is
	// read; the others are served as they are.
	Edition string
	// Prune removes the fields that the kind does not have, and returns their paths.
	Prune func(obj *Object) (unknown []string, err error)
	// OpenAPI returns the kind's schema as JSON, for version 2 or 3 of OpenAPI. For metadata it has the
	// given reference.
	OpenAPI func(version int, metadataRef string) ([]byte, error)

	// Convert returns new objects in this version for objects that each state another. It neither prunes them nor
	// fills in defaults, so one that is converted back has lost nothing here. An error is the client's answer.
	Convert func(ctx context.Context, objects []*Object) ([]*Object, error)
	// Remote is set if Convert asks another server, and so takes time and can fail.
	Remote bool
	// ConverterRevision, if set, changes when Convert may begin to give other answers.
	ConverterRevision func() int64
}
