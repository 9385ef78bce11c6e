package service

import (
	"strings"
	"time"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/internal/quirk"
	"github.com/keelson-io/keelson/kind"
)

func cidrKind() *kind.Kind {
	return kind.Stored(kind.Names{
		GroupVersion: networkingv1.SchemeGroupVersion, Kind: "ServiceCIDR", Plural: "servicecidrs",
	}, kind.Rules[*networkingv1.ServiceCIDR]{
		Validate: check.With(checkCIDR),
		Parts: []kind.Part[*networkingv1.ServiceCIDR]{{
			Name: "status",
			Prepare: func(_ *kind.Call, c, old *networkingv1.ServiceCIDR) error {
				metav1.ResetObjectMetaForStatus(c, old)
				return nil
			},
		}},
		Columns: []kind.Column[*networkingv1.ServiceCIDR]{
			kind.NameColumn[*networkingv1.ServiceCIDR](),
			{
				Name: "CIDRs", Description: "The ranges from which Services get addresses.",
				Cell: func(c *networkingv1.ServiceCIDR, _ time.Time) any { return strings.Join(c.Spec.CIDRs, ",") },
			},
			kind.AgeColumn[*networkingv1.ServiceCIDR](),
		},
		Traits: quirk.Traits{StatusOnCreate: true},
	})
}

// checkCIDR lets an update add the other family, and change nothing else.
func checkCIDR(at check.At, c, old *networkingv1.ServiceCIDR) {
	at, cidrs := at.Field("spec", "cidrs"), c.Spec.CIDRs
	var kept []string
	if old != nil {
		kept = old.Spec.CIDRs
	}
	switch {
	case len(cidrs) < len(kept):
		at.Immutable(cidrs, kept)
		return
	case len(cidrs) > 2:
		at.Invalid(cidrs, "may hold at most two ranges")
		return
	}
	at.Present(len(cidrs) > 0)
	for i, cidr := range cidrs {
		if i < len(kept) {
			at.Index(i).Immutable(cidr, kept[i])
		} else {
			at.Add(validation.IsValidCIDR(at.Index(i).Path(), cidr)...)
		}
	}
	if len(cidrs) > len(kept) {
		at.OnePerFamily(cidrs)
	}
}
