// Package check is the vocabulary in which the built-in kinds state their validation: a place in an
// object, and one line for each thing that must hold there.
package check

import (
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// At is a place in the object under validation. What is found wrong there joins the object's errors.
type At struct {
	path *field.Path
	errs *field.ErrorList
	// blind leaves the path where it is, which is most of the cost of validating a valid object.
	blind bool
}

// With adapts a function that reports through At to a kind's Validate. The function must have no other
// effect, and no verdict that depends on Path: it first runs without paths, and again only if it finds a fault.
func With[T any](validate func(at At, obj, old T)) func(obj, old T) field.ErrorList {
	return func(obj, old T) field.ErrorList {
		var errs field.ErrorList
		if validate(At{errs: &errs, blind: true}, obj, old); len(errs) == 0 {
			return nil
		}
		return Run(func(at At) { validate(at, obj, old) })
	}
}

// Run returns what validate reports, starting at the root of an object.
func Run(validate func(at At)) field.ErrorList {
	var errs field.ErrorList
	validate(At{errs: &errs})
	return errs
}

// Field steps into a field, or several nested ones.
func (a At) Field(name string, more ...string) At {
	if !a.blind {
		a.path = a.path.Child(name, more...)
	}
	return a
}

// Index steps into an item of a list.
func (a At) Index(i int) At {
	if !a.blind {
		a.path = a.path.Index(i)
	}
	return a
}

// Key steps into an entry of a map.
func (a At) Key(key string) At {
	if !a.blind {
		a.path = a.path.Key(key)
	}
	return a
}

// Path returns the place in the form that apimachinery's validators take.
func (a At) Path() *field.Path { return a.path }

// Add reports what one of apimachinery's validators found.
func (a At) Add(errs ...*field.Error) { *a.errs = append(*a.errs, errs...) }

// Required reports a missing value.
func (a At) Required(detail string) { a.Add(field.Required(a.path, detail)) }

// Invalid reports a wrong value.
func (a At) Invalid(value any, detail string) { a.Add(field.Invalid(a.path, value, detail)) }

// Forbidden reports a value that may not be set here.
func (a At) Forbidden(detail string) { a.Add(field.Forbidden(a.path, detail)) }

// Duplicate reports a value that must be unique.
func (a At) Duplicate(value any) { a.Add(field.Duplicate(a.path, value)) }

// NotFound reports a value that refers to nothing.
func (a At) NotFound(value any) { a.Add(field.NotFound(a.path, value)) }
