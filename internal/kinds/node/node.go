// Package node defines the kinds of node.k8s.io: runtime classes.
package node

import (
	v1 "k8s.io/api/node/v1"

	"github.com/keelson-io/keelson/kind"
)

// Kinds returns the kinds of the group.
func Kinds() []*kind.Kind {
	return []*kind.Kind{
		kind.Stored(kind.Names{
			GroupVersion: v1.SchemeGroupVersion, Kind: "RuntimeClass", Plural: "runtimeclasses",
		}, kind.Rules[*v1.RuntimeClass]{
			Traits: kind.Traits{CreateOnUpdate: true, UpdateNeedsVersion: true, AnyFinalizer: true},
		}),
	}
}
