// Package resource defines the kinds of resource.k8s.io.
package resource

import (
	v1 "k8s.io/api/resource/v1"

	"github.com/keelson-io/keelson/kind"
)

// Kinds returns the kinds of the group.
func Kinds() []*kind.Kind {
	return []*kind.Kind{
		kind.Stored(kind.Names{
			GroupVersion: v1.SchemeGroupVersion, Kind: "DeviceClass", Plural: "deviceclasses",
		}, kind.Rules[*v1.DeviceClass]{
			Traits: kind.Traits{DeleteReturnsObject: true},
		}),
		kind.Stored(kind.Names{
			GroupVersion: v1.SchemeGroupVersion, Kind: "DeviceTaintRule", Plural: "devicetaintrules",
		}, kind.Rules[*v1.DeviceTaintRule]{
			Parts:  []kind.Part[*v1.DeviceTaintRule]{{Name: "status"}},
			Traits: kind.Traits{DeleteReturnsObject: true},
		}),
		kind.Stored(kind.Names{
			GroupVersion: v1.SchemeGroupVersion, Kind: "ResourceClaim", Plural: "resourceclaims",
			Namespaced: true,
		}, kind.Rules[*v1.ResourceClaim]{
			Parts:  []kind.Part[*v1.ResourceClaim]{{Name: "status"}},
			Traits: kind.Traits{DeleteReturnsObject: true},
		}),
		kind.Stored(kind.Names{
			GroupVersion: v1.SchemeGroupVersion, Kind: "ResourceClaimTemplate", Plural: "resourceclaimtemplates",
			Namespaced: true,
		}, kind.Rules[*v1.ResourceClaimTemplate]{
			Traits: kind.Traits{DeleteReturnsObject: true},
		}),
		kind.Stored(kind.Names{
			GroupVersion: v1.SchemeGroupVersion, Kind: "ResourceSlice", Plural: "resourceslices",
		}, kind.Rules[*v1.ResourceSlice]{
			Traits: kind.Traits{DeleteReturnsObject: true},
		}),
	}
}
