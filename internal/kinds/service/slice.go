package service

import (
	"cmp"
	"maps"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/kind"
)

// The most items in the lists of an EndpointSlice.
const (
	maxSliceEndpoints    = 1000
	maxSlicePorts        = 20000
	maxEndpointAddresses = 100
	maxEndpointHints     = 8
)

func sliceKind() *kind.Kind {
	return kind.Stored(kind.Names{
		GroupVersion: discoveryv1.SchemeGroupVersion, Kind: "EndpointSlice", Plural: "endpointslices", Namespaced: true,
	}, kind.Rules[*discoveryv1.EndpointSlice]{
		Default: func(s *discoveryv1.EndpointSlice) {
			for i, port := range s.Ports {
				s.Ports[i].Name = cmp.Or(port.Name, new(""))
				s.Ports[i].Protocol = cmp.Or(port.Protocol, new(corev1.ProtocolTCP))
			}
		},
		Prepare: func(_ *kind.Call, s, _ *discoveryv1.EndpointSlice) error {
			for i := range s.Endpoints {
				s.Endpoints[i].DeprecatedTopology = nil
			}
			check.NilIfEmpty(&s.Endpoints)
			check.NilIfEmpty(&s.Ports)
			return nil
		},
		Validate: check.With(checkSlice),
		Warn:     warnSlice,
		// Labels count, since they say which Service a slice belongs to.
		NewGeneration: func(s, old *discoveryv1.EndpointSlice) bool {
			return !maps.Equal(s.Labels, old.Labels) ||
				!equality.Semantic.DeepEqual(s.Endpoints, old.Endpoints) || !equality.Semantic.DeepEqual(s.Ports, old.Ports)
		},
		Columns: []kind.Column[*discoveryv1.EndpointSlice]{
			kind.NameColumn[*discoveryv1.EndpointSlice](),
			{
				Name: "AddressType", Description: "The kind of address that the endpoints have.",
				Cell: func(s *discoveryv1.EndpointSlice, _ time.Time) any { return string(s.AddressType) },
			},
			{Name: "Ports", Description: "The first few ports.", Cell: slicePorts},
			{Name: "Endpoints", Description: "The first few addresses.", Cell: sliceAddresses},
			kind.AgeColumn[*discoveryv1.EndpointSlice](),
		},
	})
}

func checkSlice(at check.At, s, old *discoveryv1.EndpointSlice) {
	check.NeedsEnum(at.Field("addressType"), s.AddressType,
		discoveryv1.AddressTypeFQDN, discoveryv1.AddressTypeIPv4, discoveryv1.AddressTypeIPv6)
	if old != nil {
		at.Field("addressType").Immutable(s.AddressType, old.AddressType)
	}
	changed := old == nil || !equality.Semantic.DeepEqual(s.Endpoints, old.Endpoints)
	if at := at.Field("endpoints"); changed && atMost(at, len(s.Endpoints), maxSliceEndpoints) {
		for i := range s.Endpoints {
			checkSliceEndpoint(at.Index(i), &s.Endpoints[i], s.AddressType)
		}
	}
	if !atMost(at.Field("ports"), len(s.Ports), maxSlicePorts) {
		return
	}
	names := check.Unique[string]{}
	for i, port := range s.Ports {
		at := at.Field("ports").Index(i)
		at.Field("name").Optional(*port.Name, content.IsDNS1123Label)
		names.Check(at.Field("name"), *port.Name)
		at.Field("protocol").Transport(*port.Protocol)
		if port.AppProtocol != nil {
			at.Field("appProtocol").Is(*port.AppProtocol, content.IsLabelKey)
		}
	}
}

// atMost bounds the length of a list, and reports whether it is within the bound.
func atMost(at check.At, length, most int) bool {
	at.MaxItems(length, most)
	return length <= most
}

func checkSliceEndpoint(at check.At, e *discoveryv1.Endpoint, addressType discoveryv1.AddressType) {
	addresses := at.Field("addresses")
	addresses.Present(len(e.Addresses) > 0)
	addresses.MaxItems(len(e.Addresses), maxEndpointAddresses)
	for i, address := range e.Addresses {
		checkSliceAddress(addresses, i, address, addressType)
	}
	if e.Hostname != nil {
		at.Field("hostname").Is(*e.Hostname, content.IsDNS1123Label)
	}
	if e.NodeName != nil {
		at.Field("nodeName").Is(*e.NodeName, content.IsDNS1123Subdomain)
	}
	if e.Hints != nil && checkHints(at.Field("hints", "forZones"), e.Hints.ForZones, content.IsLabelValue) {
		checkHints(at.Field("hints", "forNodes"), e.Hints.ForNodes, content.IsDNS1123Subdomain)
	}
}

func checkSliceAddress(list check.At, i int, address string, addressType discoveryv1.AddressType) {
	at, valid := list.Index(i), false
	switch addressType {
	case discoveryv1.AddressTypeFQDN:
		at.Add(validation.IsFullyQualifiedDomainName(at.Path(), address)...)
	case discoveryv1.AddressTypeIPv4:
		valid = at.LooseIP(address)
	case discoveryv1.AddressTypeIPv6:
		errs := validation.IsValidIP(at.Path(), address)
		at.Add(errs...)
		valid = len(errs) == 0
	}
	if !valid {
		return
	}
	if string(familyOf(check.LooseIP(address))) != string(addressType) {
		list.Invalid(address, "must be an "+string(addressType)+" address")
	}
	checkReachable(at, address)
}

// checkHints reports whether the hints were few enough to look at.
func checkHints[H discoveryv1.ForZone | discoveryv1.ForNode](at check.At, hints []H, format check.Format) bool {
	if !atMost(at, len(hints), maxEndpointHints) {
		return false
	}
	names := check.Unique[string]{}
	for i, hint := range hints {
		at, name := at.Index(i).Field("name"), discoveryv1.ForZone(hint).Name
		at.Is(name, format)
		names.Check(at, name)
	}
	return true
}

func warnSlice(s, old *discoveryv1.EndpointSlice) (warnings []string) {
	if s.AddressType == discoveryv1.AddressTypeFQDN {
		if old == nil {
			warnings = append(warnings, "addressType: FQDN is deprecated, and no proxy acts on it")
		}
		return warnings
	}
	for i, endpoint := range s.Endpoints {
		for j, address := range endpoint.Addresses {
			warnings = append(warnings, warnAddress(field.NewPath("endpoints").Index(i).Child("addresses").Index(j), address)...)
		}
	}
	return warnings
}

func slicePorts(s *discoveryv1.EndpointSlice, _ time.Time) any {
	var cell digest
	for _, port := range s.Ports {
		cell.add(func() string {
			if port.Port != nil {
				return strconv.Itoa(int(*port.Port))
			}
			return *port.Name
		})
	}
	return cmp.Or(cell.String(), "<unset>")
}

func sliceAddresses(s *discoveryv1.EndpointSlice, _ time.Time) any {
	var cell digest
	for _, endpoint := range s.Endpoints {
		for _, address := range endpoint.Addresses {
			cell.add(func() string { return address })
		}
	}
	return cmp.Or(cell.String(), "<unset>")
}
