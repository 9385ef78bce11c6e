// Package coordination defines the kinds of coordination.k8s.io: leases.
package coordination

import (
	v1 "k8s.io/api/coordination/v1"

	"github.com/keelson-io/keelson/kind"
)

// Kinds returns the kinds of the group.
func Kinds() []*kind.Kind {
	return []*kind.Kind{
		kind.Stored(kind.Names{
			GroupVersion: v1.SchemeGroupVersion, Kind: "Lease", Plural: "leases",
			Namespaced: true,
		}, kind.Rules[*v1.Lease]{
			Traits: kind.Traits{CreateOnUpdate: true, UpdateNeedsVersion: true, AnyFinalizer: true},
		}),
	}
}
