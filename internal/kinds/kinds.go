// Package kinds gathers the built-in kinds. Their rules are in the packages below it.
package kinds

import (
	"cmp"
	"slices"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/version"

	"github.com/keelson-io/keelson/internal/guard/authn"
	"github.com/keelson-io/keelson/internal/kinds/admissionregistration"
	"github.com/keelson-io/keelson/internal/kinds/apiregistration"
	"github.com/keelson-io/keelson/internal/kinds/apps"
	"github.com/keelson-io/keelson/internal/kinds/autoscaling"
	"github.com/keelson-io/keelson/internal/kinds/batch"
	"github.com/keelson-io/keelson/internal/kinds/certificates"
	"github.com/keelson-io/keelson/internal/kinds/coordination"
	"github.com/keelson-io/keelson/internal/kinds/core"
	"github.com/keelson-io/keelson/internal/kinds/crd"
	"github.com/keelson-io/keelson/internal/kinds/flowcontrol"
	"github.com/keelson-io/keelson/internal/kinds/networking"
	"github.com/keelson-io/keelson/internal/kinds/node"
	"github.com/keelson-io/keelson/internal/kinds/own"
	"github.com/keelson-io/keelson/internal/kinds/pod"
	"github.com/keelson-io/keelson/internal/kinds/policy"
	"github.com/keelson-io/keelson/internal/kinds/rbac"
	"github.com/keelson-io/keelson/internal/kinds/resource"
	"github.com/keelson-io/keelson/internal/kinds/review"
	"github.com/keelson-io/keelson/internal/kinds/scheduling"
	"github.com/keelson-io/keelson/internal/kinds/service"
	"github.com/keelson-io/keelson/internal/kinds/storagemigration"
	"github.com/keelson-io/keelson/internal/kinds/volume"
	"github.com/keelson-io/keelson/kind"
)

// Options is what the built-in kinds need from their server. The zero value works.
type Options struct {
	// NodePorts is where Services get their node ports; the default is 30000-32767.
	NodePorts utilnet.PortRange
	// Tokens issues and reviews the tokens of service accounts. Without it neither is served.
	Tokens *authn.Authenticator
	// Added are a program's own kinds, in groups of their own.
	Added []*kind.Kind
	// WithoutWorkloads hides the kinds for which IsWorkload holds. Rules that read them then find none.
	WithoutWorkloads bool
}

// All returns the built-in kinds and the added ones in the order of discovery: by group, the preferred version first, then by plural.
func All(o Options) []*kind.Kind {
	all := slices.Concat(
		admissionregistration.Kinds(),
		apiregistration.Kinds(),
		apps.Kinds(),
		autoscaling.Kinds(),
		batch.Kinds(),
		certificates.Kinds(),
		coordination.Kinds(),
		core.Kinds(review.TokenRequest(o.Tokens)),
		flowcontrol.Kinds(),
		networking.Kinds(),
		node.Kinds(),
		own.Kinds(),
		pod.Kinds(),
		policy.Kinds(),
		rbac.Kinds(),
		resource.Kinds(),
		review.Kinds(o.Tokens),
		scheduling.Kinds(),
		service.Kinds(o.NodePorts),
		storagemigration.Kinds(),
		volume.Kinds(),
	)
	all = append(all, crd.Kind(all, o.Added))
	for _, k := range all {
		if !k.JSONOnly && k.Conversion == nil {
			k.References = referencesOf(k)
		}
		k.Hidden = k.Hidden || o.WithoutWorkloads && IsWorkload(k)
	}
	all = append(all, o.Added...)
	slices.SortFunc(all, func(a, b *kind.Kind) int {
		return cmp.Or(
			cmp.Compare(rank(a.Group), rank(b.Group)),
			cmp.Compare(a.Group, b.Group),
			version.CompareKubeAwareVersionStrings(b.Version, a.Version),
			cmp.Compare(a.Plural, b.Plural),
		)
	})
	return all
}

// rank is a group's place in discovery. Clients resolve a name that two groups share, such as "events", to the first.
func rank(group string) int {
	order := []string{
		"", "apiregistration.k8s.io", "apps", "events.k8s.io", "authentication.k8s.io", "authorization.k8s.io",
		"autoscaling", "batch", "certificates.k8s.io", "networking.k8s.io", "policy", "rbac.authorization.k8s.io",
		"storage.k8s.io", "admissionregistration.k8s.io", "apiextensions.k8s.io", "scheduling.k8s.io",
		"coordination.k8s.io", "node.k8s.io", "discovery.k8s.io", "resource.k8s.io", "flowcontrol.apiserver.k8s.io",
	}
	if i := slices.Index(order, group); i >= 0 {
		return i
	}
	return len(order)
}
