// Package policy defines PodDisruptionBudget. Evictions, which spend a budget, are in package pod.
package policy

import (
	"time"

	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/internal/quirk"
	"github.com/keelson-io/keelson/kind"
)

type budget = policyv1.PodDisruptionBudget

// Kinds returns the group's kinds.
func Kinds() []*kind.Kind {
	return []*kind.Kind{kind.Stored(kind.Names{
		GroupVersion: policyv1.SchemeGroupVersion, Kind: "PodDisruptionBudget", Plural: "poddisruptionbudgets", Namespaced: true,
		ShortNames: []string{"pdb"},
	}, kind.Rules[*budget]{
		ValidName:     validName,
		Validate:      check.With(validateBudget),
		NewGeneration: func(b, old *budget) bool { return !equality.Semantic.DeepEqual(&b.Spec, &old.Spec) },
		Parts:         []kind.Part[*budget]{{Name: "status", Validate: check.With(validateStatus)}},
		Columns: []kind.Column[*budget]{
			kind.NameColumn[*budget](),
			{
				Name: "Min Available", Description: "How many Pods must stay available.",
				Cell: func(b *budget, _ time.Time) any { return amountCell(b.Spec.MinAvailable) },
			},
			{
				Name: "Max Unavailable", Description: "How many Pods may be unavailable.",
				Cell: func(b *budget, _ time.Time) any { return amountCell(b.Spec.MaxUnavailable) },
			},
			{
				Name: "Allowed Disruptions", Type: "integer", Description: "How many Pods may be evicted now.",
				Cell: func(b *budget, _ time.Time) any { return int64(b.Status.DisruptionsAllowed) },
			},
			kind.AgeColumn[*budget](),
		},
		Traits: quirk.Traits{UpdateNeedsVersion: true, AnyFinalizer: true},
	})}
}

// validName accepts whatever fits into a URL.
func validName(name string, prefix bool) []string {
	if prefix {
		return content.IsPathSegmentPrefix(name)
	}
	return content.IsPathSegmentName(name)
}

func validateBudget(at check.At, b, _ *budget) {
	at, spec := at.Field("spec"), &b.Spec
	if spec.MinAvailable != nil && spec.MaxUnavailable != nil {
		at.Invalid(spec, "only one of minAvailable and maxUnavailable may be set")
	}
	if spec.MinAvailable != nil {
		at.Field("minAvailable").CountOrShare(*spec.MinAvailable)
	}
	if spec.MaxUnavailable != nil {
		at.Field("maxUnavailable").CountOrShare(*spec.MaxUnavailable)
	}
	at.Field("selector").Selector(spec.Selector)
	if policy := spec.UnhealthyPodEvictionPolicy; policy != nil {
		check.Enum(at.Field("unhealthyPodEvictionPolicy"), *policy, policyv1.AlwaysAllow, policyv1.IfHealthyBudget)
	}
}

func validateStatus(at check.At, b, _ *budget) {
	at, status := at.Field("status"), &b.Status
	at.Add(metavalidation.ValidateConditions(status.Conditions, at.Field("conditions").Path())...)
	check.NotNegative(at.Field("disruptionsAllowed"), status.DisruptionsAllowed)
	check.NotNegative(at.Field("currentHealthy"), status.CurrentHealthy)
	check.NotNegative(at.Field("desiredHealthy"), status.DesiredHealthy)
	check.NotNegative(at.Field("expectedPods"), status.ExpectedPods)
}

func amountCell(amount *intstr.IntOrString) string {
	if amount == nil {
		return "N/A"
	}
	return amount.String()
}
