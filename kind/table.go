package kind

import (
	"time"

	"k8s.io/apimachinery/pkg/util/duration"
)

// Column is one column of the table that kubectl prints.
type Column[T Object] struct {
	Name string
	// Type is an OpenAPI type such as "integer"; the default is "string". Format refines it.
	Type, Format string
	Description  string
	// Wide shows the column only with -o wide.
	Wide bool
	// Cell returns a string, an integer, a boolean or nil.
	Cell func(obj T, now time.Time) any
}

// NameColumn shows an object's name.
func NameColumn[T Object]() Column[T] {
	return Column[T]{
		Name: "Name", Format: "name", Description: "The name of the object.",
		Cell: func(obj T, _ time.Time) any { return obj.GetName() },
	}
}

// AgeColumn shows how long ago an object was created.
func AgeColumn[T Object]() Column[T] {
	return Column[T]{
		Name: "Age", Description: "How long ago the object was created.",
		Cell: func(obj T, now time.Time) any { return Age(obj.GetCreationTimestamp().Time, now) },
	}
}

// Age words the time from then until now as tables do: "5m12s", "3d", or "<unknown>" for a zero time.
func Age(then, now time.Time) string {
	if then.IsZero() {
		return "<unknown>"
	}
	return duration.HumanDuration(now.Sub(then))
}
