// Package policy defines the kinds of the policy group.
package policy

import (
	policyv1 "k8s.io/api/policy/v1"

	"github.com/keelson-io/keelson/kind"
)

// Kinds returns the package's kinds.
func Kinds() []*kind.Kind {
	return []*kind.Kind{
		kind.Stored(kind.Names{
			GroupVersion: policyv1.SchemeGroupVersion, Kind: "PodDisruptionBudget", Plural: "poddisruptionbudgets", Namespaced: true,
			ShortNames: []string{"pdb"},
		}, kind.Rules[*policyv1.PodDisruptionBudget]{
			Parts:  []kind.Part[*policyv1.PodDisruptionBudget]{{Name: "status"}},
			Traits: kind.Traits{UpdateNeedsVersion: true},
		}),
	}
}
