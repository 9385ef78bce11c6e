package webhook

import (
	"fmt"
	"net"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/kind"
)

// maxEndpoints is how many of a Service's servers are used.
const maxEndpoints = 100

// Resolve returns the host and port of each ready server behind a Service, of which there is at least one.
// The cluster IP is never among them: nothing routes it on the control plane's machine.
//
// Its errors are plain, so that a missing Service never reads as a missing object of the request's own.
func Resolve(cluster kind.Reader, s Service) ([]string, error) {
	service, err := kind.Get[*corev1.Service](cluster, "services", s.Namespace, s.Name)
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("service %q not found", s.Name)
	} else if err != nil {
		return nil, err
	}
	if service.Spec.Type == corev1.ServiceTypeExternalName {
		return []string{join(service.Spec.ExternalName, s.Port)}, nil
	}
	i := slices.IndexFunc(service.Spec.Ports, func(p corev1.ServicePort) bool {
		return p.Port == s.Port && p.Protocol == corev1.ProtocolTCP
	})
	if i < 0 {
		return nil, fmt.Errorf("no service port %d found for service %q", s.Port, s.Name)
	}
	ready, err := ReadyEndpoints(cluster, service, service.Spec.Ports[i].Name)
	if err != nil {
		return nil, err
	}
	if len(ready) == 0 {
		return nil, fmt.Errorf("no endpoints available for service %q", s.Name)
	}
	addresses := make([]string, min(len(ready), maxEndpoints))
	for i := range addresses {
		addresses[i] = ready[i].Address
	}
	return addresses, nil
}

// Endpoint is a host and port, with the name of the Pod that is said to be there, if any.
type Endpoint struct{ Address, Pod string }

func endpointAt(host string, port int32, target *corev1.ObjectReference) Endpoint {
	if target == nil || target.Kind != "Pod" {
		return Endpoint{Address: join(host, port)}
	}
	return Endpoint{join(host, port), target.Name}
}

// ReadyEndpoints reads a Service's EndpointSlices, or its Endpoints if no controller has made slices of them.
func ReadyEndpoints(cluster kind.Reader, service *corev1.Service, portName string) ([]Endpoint, error) {
	all, err := kind.List[*discoveryv1.EndpointSlice](cluster, "endpointslices."+discoveryv1.GroupName, service.Namespace)
	if err != nil {
		return nil, err
	}
	own := slices.DeleteFunc(all, func(s *discoveryv1.EndpointSlice) bool { return s.Labels[discoveryv1.LabelServiceName] != service.Name })
	if len(own) == 0 {
		return unslicedEndpoints(cluster, service, portName)
	}
	// A Service of two families has each server twice. The family of its first address is the one to rely on.
	var preferred, others []Endpoint
	for _, slice := range own {
		ready := &others
		if families := service.Spec.IPFamilies; len(families) > 0 && string(slice.AddressType) == string(families[0]) {
			ready = &preferred
		}
		for _, port := range slice.Ports {
			if ptr.Deref(port.Name, "") != portName || port.Port == nil {
				continue
			}
			for _, endpoint := range slice.Endpoints {
				if ptr.Deref(endpoint.Conditions.Ready, true) && len(endpoint.Addresses) > 0 {
					*ready = append(*ready, endpointAt(endpoint.Addresses[0], *port.Port, endpoint.TargetRef))
				}
			}
		}
	}
	if len(preferred) > 0 {
		return preferred, nil
	}
	return others, nil
}

func unslicedEndpoints(cluster kind.Reader, service *corev1.Service, portName string) (ready []Endpoint, err error) {
	if !cluster.Has("endpoints", service.Namespace, service.Name) {
		return nil, nil
	}
	//nolint:staticcheck // People still write Endpoints by hand.
	endpoints, err := kind.Get[*corev1.Endpoints](cluster, "endpoints", service.Namespace, service.Name)
	if err != nil {
		return nil, err
	}
	for _, subset := range endpoints.Subsets {
		for _, port := range subset.Ports {
			if port.Name != portName {
				continue
			}
			for _, address := range subset.Addresses {
				ready = append(ready, endpointAt(address.IP, port.Port, address.TargetRef))
			}
		}
	}
	return ready, nil
}

func join(host string, port int32) string { return net.JoinHostPort(host, strconv.Itoa(int(port))) }
