package networking

import (
	"cmp"
	"math"
	"net"
	"time"

	corev1 "k8s.io/api/core/v1"
	v1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	netutils "k8s.io/utils/net"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/internal/spelling"
	"github.com/keelson-io/keelson/kind"
)

func networkPolicies() *kind.Kind {
	names := kind.Names{
		GroupVersion: v1.SchemeGroupVersion, Kind: "NetworkPolicy", Plural: "networkpolicies",
		ShortNames: []string{"netpol"}, Namespaced: true,
	}
	return kind.Stored(names, kind.Rules[*v1.NetworkPolicy]{
		Default:       defaultPolicy,
		Validate:      check.With(checkPolicy),
		Warn:          warnOfBlocks,
		NewGeneration: func(p, old *v1.NetworkPolicy) bool { return !equality.Semantic.DeepEqual(p.Spec, old.Spec) },
		Columns: []kind.Column[*v1.NetworkPolicy]{
			kind.NameColumn[*v1.NetworkPolicy](),
			{
				Name: "Pod-Selector", Description: "The pods that the policy is for.",
				Cell: func(p *v1.NetworkPolicy, _ time.Time) any { return metav1.FormatLabelSelector(&p.Spec.PodSelector) },
			},
			kind.AgeColumn[*v1.NetworkPolicy](),
		},
	})
}

func defaultPolicy(policy *v1.NetworkPolicy) {
	defaultPorts := func(ports []v1.NetworkPolicyPort) {
		for i := range ports {
			ports[i].Protocol = cmp.Or(ports[i].Protocol, new(corev1.ProtocolTCP))
		}
	}
	spec := &policy.Spec
	for _, rule := range spec.Ingress {
		defaultPorts(rule.Ports)
	}
	for _, rule := range spec.Egress {
		defaultPorts(rule.Ports)
	}
	if len(spec.PolicyTypes) == 0 {
		spec.PolicyTypes = []v1.PolicyType{v1.PolicyTypeIngress}
		if len(spec.Egress) > 0 {
			spec.PolicyTypes = append(spec.PolicyTypes, v1.PolicyTypeEgress)
		}
	}
}

func checkPolicy(at check.At, policy, _ *v1.NetworkPolicy) {
	at.Field("spec", "podSelector").Selector(&policy.Spec.PodSelector)
	check.Each(at.Field("spec", "ingress"), policy.Spec.Ingress, func(at check.At, rule v1.NetworkPolicyIngressRule) {
		check.Each(at.Field("ports"), rule.Ports, checkPort)
		check.Each(at.Field("from"), rule.From, checkPeer)
	})
	check.Each(at.Field("spec", "egress"), policy.Spec.Egress, func(at check.At, rule v1.NetworkPolicyEgressRule) {
		check.Each(at.Field("ports"), rule.Ports, checkPort)
		check.Each(at.Field("to"), rule.To, checkPeer)
	})

	at, types := at.Field("spec", "policyTypes"), policy.Spec.PolicyTypes
	if len(types) > 2 {
		at.Invalid(types, "may have at most two entries")
		return
	}
	check.Each(at, types, func(at check.At, t v1.PolicyType) { check.Enum(at, t, v1.PolicyTypeIngress, v1.PolicyTypeEgress) })
}

func checkPort(at check.At, p v1.NetworkPolicyPort) {
	if p.Protocol != nil {
		at.Field("protocol").Transport(*p.Protocol)
	}
	numbered := p.Port != nil && p.Port.Type == intstr.Int
	if numbered {
		at.Field("port").PortNumber(p.Port.IntVal)
	} else if p.Port != nil {
		at.Field("port").Is(p.Port.StrVal, spelling.PortName)
	}
	switch {
	case p.EndPort == nil:
	case numbered:
		check.Between(at.Field("endPort"), *p.EndPort, max(p.Port.IntVal, 1), math.MaxUint16)
	default:
		at.Field("endPort").Invalid(*p.EndPort, "needs a port that is a number")
	}
}

func checkPeer(at check.At, peer v1.NetworkPolicyPeer) {
	at.Field("podSelector").Selector(peer.PodSelector)
	at.Field("namespaceSelector").Selector(peer.NamespaceSelector)
	if peer.IPBlock != nil {
		checkBlock(at.Field("ipBlock"), peer.IPBlock)
	}
	switch check.Count(peer.IPBlock != nil, peer.PodSelector != nil || peer.NamespaceSelector != nil) {
	case 0:
		at.Required("needs a selector or an ipBlock")
	case 2:
		at.Forbidden("an ipBlock cannot be combined with a selector")
	}
}

func checkBlock(at check.At, block *v1.IPBlock) {
	if !at.Field("cidr").Present(block.CIDR != "") {
		return
	}
	whole, wholeBits := parseCIDR(at.Field("cidr"), block.CIDR)
	if whole == nil {
		return
	}
	check.Each(at.Field("except"), block.Except, func(at check.At, cidr string) {
		if part, bits := parseCIDR(at, cidr); part != nil && (bits <= wholeBits || !whole.Contains(part.IP)) {
			at.Invalid(cidr, "must lie within cidr, and be smaller")
		}
	})
}

// parseCIDR returns a network and the length of its prefix, or reports why it cannot.
func parseCIDR(at check.At, cidr string) (*net.IPNet, int) {
	at.LooseCIDR(cidr)
	_, network, err := netutils.ParseCIDRSloppy(cidr)
	if err != nil {
		return nil, 0
	}
	bits, _ := network.Mask.Size()
	return network, bits
}

func warnOfBlocks(policy, _ *v1.NetworkPolicy) []string {
	var warnings []string
	warn := func(list *field.Path, peers []v1.NetworkPolicyPeer) {
		for i, peer := range peers {
			if peer.IPBlock == nil {
				continue
			}
			block := list.Index(i).Child("ipBlock")
			warnings = append(warnings, validation.GetWarningsForCIDR(block.Child("cidr"), peer.IPBlock.CIDR)...)
			for j, cidr := range peer.IPBlock.Except {
				warnings = append(warnings, validation.GetWarningsForCIDR(block.Child("except").Index(j), cidr)...)
			}
		}
	}
	for i, rule := range policy.Spec.Ingress {
		warn(field.NewPath("spec", "ingress").Index(i).Child("from"), rule.From)
	}
	for i, rule := range policy.Spec.Egress {
		warn(field.NewPath("spec", "egress").Index(i).Child("to"), rule.To)
	}
	return warnings
}
