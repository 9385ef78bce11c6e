package check

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"

	"github.com/keelson-io/keelson/kind"
)

// StatusOnly returns a status part that validate checks, and through which metadata cannot change.
func StatusOnly[T kind.Object](validate func(at At, obj, old T)) kind.Part[T] {
	return kind.Part[T]{
		Name:    "status",
		Unowned: []string{"metadata"},
		Prepare: func(_ *kind.Call, obj, old T) error {
			metav1.ResetObjectMetaForStatus(obj, old)
			return nil
		},
		Validate: With(func(at At, obj, old T) { validate(at.Field("status"), obj, old) }),
	}
}

// Conditions requires a valid list of standard conditions.
func (a At) Conditions(conditions []metav1.Condition) {
	a.Add(metavalidation.ValidateConditions(conditions, a.path)...)
}
