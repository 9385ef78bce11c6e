// Package coordination defines the kind of coordination.k8s.io: the Lease.
package coordination

import (
	"time"

	v1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/internal/quirk"
	"github.com/keelson-io/keelson/kind"
)

// Kinds returns the kinds of the group.
func Kinds() []*kind.Kind {
	names := kind.Names{GroupVersion: v1.SchemeGroupVersion, Kind: "Lease", Plural: "leases", Namespaced: true}
	return []*kind.Kind{kind.Stored(names, kind.Rules[*v1.Lease]{
		Prepare:  dropElection,
		Validate: check.With(checkLease),
		Columns: []kind.Column[*v1.Lease]{
			kind.NameColumn[*v1.Lease](),
			{
				Name: "Holder", Description: "Who holds the lease.",
				Cell: func(l *v1.Lease, _ time.Time) any { return ptr.Deref(l.Spec.HolderIdentity, "") },
			},
			kind.AgeColumn[*v1.Lease](),
		},
		Traits: quirk.Traits{CreateOnUpdate: true, UpdateNeedsVersion: true, AnyFinalizer: true},
	})}
}

// dropElection clears the fields of coordinated leader election, a feature that is off by default.
func dropElection(_ *kind.Call, lease, _ *v1.Lease) error {
	lease.Spec.Strategy, lease.Spec.PreferredHolder = nil, nil
	return nil
}

func checkLease(at check.At, lease, _ *v1.Lease) {
	check.AtLeast(at.Field("spec", "leaseDurationSeconds"), ptr.Deref(lease.Spec.LeaseDurationSeconds, 1), 1)
	check.NotNegative(at.Field("spec", "leaseTransitions"), ptr.Deref(lease.Spec.LeaseTransitions, 0))
}
