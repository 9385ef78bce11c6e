// Package admissionregistration defines the kinds of admissionregistration.k8s.io: webhook
// configurations, and admission policies with their bindings. It keeps their objects well-formed, and
// has no part in admitting requests.
package admissionregistration

import (
	"time"

	v1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/keelson-io/keelson/internal/quirk"
	"github.com/keelson-io/keelson/kind"
)

// Kinds returns the kinds of the group.
func Kinds() []*kind.Kind {
	return []*kind.Kind{
		mutatingWebhooks(), validatingWebhooks(),
		mutatingPolicies(), mutatingBindings(),
		validatingPolicies(), validatingBindings(),
	}
}

// define adds to a kind's rules what all in the group share. The generation follows what spec returns,
// and the columns stand between the name and the age.
func define[S any, T interface {
	*S
	kind.Object
}](kindName, plural string, spec func(T) any, rules kind.Rules[T]) *kind.Kind {
	rules.NewGeneration = func(obj, old T) bool { return !equality.Semantic.DeepEqual(spec(obj), spec(old)) }
	rules.Columns = append(append([]kind.Column[T]{kind.NameColumn[T]()}, rules.Columns...), kind.AgeColumn[T]())
	rules.Traits = quirk.Traits{UpdateNeedsVersion: true, AnyFinalizer: true}
	names := kind.Names{
		GroupVersion: v1.SchemeGroupVersion, Kind: kindName, Plural: plural, Categories: []string{"api-extensions"},
	}
	return kind.Stored(names, rules)
}

func countColumn[T kind.Object](name, description string, count func(T) int) kind.Column[T] {
	return kind.Column[T]{
		Name: name, Type: "integer", Description: description,
		Cell: func(obj T, _ time.Time) any { return int64(count(obj)) },
	}
}
