// Package admissionregistration defines the kinds of admissionregistration.k8s.io.
package admissionregistration

import (
	v1 "k8s.io/api/admissionregistration/v1"

	"github.com/keelson-io/keelson/kind"
)

// Kinds returns the kinds of the group.
func Kinds() []*kind.Kind {
	return []*kind.Kind{
		kind.Stored(kind.Names{
			GroupVersion: v1.SchemeGroupVersion, Kind: "MutatingWebhookConfiguration", Plural: "mutatingwebhookconfigurations",
			Categories: []string{"api-extensions"},
		}, kind.Rules[*v1.MutatingWebhookConfiguration]{
			Traits: kind.Traits{UpdateNeedsVersion: true, AnyFinalizer: true},
		}),
		kind.Stored(kind.Names{
			GroupVersion: v1.SchemeGroupVersion, Kind: "ValidatingWebhookConfiguration", Plural: "validatingwebhookconfigurations",
			Categories: []string{"api-extensions"},
		}, kind.Rules[*v1.ValidatingWebhookConfiguration]{
			Traits: kind.Traits{UpdateNeedsVersion: true, AnyFinalizer: true},
		}),
		kind.Stored(kind.Names{
			GroupVersion: v1.SchemeGroupVersion, Kind: "ValidatingAdmissionPolicy", Plural: "validatingadmissionpolicies",
			Categories: []string{"api-extensions"},
		}, kind.Rules[*v1.ValidatingAdmissionPolicy]{
			Parts:  []kind.Part[*v1.ValidatingAdmissionPolicy]{{Name: "status"}},
			Traits: kind.Traits{UpdateNeedsVersion: true, AnyFinalizer: true},
		}),
		kind.Stored(kind.Names{
			GroupVersion: v1.SchemeGroupVersion, Kind: "ValidatingAdmissionPolicyBinding", Plural: "validatingadmissionpolicybindings",
			Categories: []string{"api-extensions"},
		}, kind.Rules[*v1.ValidatingAdmissionPolicyBinding]{
			Traits: kind.Traits{UpdateNeedsVersion: true, AnyFinalizer: true},
		}),
		kind.Stored(kind.Names{
			GroupVersion: v1.SchemeGroupVersion, Kind: "MutatingAdmissionPolicy", Plural: "mutatingadmissionpolicies",
			Categories: []string{"api-extensions"},
		}, kind.Rules[*v1.MutatingAdmissionPolicy]{
			Traits: kind.Traits{UpdateNeedsVersion: true, AnyFinalizer: true},
		}),
		kind.Stored(kind.Names{
			GroupVersion: v1.SchemeGroupVersion, Kind: "MutatingAdmissionPolicyBinding", Plural: "mutatingadmissionpolicybindings",
			Categories: []string{"api-extensions"},
		}, kind.Rules[*v1.MutatingAdmissionPolicyBinding]{
			Traits: kind.Traits{UpdateNeedsVersion: true, AnyFinalizer: true},
		}),
	}
}
