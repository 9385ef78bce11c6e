// Package service owns Services, their endpoints, and the addresses and ports that they are given.
package service

import (
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/keelson-io/keelson/kind"
)

// Kinds returns the package's kinds.
func Kinds(_ utilnet.PortRange) []*kind.Kind {
	return []*kind.Kind{
		kind.Stored(kind.Names{
			GroupVersion: corev1.SchemeGroupVersion, Kind: "Service", Plural: "services", Namespaced: true,
			ShortNames: []string{"svc"}, Categories: []string{"all"},
		}, kind.Rules[*corev1.Service]{
			Traits: kind.Traits{CreateOnUpdate: true, DeleteReturnsObject: true},
			Parts:  []kind.Part[*corev1.Service]{{Name: "status"}},
		}),
		kind.Stored(kind.Names{
			GroupVersion: corev1.SchemeGroupVersion, Kind: "Endpoints", Plural: "endpoints", Namespaced: true,
			ShortNames: []string{"ep"},
		}, kind.Rules[*corev1.Endpoints]{
			Traits: kind.Traits{CreateOnUpdate: true},
		}),
		kind.Stored(kind.Names{
			GroupVersion: discoveryv1.SchemeGroupVersion, Kind: "EndpointSlice", Plural: "endpointslices", Namespaced: true,
		}, kind.Rules[*discoveryv1.EndpointSlice]{}),
		kind.Stored(kind.Names{
			GroupVersion: networkingv1.SchemeGroupVersion, Kind: "ServiceCIDR", Plural: "servicecidrs",
		}, kind.Rules[*networkingv1.ServiceCIDR]{
			Parts: []kind.Part[*networkingv1.ServiceCIDR]{{Name: "status"}},
		}),
		kind.Stored(kind.Names{
			GroupVersion: networkingv1.SchemeGroupVersion, Kind: "IPAddress", Plural: "ipaddresses",
			ShortNames: []string{"ip"},
		}, kind.Rules[*networkingv1.IPAddress]{}),
	}
}
