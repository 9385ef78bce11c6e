// Package networking defines the kinds of networking.k8s.io that route and filter traffic: Ingress,
// IngressClass and NetworkPolicy. Those that hand out addresses are in package service.
package networking

import (
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/kind"
)

// Kinds returns the kinds of the package.
func Kinds() []*kind.Kind {
	return []*kind.Kind{ingresses(), ingressClasses(), networkPolicies()}
}

// checkReference checks a pointer to an object of any kind.
func checkReference(at check.At, group *string, kindName, name string) {
	if group != nil {
		at.Field("apiGroup").Is(*group, validation.IsDNS1123Subdomain)
	}
	at.Field("kind").Needs(kindName, content.IsPathSegmentName)
	at.Field("name").Needs(name, content.IsPathSegmentName)
}
