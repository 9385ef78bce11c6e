package service

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/internal/spelling"
)

const (
	onlyBalanced       = "may be set only when type is LoadBalancer"
	maxAffinitySeconds = 24 * 60 * 60
)

// checkService runs after prepareService, which has checked the addresses and families against each other.
func checkService(root check.At, s, old *corev1.Service) {
	at, spec := root.Field("spec"), &s.Spec
	check.Enum(at.Field("type"), spec.Type,
		corev1.ServiceTypeClusterIP, corev1.ServiceTypeExternalName, corev1.ServiceTypeLoadBalancer, corev1.ServiceTypeNodePort)
	switch {
	case alias(s):
		checkAlias(at, spec)
	case !headless(s):
		at.Field("ports").Present(len(spec.Ports) > 0)
	case onNodes(s):
		at.Field("clusterIPs").Index(0).Invalid(corev1.ClusterIPNone, "a Service of type "+string(spec.Type)+" needs an address")
	}
	checkServicePorts(at.Field("ports"), spec)
	at.Field("selector").Labels(spec.Selector)
	for i, address := range spec.ExternalIPs {
		if at := at.Field("externalIPs").Index(i); at.LooseIP(address) {
			checkReachable(at, address)
		}
	}
	checkRouting(at, s)
	checkBalancer(root, s)

	hints, hasHints := s.Annotations[corev1.DeprecatedAnnotationTopologyAwareHints]
	if mode, hasMode := s.Annotations[corev1.AnnotationTopologyMode]; hasMode && hasHints && mode != hints {
		root.Field("metadata", "annotations").Key(corev1.AnnotationTopologyMode).
			Invalid(mode, "must agree with "+corev1.DeprecatedAnnotationTopologyAwareHints)
	}
	if old != nil {
		checkServiceUpdate(at, s, old)
	}
}

func checkAlias(at check.At, spec *corev1.ServiceSpec) {
	const detail = "may not be set when type is ExternalName"
	forbid(at.Field("clusterIPs"), len(spec.ClusterIPs) > 0, detail)
	forbid(at.Field("ipFamilies"), len(spec.IPFamilies) > 0, detail)
	forbid(at.Field("ipFamilyPolicy"), spec.IPFamilyPolicy != nil, detail)
	at.Field("externalName").Needs(strings.TrimSuffix(spec.ExternalName, "."), content.IsDNS1123Subdomain)
}

func forbid(at check.At, set bool, detail string) {
	if set {
		at.Forbidden(detail)
	}
}

func checkServicePorts(at check.At, spec *corev1.ServiceSpec) {
	names, ports, nodePorts := check.Unique[string]{}, check.Unique[corev1.ServicePort]{}, check.Unique[corev1.ServicePort]{}
	for i, port := range spec.Ports {
		at := at.Index(i)
		checkPort(at, corev1.EndpointPort{
			Name: port.Name, Port: port.Port, Protocol: port.Protocol, AppProtocol: port.AppProtocol,
		}, len(spec.Ports))
		if port.Name != "" {
			names.Check(at.Field("name"), port.Name)
		}
		if port.TargetPort.Type == intstr.String {
			at.Field("targetPort").Is(port.TargetPort.StrVal, spelling.PortName)
		} else {
			at.Field("targetPort").PortNumber(port.TargetPort.IntVal)
		}
		ports.Check(at, corev1.ServicePort{Protocol: port.Protocol, Port: port.Port})
		if port.NodePort != 0 {
			forbid(at.Field("nodePort"), spec.Type == corev1.ServiceTypeClusterIP, "may not be set when type is ClusterIP")
			nodePorts.Check(at.Field("nodePort"), corev1.ServicePort{Protocol: port.Protocol, NodePort: port.NodePort})
		}
	}
}

// checkPort holds what the ports of Services and of Endpoints share. Each of several ports needs a name.
func checkPort(at check.At, port corev1.EndpointPort, of int) {
	at.Field("name").Present(port.Name != "" || of == 1)
	at.Field("name").Optional(port.Name, content.IsDNS1123Label)
	at.Field("port").PortNumber(port.Port)
	at.Field("protocol").Transport(port.Protocol)
	if port.AppProtocol != nil {
		at.Field("appProtocol").Is(*port.AppProtocol, content.IsLabelKey)
	}
}

func internalPolicies() []corev1.ServiceInternalTrafficPolicy {
	return []corev1.ServiceInternalTrafficPolicy{
		corev1.ServiceInternalTrafficPolicyCluster, corev1.ServiceInternalTrafficPolicyLocal,
	}
}

// checkRouting covers the fields that choose among a Service's endpoints.
func checkRouting(at check.At, s *corev1.Service) {
	spec := &s.Spec
	check.Enum(at.Field("sessionAffinity"), spec.SessionAffinity, corev1.ServiceAffinityClientIP, corev1.ServiceAffinityNone)
	if spec.SessionAffinity == corev1.ServiceAffinityClientIP {
		timeout := *spec.SessionAffinityConfig.ClientIP.TimeoutSeconds
		check.Between(at.Field("sessionAffinityConfig", "clientIP", "timeoutSeconds"), timeout, 1, maxAffinitySeconds)
	}
	if policy := at.Field("externalTrafficPolicy"); external(s) {
		check.Enum(policy, spec.ExternalTrafficPolicy,
			corev1.ServiceExternalTrafficPolicyCluster, corev1.ServiceExternalTrafficPolicyLocal)
	} else if spec.ExternalTrafficPolicy != "" {
		policy.Invalid(spec.ExternalTrafficPolicy, "may be set only on a Service that can be reached from outside the cluster")
	}
	if spec.InternalTrafficPolicy != nil {
		check.Enum(at.Field("internalTrafficPolicy"), *spec.InternalTrafficPolicy, internalPolicies()...)
	}
	if spec.TrafficDistribution != nil {
		check.Enum(at.Field("trafficDistribution"), *spec.TrafficDistribution,
			"PreferClose", corev1.ServiceTrafficDistributionPreferSameZone, corev1.ServiceTrafficDistributionPreferSameNode)
	}
}

func checkBalancer(root check.At, s *corev1.Service) {
	at, spec := root.Field("spec"), &s.Spec
	if !healthChecked(s) && spec.HealthCheckNodePort != 0 {
		at.Field("healthCheckNodePort").Invalid(spec.HealthCheckNodePort, onlyBalanced+" and externalTrafficPolicy is Local")
	}
	forbid(at.Field("allocateLoadBalancerNodePorts"), !balanced(s) && spec.AllocateLoadBalancerNodePorts != nil, onlyBalanced)
	forbid(at.Field("loadBalancerClass"), !balanced(s) && spec.LoadBalancerClass != nil, onlyBalanced)
	if balanced(s) && spec.LoadBalancerClass != nil {
		at.Field("loadBalancerClass").Is(*spec.LoadBalancerClass, content.IsLabelKey)
	}

	// The annotation is the field's forerunner, and counts only without it.
	if len(spec.LoadBalancerSourceRanges) > 0 {
		at := at.Field("LoadBalancerSourceRanges") // kube-apiserver spells it so.
		forbid(at, !balanced(s), onlyBalanced)
		for i, cidr := range spec.LoadBalancerSourceRanges {
			at.Index(i).LooseCIDR(strings.TrimSpace(cidr))
		}
	} else if list, ok := s.Annotations[corev1.AnnotationLoadBalancerSourceRangesKey]; ok {
		at := root.Field("metadata", "annotations").Key(corev1.AnnotationLoadBalancerSourceRangesKey)
		forbid(at, !balanced(s), onlyBalanced)
		if strings.TrimSpace(list) != "" {
			for cidr := range strings.SplitSeq(list, ",") {
				at.LooseCIDR(strings.TrimSpace(cidr))
			}
		}
	}
}

func checkServiceUpdate(at check.At, s, old *corev1.Service) {
	const setOnce = "may not change once set"
	// A second family may come and go, but what stays in place must stay the same.
	for i := range min(len(s.Spec.ClusterIPs), len(old.Spec.ClusterIPs)) {
		if !alias(s) && s.Spec.ClusterIPs[i] != old.Spec.ClusterIPs[i] {
			at.Field("clusterIPs").Index(i).Invalid(s.Spec.ClusterIPs, setOnce)
		}
	}
	if len(s.Spec.IPFamilies) > 0 && len(old.Spec.IPFamilies) > 0 && s.Spec.IPFamilies[0] != old.Spec.IPFamilies[0] &&
		!alias(s) && !headless(s) && !headless(old) {
		at.Field("ipFamilies").Index(0).Invalid(s.Spec.IPFamilies, setOnce)
	}
	if balanced(s) && balanced(old) {
		at.Field("loadBalancerClass").Immutable(s.Spec.LoadBalancerClass, old.Spec.LoadBalancerClass)
	}
	if healthChecked(s) && healthChecked(old) {
		forbid(at.Field("healthCheckNodePort"), s.Spec.HealthCheckNodePort != old.Spec.HealthCheckNodePort, setOnce)
	}
}

func checkServiceStatus(at check.At, s, _ *corev1.Service) {
	at = at.Field("status", "loadBalancer", "ingress")
	if !balanced(s) {
		forbid(at, len(s.Status.LoadBalancer.Ingress) > 0, onlyBalanced)
		return
	}
	for i, ingress := range s.Status.LoadBalancer.Ingress {
		at := at.Index(i)
		if ingress.IP == "" {
			forbid(at.Field("ipMode"), ingress.IPMode != nil, "may be set only together with ip")
		} else {
			at.Field("ip").LooseIP(ingress.IP)
			check.Enum(at.Field("ipMode"), *ingress.IPMode, corev1.LoadBalancerIPModeProxy, corev1.LoadBalancerIPModeVIP)
		}
		at.Field("hostname").Optional(ingress.Hostname, content.IsDNS1123Subdomain)
		if check.LooseIP(ingress.Hostname).IsValid() {
			at.Field("hostname").Invalid(ingress.Hostname, "must be a name; an address belongs in ip")
		}
	}
}
