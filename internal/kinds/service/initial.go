package service

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/keelson-io/keelson/kind"
)

// Initial returns what a server creates at its start, in order: the default ServiceCIDR with the given ranges,
// of which there must be one or one for each family, and the Service default/kubernetes at the first address
// of the first.
func Initial(ranges []netip.Prefix, port int) []kind.Object {
	cidr := &networkingv1.ServiceCIDR{
		TypeMeta:   metav1.TypeMeta{APIVersion: networkingv1.SchemeGroupVersion.String(), Kind: "ServiceCIDR"},
		ObjectMeta: metav1.ObjectMeta{Name: defaultName},
		Status: networkingv1.ServiceCIDRStatus{Conditions: []metav1.Condition{{
			Type: networkingv1.ServiceCIDRConditionReady, Status: metav1.ConditionTrue, LastTransitionTime: metav1.Now(),
			Message: "Services get their addresses from the default ranges",
		}}},
	}
	for _, prefix := range ranges {
		cidr.Spec.CIDRs = append(cidr.Spec.CIDRs, prefix.Masked().String())
	}
	return []kind.Object{cidr, &corev1.Service{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Service"},
		ObjectMeta: apiMeta(map[string]string{"component": "apiserver", "provider": "kubernetes"}),
		Spec: corev1.ServiceSpec{
			ClusterIP: ranges[0].Masked().Addr().Next().String(),
			Ports:     []corev1.ServicePort{{Name: apiPortName, Port: 443, TargetPort: intstr.FromInt(port)}},
		},
	}}
}

const apiPortName = "https"

func apiMeta(labels map[string]string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: defaultName, Labels: labels}
}

// OwnEndpoints returns the Endpoints and EndpointSlices of default/kubernetes that lead to the addresses, whatever
// their order. A slice has one family and one port, so replicas that differ in those need further slices.
func OwnEndpoints(addresses []netip.AddrPort) []kind.Object {
	addresses = slices.SortedFunc(slices.Values(addresses), func(a, b netip.AddrPort) int {
		return cmp.Or(cmp.Compare(a.Addr().BitLen(), b.Addr().BitLen()), cmp.Compare(a.Port(), b.Port()), a.Compare(b))
	})
	all := &endpoints{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Endpoints"},
		ObjectMeta: apiMeta(map[string]string{discoveryv1.LabelSkipMirror: "true"}),
	}
	slice := &discoveryv1.EndpointSlice{}
	objects := []kind.Object{all}
	for i, address := range addresses {
		port, family := int32(address.Port()), discoveryv1.AddressType(familyOf(address.Addr()))
		if i == 0 || slice.AddressType != family || *slice.Ports[0].Port != port {
			slice = apiSlice(family, port, i > 0)
			objects = append(objects, slice)
			all.Subsets = append(all.Subsets, endpointSubset{Ports: []corev1.EndpointPort{{Name: apiPortName, Port: port}}})
		}
		subset := &all.Subsets[len(all.Subsets)-1]
		subset.Addresses = append(subset.Addresses, corev1.EndpointAddress{IP: address.Addr().String()})
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{
			Addresses: []string{address.Addr().String()}, Conditions: discoveryv1.EndpointConditions{Ready: new(true)},
		})
	}
	return objects
}

// IsOwnSlice reports whether a slice of the namespace "default" is one that OwnEndpoints gives for some addresses.
func IsOwnSlice(slice *discoveryv1.EndpointSlice) bool {
	return slice.Labels[discoveryv1.LabelServiceName] == defaultName &&
		(slice.Name == defaultName || strings.HasPrefix(slice.Name, defaultName+"-ipv"))
}

func apiSlice(family discoveryv1.AddressType, port int32, further bool) *discoveryv1.EndpointSlice {
	slice := &discoveryv1.EndpointSlice{
		TypeMeta:    metav1.TypeMeta{APIVersion: discoveryv1.SchemeGroupVersion.String(), Kind: "EndpointSlice"},
		ObjectMeta:  apiMeta(map[string]string{discoveryv1.LabelServiceName: defaultName}),
		AddressType: family,
		Ports:       []discoveryv1.EndpointPort{{Name: new(apiPortName), Port: &port}},
	}
	if further {
		slice.Name = fmt.Sprintf("%s-%s-%d", defaultName, strings.ToLower(string(family)), port)
	}
	return slice
}
