package service

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/kind"
)

// prepareService settles a Service's families, addresses and node ports. Each step relies on those before
// it, so the first that finds fault ends the write.
func prepareService(r kind.Reader, s, old *corev1.Service, nodePorts utilnet.PortRange) field.ErrorList {
	if old != nil {
		keepAllocations(s, old)
		followClusterIP(s, old)
		dropLeftovers(s, old)
	}
	if s.Spec.ClusterIP != "" && len(s.Spec.ClusterIPs) == 0 {
		s.Spec.ClusterIPs = []string{s.Spec.ClusterIP}
	}
	if alias(s) {
		// It means nothing here. A wrong value stays, to be refused.
		if slices.Contains(internalPolicies(), ptr.Deref(s.Spec.InternalTrafficPolicy, "")) {
			s.Spec.InternalTrafficPolicy = nil
		}
		return nil
	}
	if old != nil && alias(old) {
		old = nil // It had nothing that could be kept.
	}
	network, err := readNetwork(r)
	if err != nil {
		return field.ErrorList{field.InternalError(field.NewPath("spec", "clusterIPs"), err)}
	}
	for _, step := range []func(check.At){
		func(at check.At) { checkAddressFields(at, s) },
		func(at check.At) { settlePolicy(at, s, old, network) },
		func(at check.At) { settleFamilies(at, s, old, network) },
		func(at check.At) { assignAddresses(at, r, s, old, network) },
		func(at check.At) { assignNodePorts(at, r, s, old, nodePorts) },
	} {
		if errs := check.Run(func(at check.At) { step(at.Field("spec")) }); len(errs) > 0 {
			return errs
		}
	}
	return nil
}

// keepAllocations lets a manifest that names no address or node port be applied again without getting new ones.
func keepAllocations(s, old *corev1.Service) {
	spec := &s.Spec
	if !alias(s) && !alias(old) {
		spec.ClusterIP = cmp.Or(spec.ClusterIP, old.Spec.ClusterIP)
		if len(spec.ClusterIPs) == 0 {
			spec.ClusterIPs = slices.Clone(old.Spec.ClusterIPs)
		}
		if spec.IPFamilyPolicy == nil {
			spec.IPFamilyPolicy = old.Spec.IPFamilyPolicy
		}
	}
	if healthChecked(s) && healthChecked(old) {
		spec.HealthCheckNodePort = cmp.Or(spec.HealthCheckNodePort, old.Spec.HealthCheckNodePort)
	}
	if !wantsNodePorts(s) || !wantsNodePorts(old) {
		return
	}
	named, before := nodePortsOf(s), map[string]int32{}
	for _, port := range old.Spec.Ports {
		if !named.Has(port.NodePort) {
			before[port.Name] = port.NodePort
		}
	}
	for i, port := range spec.Ports {
		spec.Ports[i].NodePort = cmp.Or(port.NodePort, before[port.Name])
	}
}

// followClusterIP serves a writer that knows only clusterIP, and sends clusterIPs back as it found them.
func followClusterIP(s, old *corev1.Service) {
	if s.Spec.ClusterIP != old.Spec.ClusterIP && slices.Equal(s.Spec.ClusterIPs, old.Spec.ClusterIPs) {
		s.Spec.ClusterIPs = nil
	}
}

// dropLeftovers clears the fields that a change of type has made meaningless, so that a patch of the type
// alone works. One that the same write changes is left for validation to refuse.
func dropLeftovers(s, old *corev1.Service) {
	spec, was := &s.Spec, &old.Spec
	lost := func(property func(*corev1.Service) bool) bool { return property(old) && !property(s) }
	if alias(s) && !alias(old) {
		if spec.ClusterIP == was.ClusterIP && (len(spec.ClusterIPs) == 0 || slices.Equal(spec.ClusterIPs, was.ClusterIPs)) {
			spec.ClusterIP, spec.ClusterIPs = "", nil
		}
		dropIf(&spec.IPFamilies, slices.Equal(spec.IPFamilies, was.IPFamilies))
		dropIf(&spec.IPFamilyPolicy, ptr.Equal(spec.IPFamilyPolicy, was.IPFamilyPolicy))
	}
	if lost(onNodes) && nodePortsOf(old).IsSuperset(nodePortsOf(s)) {
		for i := range spec.Ports {
			spec.Ports[i].NodePort = 0
		}
	}
	if lost(balanced) {
		dropIf(&spec.AllocateLoadBalancerNodePorts,
			ptr.Equal(spec.AllocateLoadBalancerNodePorts, was.AllocateLoadBalancerNodePorts))
		dropIf(&spec.LoadBalancerClass, ptr.Equal(spec.LoadBalancerClass, was.LoadBalancerClass))
		s.Status.LoadBalancer = corev1.LoadBalancerStatus{}
	}
	dropIf(&spec.HealthCheckNodePort, lost(healthChecked) && spec.HealthCheckNodePort == was.HealthCheckNodePort)
	dropIf(&spec.ExternalTrafficPolicy, lost(external) && spec.ExternalTrafficPolicy == was.ExternalTrafficPolicy)
}

func dropIf[T any](value *T, drop bool) {
	if drop {
		*value = *new(T)
	}
}
