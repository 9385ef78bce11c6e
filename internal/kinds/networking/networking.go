// Package networking defines the kinds of networking.k8s.io that route and filter traffic.
package networking

import (
	v1 "k8s.io/api/networking/v1"

	"github.com/keelson-io/keelson/kind"
)

// Kinds returns the kinds of the group.
func Kinds() []*kind.Kind {
	return []*kind.Kind{
		kind.Stored(kind.Names{
			GroupVersion: v1.SchemeGroupVersion, Kind: "Ingress", Plural: "ingresses",
			Namespaced: true,
			ShortNames: []string{"ing"},
		}, kind.Rules[*v1.Ingress]{
			Parts: []kind.Part[*v1.Ingress]{{Name: "status"}},
		}),
		kind.Stored(kind.Names{
			GroupVersion: v1.SchemeGroupVersion, Kind: "IngressClass", Plural: "ingressclasses",
		}, kind.Rules[*v1.IngressClass]{}),
		kind.Stored(kind.Names{
			GroupVersion: v1.SchemeGroupVersion, Kind: "NetworkPolicy", Plural: "networkpolicies",
			Namespaced: true,
			ShortNames: []string{"netpol"},
		}, kind.Rules[*v1.NetworkPolicy]{}),
	}
}
