package service

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/kind"
)

func addressKind() *kind.Kind {
	return kind.Stored(kind.Names{
		GroupVersion: networkingv1.SchemeGroupVersion, Kind: "IPAddress", Plural: "ipaddresses", ShortNames: []string{"ip"},
	}, kind.Rules[*networkingv1.IPAddress]{
		ValidName: func(name string, _ bool) (problems []string) {
			for _, err := range validation.IsValidIP(nil, name) {
				problems = append(problems, err.Detail)
			}
			return problems
		},
		Validate: check.With(checkAddress),
		Commit:   keepAddressInUse,
		Columns: []kind.Column[*networkingv1.IPAddress]{
			kind.NameColumn[*networkingv1.IPAddress](),
			{Name: "ParentRef", Description: "The object that has the address.", Cell: addressParent},
		},
	})
}

func checkAddress(at check.At, address, old *networkingv1.IPAddress) {
	at, parent := at.Field("spec", "parentRef"), address.Spec.ParentRef
	if old != nil {
		at.Immutable(parent, old.Spec.ParentRef)
	}
	if at.Present(parent != nil) {
		at.Field("group").Optional(parent.Group, content.IsDNS1123Subdomain)
		at.Field("resource").Needs(parent.Resource, content.IsPathSegmentName)
		at.Field("namespace").Optional(parent.Namespace, content.IsPathSegmentName)
		at.Field("name").Needs(parent.Name, content.IsPathSegmentName)
	}
}

// keepAddressInUse refuses to remove the record of an address that a Service has, which could then be handed out again.
func keepAddressInUse(c *kind.Call, address, old *networkingv1.IPAddress) error {
	if address != nil {
		return nil
	}
	parent := old.Spec.ParentRef
	if parent.Group != "" || parent.Resource != "services" || !c.Has("services", parent.Namespace, parent.Name) {
		return nil
	}
	s, err := kind.Get[*corev1.Service](c, "services", parent.Namespace, parent.Name)
	if err != nil || !recordsOf(s).Has(record{addressResource, old.Name}) {
		return err
	}
	return apierrors.NewForbidden(c.Kind.GroupResource(), old.Name,
		fmt.Errorf("the Service %s/%s has this address; delete the Service to release it", parent.Namespace, parent.Name))
}

func addressParent(address *networkingv1.IPAddress, _ time.Time) any {
	parent := address.Spec.ParentRef
	if parent == nil {
		return none
	}
	text := strings.ToLower(parent.Resource)
	if parent.Group != "" {
		text += "." + parent.Group
	}
	if parent.Namespace != "" {
		text += "/" + parent.Namespace
	}
	return text + "/" + parent.Name
}
