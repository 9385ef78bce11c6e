package kinds

import (
	"slices"

	"github.com/keelson-io/keelson/kind"
)

// IsWorkload holds for Pods, and for the built-in kinds that are there only to make, place, feed or expose them.
// Services and their endpoints are not among those: webhooks and aggregated servers are found through them.
func IsWorkload(k *kind.Kind) bool {
	groups := []string{"apps", "autoscaling", "batch", "node.k8s.io", "policy", "resource.k8s.io", "scheduling.k8s.io", "storage.k8s.io"}
	resources := []string{
		"bindings", "limitranges", "nodes", "persistentvolumeclaims", "persistentvolumes", "pods", "podtemplates", "replicationcontrollers",
		"ingressclasses.networking.k8s.io", "ingresses.networking.k8s.io", "networkpolicies.networking.k8s.io",
		"podcertificaterequests.certificates.k8s.io",
	}
	return slices.Contains(groups, k.Group) || slices.Contains(resources, k.GroupResource().String())
}
