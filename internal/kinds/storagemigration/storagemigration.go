// Package storagemigration defines the kinds of storagemigration.k8s.io.
package storagemigration

import (
	v1 "k8s.io/api/storagemigration/v1"

	"github.com/keelson-io/keelson/kind"
)

// Kinds returns the kinds of the group.
func Kinds() []*kind.Kind {
	return []*kind.Kind{
		kind.Stored(kind.Names{
			GroupVersion: v1.SchemeGroupVersion, Kind: "StorageVersionMigration", Plural: "storageversionmigrations",
		}, kind.Rules[*v1.StorageVersionMigration]{
			Parts:  []kind.Part[*v1.StorageVersionMigration]{{Name: "status"}},
			Traits: kind.Traits{UpdateNeedsVersion: true},
		}),
	}
}
