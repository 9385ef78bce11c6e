package check

import (
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	netutils "k8s.io/utils/net"
)

// LooseIP parses an address as the older fields do, which allow leading zeros and IPv4 mapped into IPv6.
// What is no address gives the zero Addr.
func LooseIP(text string) netip.Addr {
	address, _ := netip.AddrFromSlice(netutils.ParseIPSloppy(text))
	return address.Unmap()
}

// LooseIP requires an address that LooseIP can parse, and reports whether it is one.
func (a At) LooseIP(text string) bool {
	errs := validation.IsValidIPForLegacyField(a.path, text, false, nil)
	a.Add(errs...)
	return len(errs) == 0
}

// LooseCIDR requires a range of such addresses, and reports whether it is one.
func (a At) LooseCIDR(text string) bool {
	errs := validation.IsValidCIDRForLegacyField(a.path, text, false, nil)
	a.Add(errs...)
	return len(errs) == 0
}

// OnePerFamily requires that a list of several valid ranges has one of IPv4 and one of IPv6.
func (a At) OnePerFamily(cidrs []string) {
	if len(cidrs) < 2 {
		return
	}
	if dual, err := netutils.IsDualStackCIDRStrings(cidrs); err == nil && (!dual || len(cidrs) > 2) {
		a.Invalid(cidrs, "may hold at most one range of IPv4 and one of IPv6")
	}
}

// PortNumber requires a port from 1 to 65535.
func (a At) PortNumber(port int32) {
	for _, problem := range validation.IsValidPortNum(int(port)) {
		a.Invalid(port, problem)
	}
}

// Transport requires one of the protocols that a port can have.
func (a At) Transport(protocol corev1.Protocol) {
	Enum(a, protocol, corev1.ProtocolSCTP, corev1.ProtocolTCP, corev1.ProtocolUDP)
}
