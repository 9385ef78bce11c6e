package check

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Format returns what is wrong with a string, as apimachinery's IsDNS1123Label and its like do.
type Format func(value string) []string

// Present requires a value, and reports whether there is one.
func (a At) Present(present bool) bool {
	if !present {
		a.Required("")
	}
	return present
}

// Is requires that a value, even an empty one, has the format.
func (a At) Is(value string, format Format) {
	for _, problem := range format(value) {
		a.Invalid(value, problem)
	}
}

// Optional requires the format of a value that is not empty.
func (a At) Optional(value string, format Format) {
	if value != "" {
		a.Is(value, format)
	}
}

// Needs requires a value, with the format.
func (a At) Needs(value string, format Format) {
	if a.Present(value != "") {
		a.Is(value, format)
	}
}

// MaxBytes bounds the size of a value.
func (a At) MaxBytes(size, most int) {
	if size > most {
		a.Add(field.TooLong(a.path, "", most))
	}
}

// MaxItems bounds the length of a list or map.
func (a At) MaxItems(length, most int) {
	if length > most {
		a.Add(field.TooMany(a.path, length, most))
	}
}

// Immutable requires that a value has not changed.
func (a At) Immutable(value, old any) {
	a.Add(validation.ValidateImmutableField(value, old, a.path)...)
}

// Labels requires a valid set of labels.
func (a At) Labels(labels map[string]string) { a.Add(metavalidation.ValidateLabels(labels, a.path)...) }

// Annotations requires a valid set of annotations.
func (a At) Annotations(annotations map[string]string) {
	a.Add(validation.ValidateAnnotations(annotations, a.path)...)
}

// Selector requires that a label selector, if there is one, is valid.
func (a At) Selector(selector *metav1.LabelSelector) {
	a.Add(metavalidation.ValidateLabelSelector(selector, metavalidation.LabelSelectorValidationOptions{}, a.path)...)
}

// Enum requires one of the allowed values.
func Enum[T ~string](a At, value T, allowed ...T) {
	if !slices.Contains(allowed, value) {
		a.Add(field.NotSupported(a.path, value, allowed))
	}
}

// NotNegative requires zero or more.
func NotNegative[T ~int32 | ~int64](a At, value T) {
	a.Add(validation.ValidateNonnegativeField(int64(value), a.path)...)
}

// AtLeast requires a lower bound.
func AtLeast[T cmp.Ordered](a At, value, least T) {
	if value < least {
		a.Invalid(value, fmt.Sprintf("must be greater than or equal to %v", least))
	}
}

// Between requires both bounds.
func Between[T cmp.Ordered](a At, value, least, most T) {
	if value < least || value > most {
		a.Invalid(value, fmt.Sprintf("must be between %v and %v, inclusive", least, most))
	}
}

// Unique remembers values and reports one that comes again. Start with Unique[T]{}.
type Unique[T comparable] map[T]bool

// Check reports value at a if it was seen before.
func (u Unique[T]) Check(a At, value T) {
	if u[value] {
		a.Duplicate(value)
	}
	u[value] = true
}
