// Package service owns Services, their endpoints, and the addresses and node ports that they are given.
//
// There is no allocator with a state of its own. An address is taken while an IPAddress of that name exists,
// and a node port while a hidden NodePort does. Prepare picks values that are free in the view, and Commit
// writes their records in the Service's own transaction. Of two writers that pick the same value one loses
// the race for its key and starts again, on whichever replica it runs; and a write that fails leaves no record.
package service

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/intstr"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/internal/quirk"
	"github.com/keelson-io/keelson/kind"
)

// Kinds returns the package's kinds. Services get node ports from nodePorts, or from 30000-32767 if it is zero.
func Kinds(nodePorts utilnet.PortRange) []*kind.Kind {
	nodePorts = cmp.Or(nodePorts, utilnet.PortRange{Base: 30000, Size: 2768})
	return []*kind.Kind{serviceKind(nodePorts), endpointsKind(), sliceKind(), cidrKind(), addressKind(), nodePortKind()}
}

func serviceKind(nodePorts utilnet.PortRange) *kind.Kind {
	return kind.Stored(kind.Names{
		GroupVersion: corev1.SchemeGroupVersion, Kind: "Service", Plural: "services", Namespaced: true,
		ShortNames: []string{"svc"}, Categories: []string{"all"},
	}, kind.Rules[*corev1.Service]{
		ValidName: validation.NameIsDNS1035Label,
		Default:   defaultService,
		Prepare: func(c *kind.Call, s, old *corev1.Service) error {
			if errs := prepareService(c, s, old, nodePorts); len(errs) > 0 {
				return apierrors.NewInvalid(c.Kind.GroupVersionKind().GroupKind(), s.Name, errs)
			}
			return nil
		},
		Validate: check.With(checkService),
		Warn:     warnService,
		Commit:   recordAllocations,
		Parts: []kind.Part[*corev1.Service]{
			{Name: "status", Validate: check.With(checkServiceStatus), Warn: warnServiceStatus},
		},
		Columns: serviceColumns(),
		Fields: map[string]func(*corev1.Service) string{
			"spec.clusterIP": func(s *corev1.Service) string { return s.Spec.ClusterIP },
			"spec.type":      func(s *corev1.Service) string { return string(s.Spec.Type) },
		},
		Traits: quirk.Traits{CreateOnUpdate: true, DeleteReturnsObject: true},
	})
}

func defaultService(s *corev1.Service) {
	spec := &s.Spec
	spec.Type = cmp.Or(spec.Type, corev1.ServiceTypeClusterIP)
	defaultAffinity(spec)
	for i := range spec.Ports {
		port := &spec.Ports[i]
		port.Protocol = cmp.Or(port.Protocol, corev1.ProtocolTCP)
		if port.TargetPort == intstr.FromInt32(0) || port.TargetPort == intstr.FromString("") {
			port.TargetPort = intstr.FromInt32(port.Port)
		}
	}
	if external(s) {
		spec.ExternalTrafficPolicy = cmp.Or(spec.ExternalTrafficPolicy, corev1.ServiceExternalTrafficPolicyCluster)
	}
	if !alias(s) && spec.InternalTrafficPolicy == nil {
		spec.InternalTrafficPolicy = new(corev1.ServiceInternalTrafficPolicyCluster)
	}
	if !balanced(s) {
		return
	}
	if spec.AllocateLoadBalancerNodePorts == nil {
		spec.AllocateLoadBalancerNodePorts = new(true)
	}
	for i := range s.Status.LoadBalancer.Ingress {
		if ingress := &s.Status.LoadBalancer.Ingress[i]; ingress.IP != "" && ingress.IPMode == nil {
			ingress.IPMode = new(corev1.LoadBalancerIPModeVIP)
		}
	}
}

func defaultAffinity(spec *corev1.ServiceSpec) {
	spec.SessionAffinity = cmp.Or(spec.SessionAffinity, corev1.ServiceAffinityNone)
	switch config := spec.SessionAffinityConfig; {
	case spec.SessionAffinity == corev1.ServiceAffinityNone:
		spec.SessionAffinityConfig = nil
	case spec.SessionAffinity != corev1.ServiceAffinityClientIP:
	case config == nil || config.ClientIP == nil || config.ClientIP.TimeoutSeconds == nil:
		spec.SessionAffinityConfig = &corev1.SessionAffinityConfig{
			ClientIP: &corev1.ClientIPConfig{TimeoutSeconds: new(corev1.DefaultClientIPServiceAffinitySeconds)},
		}
	}
}

// alias reports whether a Service is only a name in DNS.
func alias(s *corev1.Service) bool { return s.Spec.Type == corev1.ServiceTypeExternalName }

func headless(s *corev1.Service) bool {
	return len(s.Spec.ClusterIPs) == 1 && s.Spec.ClusterIPs[0] == corev1.ClusterIPNone
}

func balanced(s *corev1.Service) bool { return s.Spec.Type == corev1.ServiceTypeLoadBalancer }

// onNodes reports whether a Service may have node ports.
func onNodes(s *corev1.Service) bool { return s.Spec.Type == corev1.ServiceTypeNodePort || balanced(s) }

// wantsNodePorts reports whether a Service gets node ports without naming them.
func wantsNodePorts(s *corev1.Service) bool {
	declined := s.Spec.AllocateLoadBalancerNodePorts != nil && !*s.Spec.AllocateLoadBalancerNodePorts
	return s.Spec.Type == corev1.ServiceTypeNodePort || balanced(s) && !declined
}

// external reports whether a Service can be reached from outside the cluster.
func external(s *corev1.Service) bool {
	return onNodes(s) || s.Spec.Type == corev1.ServiceTypeClusterIP && len(s.Spec.ExternalIPs) > 0
}

// healthChecked reports whether a load balancer has to ask each node if it has endpoints of the Service.
func healthChecked(s *corev1.Service) bool {
	return balanced(s) && s.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal
}
