package service

import (
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/kinds/check"
)

func familyOf(address netip.Addr) corev1.IPFamily {
	if address.Is4() {
		return corev1.IPv4Protocol
	}
	return corev1.IPv6Protocol
}

// unbound reports whether a Service may name any family: it has no address, and its endpoints are not pods.
func unbound(s *corev1.Service) bool { return headless(s) && len(s.Spec.Selector) == 0 }

// checkAddressFields requires that clusterIP, clusterIPs, ipFamilies and ipFamilyPolicy are valid and agree.
func checkAddressFields(spec check.At, s *corev1.Service) {
	families := check.Unique[corev1.IPFamily]{}
	for i, family := range s.Spec.IPFamilies {
		check.Enum(spec.Field("ipFamilies").Index(i), family, corev1.IPv4Protocol, corev1.IPv6Protocol)
		families.Check(spec.Field("ipFamilies").Index(i), family)
	}
	if policy := s.Spec.IPFamilyPolicy; policy != nil {
		check.Enum(spec.Field("ipFamilyPolicy"), *policy,
			corev1.IPFamilyPolicyPreferDualStack, corev1.IPFamilyPolicyRequireDualStack, corev1.IPFamilyPolicySingleStack)
	}

	at, texts := spec.Field("clusterIPs"), s.Spec.ClusterIPs
	if len(texts) > 0 && texts[0] != s.Spec.ClusterIP {
		at.Invalid(texts, "must start with clusterIP")
	}
	var found []corev1.IPFamily
	for i, text := range texts {
		if (i > 0 || text != corev1.ClusterIPNone) && at.Index(i).LooseIP(text) {
			found = append(found, familyOf(check.LooseIP(text)))
		}
	}
	switch {
	case len(texts) > 1 && texts[0] == corev1.ClusterIPNone:
		at.Invalid(texts, `"None" must stand alone`)
	case len(texts) > 2, len(found) == 2 && found[0] == found[1]:
		at.Invalid(texts, "may hold at most one address of IPv4 and one of IPv6")
	}
	if len(found) < len(texts) {
		return
	}
	for i, family := range s.Spec.IPFamilies[:min(len(found), len(s.Spec.IPFamilies))] {
		if family != found[i] && (family == corev1.IPv4Protocol || family == corev1.IPv6Protocol) {
			at.Index(i).Invalid(texts[i], fmt.Sprintf("must be an %s address, as ipFamilies[%d] says", family, i))
		}
	}
}

// settlePolicy gives a Service its ipFamilyPolicy, and the families of the addresses that it names.
func settlePolicy(at check.At, s, old *corev1.Service, network network) {
	spec := &s.Spec
	if spec.IPFamilyPolicy == nil {
		spec.IPFamilyPolicy = new(corev1.IPFamilyPolicySingleStack)
		if unbound(s) {
			spec.IPFamilyPolicy = new(corev1.IPFamilyPolicyRequireDualStack)
		}
	}
	policy := *spec.IPFamilyPolicy
	single := policy == corev1.IPFamilyPolicySingleStack
	if old != nil && single {
		// The change of policy is enough to give up the second family.
		spec.ClusterIPs = firstIfUnchanged(spec.ClusterIPs, old.Spec.ClusterIPs)
		spec.IPFamilies = firstIfUnchanged(spec.IPFamilies, old.Spec.IPFamilies)
	}
	switch {
	case single && (len(spec.ClusterIPs) > 1 || len(spec.IPFamilies) > 1):
		at.Field("ipFamilyPolicy").Invalid(policy, "must be PreferDualStack or RequireDualStack for two families")
	case !single && old != nil && (halved(spec.ClusterIPs, old.Spec.ClusterIPs) || halved(spec.IPFamilies, old.Spec.IPFamilies)):
		at.Field("ipFamilyPolicy").Invalid(policy, "must be SingleStack to give up the second family")
	}
	for i := len(spec.IPFamilies); i < len(spec.ClusterIPs) && !headless(s); i++ {
		family := familyOf(check.LooseIP(spec.ClusterIPs[i]))
		network.checkFamily(at.Field("clusterIPs").Index(i), spec.ClusterIPs[i], family)
		spec.IPFamilies = append(spec.IPFamilies, family)
	}
}

func firstIfUnchanged[T comparable](list, old []T) []T {
	if len(list) > 1 && slices.Equal(list, old) {
		return list[:1]
	}
	return list
}

func halved[T any](list, old []T) bool { return len(list) == 1 && len(old) == 2 }

// settleFamilies completes ipFamilies as the policy asks and the cluster allows.
func settleFamilies(at check.At, s, old *corev1.Service, network network) {
	spec, policy := &s.Spec, *s.Spec.IPFamilyPolicy
	if old != nil && policy == corev1.IPFamilyPolicyPreferDualStack && ptr.Equal(spec.IPFamilyPolicy, old.Spec.IPFamilyPolicy) &&
		slices.Equal(spec.ClusterIPs, old.Spec.ClusterIPs) && slices.Equal(spec.IPFamilies, old.Spec.IPFamilies) {
		// A mere preference gains no address by an unrelated write after the cluster has gained a family.
		return
	}
	dual := len(network.families) == 2 || unbound(s)
	if policy == corev1.IPFamilyPolicyRequireDualStack && !dual {
		at.Field("ipFamilyPolicy").Invalid(policy, "this cluster has only "+string(network.families[0]))
	}
	for i, family := range spec.IPFamilies {
		if !unbound(s) {
			network.checkFamily(at.Field("ipFamilies").Index(i), family, family)
		}
	}
	if len(spec.IPFamilies) == 0 {
		spec.IPFamilies = []corev1.IPFamily{network.families[0]}
	}
	if dual && policy != corev1.IPFamilyPolicySingleStack && len(spec.IPFamilies) == 1 {
		other := corev1.IPv4Protocol
		if spec.IPFamilies[0] == other {
			other = corev1.IPv6Protocol
		}
		spec.IPFamilies = append(spec.IPFamilies, other)
	}
}
