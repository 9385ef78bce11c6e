package service

import (
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/keelson-io/keelson/kind"
)

// Initial returns what a server creates at its start, in order: the default ServiceCIDR with the given ranges,
// of which there must be one or one for each family; the Service default/kubernetes at the first address of
// the first; and its Endpoints and EndpointSlice, which lead to address and port. An address that endpoints
// may not have, such as loopback, is one that no pod could reach: the Service then has no endpoints.
func Initial(ranges []netip.Prefix, address netip.Addr, port int) []kind.Object {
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
	objects := []kind.Object{cidr, &corev1.Service{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Service"},
		ObjectMeta: apiMeta(map[string]string{"component": "apiserver", "provider": "kubernetes"}),
		Spec: corev1.ServiceSpec{
			ClusterIP: ranges[0].Masked().Addr().Next().String(),
			Ports:     []corev1.ServicePort{{Name: apiPortName, Port: 443, TargetPort: intstr.FromInt(port)}},
		},
	}}
	if address = address.Unmap().WithZone(""); reachable(address) {
		objects = append(objects, apiEndpoints(address, int32(port))...)
	}
	return objects
}

const apiPortName = "https"

func apiMeta(labels map[string]string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: defaultName, Labels: labels}
}

func apiEndpoints(address netip.Addr, port int32) []kind.Object {
	return []kind.Object{
		&endpoints{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Endpoints"},
			ObjectMeta: apiMeta(map[string]string{discoveryv1.LabelSkipMirror: "true"}),
			Subsets: []endpointSubset{{
				Addresses: []corev1.EndpointAddress{{IP: address.String()}},
				Ports:     []corev1.EndpointPort{{Name: apiPortName, Port: port}},
			}},
		},
		&discoveryv1.EndpointSlice{
			TypeMeta:    metav1.TypeMeta{APIVersion: discoveryv1.SchemeGroupVersion.String(), Kind: "EndpointSlice"},
			ObjectMeta:  apiMeta(map[string]string{discoveryv1.LabelServiceName: defaultName}),
			AddressType: discoveryv1.AddressType(familyOf(address)),
			Endpoints: []discoveryv1.Endpoint{{
				Addresses: []string{address.String()}, Conditions: discoveryv1.EndpointConditions{Ready: new(true)},
			}},
			Ports: []discoveryv1.EndpointPort{{Name: new(apiPortName), Port: &port}},
		},
	}
}
