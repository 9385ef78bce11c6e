// Package batch defines the kinds of the batch group.
package batch

import (
	batchv1 "k8s.io/api/batch/v1"

	"github.com/keelson-io/keelson/kind"
)

// Kinds returns the package's kinds.
func Kinds() []*kind.Kind {
	return []*kind.Kind{
		kind.Stored(kind.Names{
			GroupVersion: batchv1.SchemeGroupVersion, Kind: "CronJob", Plural: "cronjobs", Namespaced: true,
			ShortNames: []string{"cj"},
			Categories: []string{"all"},
		}, kind.Rules[*batchv1.CronJob]{
			Parts: []kind.Part[*batchv1.CronJob]{{Name: "status"}},
		}),
		kind.Stored(kind.Names{
			GroupVersion: batchv1.SchemeGroupVersion, Kind: "Job", Plural: "jobs", Namespaced: true,
			Categories: []string{"all"},
		}, kind.Rules[*batchv1.Job]{
			Parts:  []kind.Part[*batchv1.Job]{{Name: "status"}},
			Traits: kind.Traits{OrphansByDefault: true},
		}),
	}
}
