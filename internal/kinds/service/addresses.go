package service

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/kind"
)

const (
	cidrResource    = "servicecidrs.networking.k8s.io"
	addressResource = "ipaddresses.networking.k8s.io"
	// defaultName is the name of the default ServiceCIDR, and of the API's own Service.
	defaultName = "kubernetes"
)

// network is what the ServiceCIDRs offer.
type network struct {
	// families are those of the default ServiceCIDR, or without it those of the others; the primary is first.
	// There is always at least one.
	families []corev1.IPFamily
	// ranges are those of the ServiceCIDRs that are neither being deleted nor marked as not ready.
	ranges []netip.Prefix
}

func readNetwork(r kind.Reader) (network, error) {
	cidrs, err := kind.List[*networkingv1.ServiceCIDR](r, cidrResource, "")
	hasDefault := slices.ContainsFunc(cidrs, func(c *networkingv1.ServiceCIDR) bool { return c.Name == defaultName })
	var n network
	for _, cidr := range cidrs {
		usable := cidr.DeletionTimestamp == nil &&
			!meta.IsStatusConditionFalse(cidr.Status.Conditions, networkingv1.ServiceCIDRConditionReady)
		for _, text := range cidr.Spec.CIDRs {
			prefix, err := netip.ParsePrefix(text)
			if err != nil {
				return n, fmt.Errorf("read ServiceCIDR %q: %w", cidr.Name, err)
			}
			family := familyOf(prefix.Addr())
			if (cidr.Name == defaultName || !hasDefault) && !slices.Contains(n.families, family) {
				n.families = append(n.families, family)
			}
			if usable {
				n.ranges = append(n.ranges, prefix)
			}
		}
	}
	if len(n.families) == 0 {
		n.families = []corev1.IPFamily{corev1.IPv4Protocol}
	}
	return n, err
}

func (n network) checkFamily(at check.At, value any, family corev1.IPFamily) {
	if !slices.Contains(n.families, family) {
		at.Invalid(value, fmt.Sprintf("this cluster has no %s addresses for Services", family))
	}
}

// offers reports whether a Service may have an address: it is in a range, and is not that range's own
// address or, in IPv4, its broadcast address.
func (n network) offers(address netip.Addr) bool {
	return slices.ContainsFunc(n.ranges, func(p netip.Prefix) bool {
		return p.Contains(address) && address != p.Addr() && (address.Is6() || p.Contains(address.Next()))
	})
}

// pick returns a free address of a family, if there is one.
func (n network) pick(r kind.Reader, s *corev1.Service, family corev1.IPFamily) (netip.Addr, bool) {
	for _, prefix := range n.ranges {
		if familyOf(prefix.Addr()) != family {
			continue
		}
		// Of a larger range of IPv6 only the start is used, which is plenty.
		size := uint64(1) << min(prefix.Addr().BitLen()-prefix.Bits(), 62)
		offset, found := newPool(size, 16, 256).pick(diceOf(s), func(offset uint64) bool {
			address := nth(prefix, offset)
			return n.offers(address) && !r.Has(addressResource, "", address.String())
		})
		if found {
			return nth(prefix, offset), true
		}
	}
	return netip.Addr{}, false
}

// nth returns the address at an offset in a range.
func nth(prefix netip.Prefix, offset uint64) netip.Addr {
	bytes := prefix.Addr().As16()
	binary.BigEndian.PutUint64(bytes[8:], binary.BigEndian.Uint64(bytes[8:])|offset)
	return netip.AddrFrom16(bytes).Unmap()
}

// assignAddresses gives a Service an address for each family that it had none for. To change one that it had
// is for validation to refuse.
func assignAddresses(at check.At, r kind.Reader, s, old *corev1.Service, network network) {
	if headless(s) || old != nil && headless(old) {
		return
	}
	at, spec := at.Field("clusterIPs"), &s.Spec
	for i, family := range spec.IPFamilies {
		switch {
		case old != nil && i < len(old.Spec.ClusterIPs):
		case i < len(spec.ClusterIPs):
			if address := check.LooseIP(spec.ClusterIPs[i]); !network.offers(address) {
				at.Invalid(spec.ClusterIPs, fmt.Sprintf("%s is not in the valid ranges %v", address, network.ranges))
			} else if r.Has(addressResource, "", address.String()) {
				at.Invalid(spec.ClusterIPs, fmt.Sprintf("%s is already allocated", address))
			}
		default:
			address, found := network.pick(r, s, family)
			if !found {
				at.Invalid(spec.ClusterIPs, fmt.Sprintf("no %s address is free; add a ServiceCIDR, or delete a Service", family))
				return
			}
			spec.ClusterIPs = append(spec.ClusterIPs, address.String())
			spec.ClusterIP = spec.ClusterIPs[0]
		}
	}
}
