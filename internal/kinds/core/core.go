// Package core owns the kinds of the core group that are neither workloads, services nor volumes.
package core

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/kind"
)

// Kinds returns the package's kinds. token, unless nil, is the action that issues a ServiceAccount's tokens.
func Kinds(token *kind.Kind) []*kind.Kind {
	var actions []*kind.Kind
	if token != nil {
		actions = append(actions, token)
	}
	return []*kind.Kind{
		kind.Stored(kind.Names{
			GroupVersion: corev1.SchemeGroupVersion, Kind: "Namespace", Plural: "namespaces",
			ShortNames: []string{"ns"},
		}, kind.Rules[*corev1.Namespace]{
			Traits: kind.Traits{DeleteReturnsObject: true, NoDeleteCollection: true},
			Parts:  []kind.Part[*corev1.Namespace]{{Name: "status"}, {Name: "finalize", UpdateOnly: true}},
		}),
		kind.Stored(kind.Names{
			GroupVersion: corev1.SchemeGroupVersion, Kind: "ConfigMap", Plural: "configmaps", Namespaced: true,
			ShortNames: []string{"cm"},
		}, kind.Rules[*corev1.ConfigMap]{}),
		kind.Stored(kind.Names{
			GroupVersion: corev1.SchemeGroupVersion, Kind: "Secret", Plural: "secrets", Namespaced: true,
		}, kind.Rules[*corev1.Secret]{}),
		kind.Stored(kind.Names{
			GroupVersion: corev1.SchemeGroupVersion, Kind: "ServiceAccount", Plural: "serviceaccounts", Namespaced: true,
			ShortNames: []string{"sa"},
		}, kind.Rules[*corev1.ServiceAccount]{
			Actions: actions,
			Traits:  kind.Traits{DeleteReturnsObject: true},
		}),
		kind.Stored(kind.Names{
			GroupVersion: corev1.SchemeGroupVersion, Kind: "Node", Plural: "nodes",
			ShortNames: []string{"no"},
		}, kind.Rules[*corev1.Node]{
			Traits: kind.Traits{StatusOnCreate: true},
			Parts:  []kind.Part[*corev1.Node]{{Name: "status"}},
		}),
		kind.Stored(kind.Names{
			GroupVersion: corev1.SchemeGroupVersion, Kind: "LimitRange", Plural: "limitranges", Namespaced: true,
			ShortNames: []string{"limits"},
		}, kind.Rules[*corev1.LimitRange]{
			Traits: kind.Traits{CreateOnUpdate: true},
		}),
		kind.Stored(kind.Names{
			GroupVersion: corev1.SchemeGroupVersion, Kind: "ResourceQuota", Plural: "resourcequotas", Namespaced: true,
			ShortNames: []string{"quota"},
		}, kind.Rules[*corev1.ResourceQuota]{
			Traits: kind.Traits{DeleteReturnsObject: true},
			Parts:  []kind.Part[*corev1.ResourceQuota]{{Name: "status"}},
		}),
		kind.Stored(kind.Names{
			GroupVersion: corev1.SchemeGroupVersion, Kind: "Event", Plural: "events", Namespaced: true,
			ShortNames: []string{"ev"},
		}, kind.Rules[*corev1.Event]{
			Traits: kind.Traits{CreateOnUpdate: true, IgnoresPropagation: true, AnyFinalizer: true},
		}),
	}
}
