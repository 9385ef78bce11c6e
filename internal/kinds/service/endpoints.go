package service

import (
	"cmp"
	"net"
	"net/netip"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/internal/quirk"
	"github.com/keelson-io/keelson/kind"
)

//nolint:staticcheck // The kind is deprecated, but still served.
type (
	endpoints      = corev1.Endpoints
	endpointSubset = corev1.EndpointSubset
)

func endpointsKind() *kind.Kind {
	return kind.Stored(kind.Names{
		GroupVersion: corev1.SchemeGroupVersion, Kind: "Endpoints", Plural: "endpoints", Namespaced: true,
		ShortNames: []string{"ep"},
	}, kind.Rules[*endpoints]{
		Default: func(e *endpoints) {
			for _, subset := range e.Subsets {
				for i, port := range subset.Ports {
					subset.Ports[i].Protocol = cmp.Or(port.Protocol, corev1.ProtocolTCP)
				}
			}
		},
		Validate: check.With(checkEndpoints),
		Warn:     warnEndpoints,
		Columns: []kind.Column[*endpoints]{
			kind.NameColumn[*endpoints](),
			{Name: "Endpoints", Description: "The first few addresses that are ready, with their ports.", Cell: readyEndpoints},
			kind.AgeColumn[*endpoints](),
		},
		Deprecation: "v1 Endpoints is deprecated; use discovery.k8s.io/v1 EndpointSlice",
		Traits: quirk.Traits{
			CreateOnUpdate: true,
		},
	})
}

func checkEndpoints(at check.At, e, _ *endpoints) {
	for i, subset := range e.Subsets {
		at := at.Field("subsets").Index(i)
		if len(subset.Addresses)+len(subset.NotReadyAddresses) == 0 {
			at.Required("addresses or notReadyAddresses")
		}
		checkEndpointAddresses(at.Field("addresses"), subset.Addresses)
		checkEndpointAddresses(at.Field("notReadyAddresses"), subset.NotReadyAddresses)
		for j, port := range subset.Ports {
			checkPort(at.Field("ports").Index(j), port, len(subset.Ports))
		}
	}
}

func checkEndpointAddresses(at check.At, addresses []corev1.EndpointAddress) {
	for i, address := range addresses {
		at := at.Index(i)
		if at.Field("ip").LooseIP(address.IP) {
			checkReachable(at.Field("ip"), address.IP)
		}
		at.Field("hostname").Optional(address.Hostname, content.IsDNS1123Label)
		if address.NodeName != nil {
			at.Field("nodeName").Is(*address.NodeName, content.IsDNS1123Subdomain)
		}
	}
}

// Reachable reports whether an address means the same on every node. One that does not would let a Service
// lead to whatever listens on, or next to, the node that forwards to it.
func Reachable(address netip.Addr) bool {
	return address.IsValid() && !address.IsUnspecified() && !address.IsLoopback() &&
		!address.IsLinkLocalUnicast() && !address.IsLinkLocalMulticast()
}

func checkReachable(at check.At, address string) {
	if !Reachable(check.LooseIP(address)) {
		at.Invalid(address, "may not be an unspecified, loopback or link-local address")
	}
}

func warnEndpoints(e, _ *endpoints) (warnings []string) {
	for i, subset := range e.Subsets {
		path := field.NewPath("subsets").Index(i)
		for j, address := range subset.Addresses {
			warnings = append(warnings, warnAddress(path.Child("addresses").Index(j).Child("ip"), address.IP)...)
		}
		for j, address := range subset.NotReadyAddresses {
			warnings = append(warnings, warnAddress(path.Child("notReadyAddresses").Index(j).Child("ip"), address.IP)...)
		}
	}
	return warnings
}

func readyEndpoints(e *endpoints, _ time.Time) any {
	if len(e.Subsets) == 0 {
		return none
	}
	var cell digest
	for _, subset := range e.Subsets {
		if len(subset.Ports) == 0 {
			for _, address := range subset.Addresses {
				cell.add(func() string { return address.IP })
			}
		}
		for _, port := range subset.Ports {
			for _, address := range subset.Addresses {
				cell.add(func() string { return net.JoinHostPort(address.IP, strconv.Itoa(int(port.Port))) })
			}
		}
	}
	return cell.String()
}
