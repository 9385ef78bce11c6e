package check

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/api/validate/content"
)

// RoundAmounts rounds every amount up to a thousandth, which is as fine as a resource list is stored.
func RoundAmounts(lists ...corev1.ResourceList) {
	for _, list := range lists {
		for name, amount := range list {
			if exact := amount.RoundUp(resource.Milli); !exact {
				list[name] = amount
			}
		}
	}
}

// AmountNotNegative requires zero or more.
func (a At) AmountNotNegative(amount resource.Quantity) {
	if amount.Sign() < 0 {
		a.Invalid(amount.String(), "must be greater than or equal to 0")
	}
}

// AmountOf requires a possible amount of a resource: not negative, and whole if the resource is counted.
func (a At) AmountOf(name corev1.ResourceName, amount resource.Quantity) {
	a.AmountNotNegative(amount)
	if (ObjectCount(name) || ExtendedResource(name)) && amount.MilliValue()%1000 != 0 {
		a.Invalid(amount.String(), "must be an integer")
	}
}

// ObjectCount reports whether a resource is one of the standard counts of objects.
func ObjectCount(name corev1.ResourceName) bool {
	return slices.Contains([]corev1.ResourceName{
		corev1.ResourcePods, corev1.ResourceServices, corev1.ResourceReplicationControllers, corev1.ResourceQuotas,
		corev1.ResourceSecrets, corev1.ResourceConfigMaps, corev1.ResourcePersistentVolumeClaims,
		corev1.ResourceServicesNodePorts, corev1.ResourceServicesLoadBalancers,
	}, name)
}

// NativeResource reports whether a resource has no domain, or one of Kubernetes' own.
func NativeResource(name corev1.ResourceName) bool {
	return !strings.Contains(string(name), "/") || strings.Contains(string(name), corev1.ResourceDefaultNamespacePrefix)
}

// ExtendedResource reports whether a resource is a third party's, with a name that a quota can also refer to.
func ExtendedResource(name corev1.ResourceName) bool {
	return !NativeResource(name) && !strings.HasPrefix(string(name), corev1.DefaultResourceRequestsPrefix) &&
		len(content.IsLabelKey(corev1.DefaultResourceRequestsPrefix+string(name))) == 0
}

// HugePages reports whether a resource is memory in huge pages of some size.
func HugePages(name corev1.ResourceName) bool {
	return strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)
}

// Overcommittable reports whether a request for a resource may be less than its limit.
func Overcommittable(name corev1.ResourceName) bool { return NativeResource(name) && !HugePages(name) }

// ComputeResource is the Format of a resource that a container can ask for.
func ComputeResource(text string) []string {
	if problems := content.IsLabelKey(text); len(problems) > 0 {
		return problems
	}
	switch name := corev1.ResourceName(text); {
	case name == corev1.ResourceCPU, name == corev1.ResourceMemory, name == corev1.ResourceEphemeralStorage:
	case !strings.Contains(text, "/") && !HugePages(name):
		return []string{"must be cpu, memory, ephemeral-storage, hugepages-SIZE, or a name with a domain"}
	case !NativeResource(name) && !ExtendedResource(name):
		return []string{`must not start with "requests.", and must be short enough to take that prefix`}
	}
	return nil
}
