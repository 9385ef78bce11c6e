// Package autoscaling defines the kinds of autoscaling: the horizontal pod autoscaler.
package autoscaling

import (
	v2 "k8s.io/api/autoscaling/v2"

	"github.com/keelson-io/keelson/kind"
)

// Kinds returns the kinds of the group.
func Kinds() []*kind.Kind {
	return []*kind.Kind{
		kind.Stored(kind.Names{
			GroupVersion: v2.SchemeGroupVersion, Kind: "HorizontalPodAutoscaler", Plural: "horizontalpodautoscalers",
			Namespaced: true,
			ShortNames: []string{"hpa"}, Categories: []string{"all"},
		}, kind.Rules[*v2.HorizontalPodAutoscaler]{
			Parts: []kind.Part[*v2.HorizontalPodAutoscaler]{{Name: "status"}},
		}),
	}
}
