// Package storagemigration defines the kind of storagemigration.k8s.io: the request to write all
// objects of a resource again. A controller elsewhere carries it out.
package storagemigration

import (
	"time"

	v1 "k8s.io/api/storagemigration/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/internal/quirk"
	"github.com/keelson-io/keelson/kind"
)

type migration = v1.StorageVersionMigration

// Kinds returns the kinds of the group.
func Kinds() []*kind.Kind {
	names := kind.Names{GroupVersion: v1.SchemeGroupVersion, Kind: "StorageVersionMigration", Plural: "storageversionmigrations"}
	return []*kind.Kind{kind.Stored(names, kind.Rules[*migration]{
		Validate: check.With(checkMigration),
		Parts:    []kind.Part[*migration]{check.StatusOnly(checkStatus)},
		Columns: []kind.Column[*migration]{
			kind.NameColumn[*migration](),
			{
				Name: "Resource", Description: "The resource whose objects are written again.",
				Cell: func(m *migration, _ time.Time) any { return schema.GroupResource(m.Spec.Resource).String() },
			},
		},
		Traits: quirk.Traits{UpdateNeedsVersion: true},
	})}
}

func checkMigration(at check.At, m, old *migration) {
	at.Field("spec", "resource", "resource").Needs(m.Spec.Resource.Resource, validation.IsDNS1035Label)
	at.Field("spec", "resource", "group").Optional(m.Spec.Resource.Group, validation.IsDNS1123Subdomain)
	if old != nil {
		at.Field("spec").Immutable(m.Spec, old.Spec)
	}
}

func checkStatus(at check.At, m, old *migration) {
	at.Field("resourceVersion").Optional(m.Status.ResourceVersion, content.IsDecimalInteger)
	if old.Status.ResourceVersion != "" {
		at.Field("resourceVersion").Immutable(m.Status.ResourceVersion, old.Status.ResourceVersion)
	}
	at.Field("conditions").Conditions(m.Status.Conditions)
	states := check.Count(inState(m, v1.MigrationRunning), inState(m, v1.MigrationSucceeded), inState(m, v1.MigrationFailed))
	if states > 1 {
		at.Field("conditions").Invalid(states, "only one of Running, Succeeded and Failed may be true")
	}
	for _, end := range []v1.MigrationConditionType{v1.MigrationSucceeded, v1.MigrationFailed} {
		if inState(old, end) && !inState(m, end) {
			at.Field("conditions").Invalid(end, "must stay true: the migration has ended")
		}
	}
}

func inState(m *migration, state v1.MigrationConditionType) bool {
	return meta.IsStatusConditionTrue(m.Status.Conditions, string(state))
}
