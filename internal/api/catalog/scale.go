package catalog

import (
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"

	"github.com/keelson-io/keelson/kind"
)

// scaleKind is the body of every "scale" subresource.
func scaleKind() *kind.Kind {
	type scale = *autoscalingv1.Scale
	name := kind.NameColumn[scale]()
	name.Format = ""
	names := kind.Names{GroupVersion: autoscalingv1.SchemeGroupVersion, Kind: "Scale", Namespaced: true}
	return kind.Stored(names, kind.Rules[scale]{Columns: []kind.Column[scale]{
		name,
		{
			Name: "Desired", Type: "integer", Description: "How many replicas there should be.",
			Cell: func(s scale, _ time.Time) any { return s.Spec.Replicas },
		},
		{
			Name: "Available", Type: "integer", Description: "How many replicas there are.",
			Cell: func(s scale, _ time.Time) any { return s.Status.Replicas },
		},
		kind.AgeColumn[scale](),
	}})
}
