package pod

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/keelson-io/keelson/internal/kinds/check"
)

// fillAmount gives a list an amount of a resource, unless it has one.
func fillAmount(list *corev1.ResourceList, name corev1.ResourceName, amount resource.Quantity) {
	if _, set := (*list)[name]; set {
		return
	}
	if *list == nil {
		*list = corev1.ResourceList{}
	}
	(*list)[name] = amount.DeepCopy()
}

// requestLimits makes a limit that has no request its own request.
func requestLimits(r *corev1.ResourceRequirements) {
	for name, limit := range r.Limits {
		fillAmount(&r.Requests, name, limit)
	}
}

// defaultPodResources completes the resources of the Pod as a whole from those of its containers.
func defaultPodResources(pod *corev1.Pod) {
	whole, options := pod.Spec.Resources, resourcehelper.PodResourcesOptions{}
	if len(whole.Limits)+len(whole.Requests) == 0 {
		return
	}
	for name, sum := range resourcehelper.AggregateContainerLimits(pod, options) {
		if _, requested := whole.Requests[name]; check.HugePages(name) && !requested {
			fillAmount(&whole.Limits, name, sum)
		}
	}
	if len(whole.Limits) == 0 {
		return
	}
	for name, sum := range resourcehelper.AggregateContainerRequests(pod, options) {
		if name == corev1.ResourceCPU || name == corev1.ResourceMemory {
			fillAmount(&whole.Requests, name, sum)
		}
	}
	for name, limit := range whole.Limits {
		if resourcehelper.IsSupportedPodLevelResource(name) {
			fillAmount(&whole.Requests, name, limit)
		}
	}
}

// qosClass is BestEffort for a Pod that asks for no CPU or memory, Guaranteed for one that requests
// exactly its limits of both, everywhere, and Burstable for the rest.
func qosClass(spec *corev1.PodSpec) corev1.PodQOSClass {
	asks, exact := false, true
	weigh := func(r *corev1.ResourceRequirements) {
		for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
			request, limit := r.Requests[name], r.Limits[name]
			asks = asks || request.Sign() > 0 || limit.Sign() > 0
			exact = exact && limit.Sign() > 0 && request.Cmp(limit) == 0
		}
	}
	if spec.Resources != nil {
		weigh(spec.Resources)
	} else {
		for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
			for i := range containers {
				weigh(&containers[i].Resources)
			}
		}
	}
	switch {
	case !asks:
		return corev1.PodQOSBestEffort
	case exact:
		return corev1.PodQOSGuaranteed
	}
	return corev1.PodQOSBurstable
}
