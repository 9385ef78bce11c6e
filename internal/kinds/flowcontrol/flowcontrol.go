// Package flowcontrol defines the kinds of flowcontrol.apiserver.k8s.io.
package flowcontrol

import (
	v1 "k8s.io/api/flowcontrol/v1"

	"github.com/keelson-io/keelson/kind"
)

// Kinds returns the kinds of the group.
func Kinds() []*kind.Kind {
	return []*kind.Kind{
		kind.Stored(kind.Names{
			GroupVersion: v1.SchemeGroupVersion, Kind: "FlowSchema", Plural: "flowschemas",
		}, kind.Rules[*v1.FlowSchema]{
			Parts: []kind.Part[*v1.FlowSchema]{{Name: "status"}},
		}),
		kind.Stored(kind.Names{
			GroupVersion: v1.SchemeGroupVersion, Kind: "PriorityLevelConfiguration", Plural: "prioritylevelconfigurations",
		}, kind.Rules[*v1.PriorityLevelConfiguration]{
			Parts: []kind.Part[*v1.PriorityLevelConfiguration]{{Name: "status"}},
		}),
	}
}
