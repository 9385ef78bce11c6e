package quota

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// InScope reports whether a quota counts an object: it must be in all of the quota's scopes.
func InScope(spec *corev1.ResourceQuotaSpec, obj runtime.Object) bool {
	for _, scope := range spec.Scopes {
		if !meets(obj, corev1.ScopedResourceSelectorRequirement{ScopeName: scope, Operator: corev1.ScopeSelectorOpExists}) {
			return false
		}
	}
	if spec.ScopeSelector != nil {
		for _, requirement := range spec.ScopeSelector.MatchExpressions {
			if !meets(obj, requirement) {
				return false
			}
		}
	}
	return true
}

func meets(obj runtime.Object, requirement corev1.ScopedResourceSelectorRequirement) bool {
	switch obj := obj.(type) {
	case *corev1.Pod:
		return podMeets(obj, requirement)
	case *corev1.PersistentVolumeClaim:
		return requirement.ScopeName == corev1.ResourceQuotaScopeVolumeAttributesClass &&
			slices.ContainsFunc(attributeClasses(obj), func(class string) bool { return selects(requirement, class) })
	}
	return false
}

func podMeets(pod *corev1.Pod, requirement corev1.ScopedResourceSelectorRequirement) bool {
	switch requirement.ScopeName {
	case corev1.ResourceQuotaScopeTerminating:
		return pod.Spec.ActiveDeadlineSeconds != nil
	case corev1.ResourceQuotaScopeNotTerminating:
		return pod.Spec.ActiveDeadlineSeconds == nil
	case corev1.ResourceQuotaScopeBestEffort:
		return pod.Status.QOSClass == corev1.PodQOSBestEffort
	case corev1.ResourceQuotaScopeNotBestEffort:
		return pod.Status.QOSClass != corev1.PodQOSBestEffort
	case corev1.ResourceQuotaScopePriorityClass:
		return selects(requirement, pod.Spec.PriorityClassName)
	case corev1.ResourceQuotaScopeCrossNamespacePodAffinity:
		return crossesNamespaces(pod.Spec.Affinity)
	}
	return false
}

// selects applies a requirement to the name of a class, which is empty for an object that has none.
func selects(requirement corev1.ScopedResourceSelectorRequirement, class string) bool {
	listed := class != "" && slices.Contains(requirement.Values, class)
	switch requirement.Operator {
	case corev1.ScopeSelectorOpIn:
		return listed
	case corev1.ScopeSelectorOpNotIn:
		return !listed
	case corev1.ScopeSelectorOpExists:
		return class != ""
	case corev1.ScopeSelectorOpDoesNotExist:
		return class == ""
	}
	return false
}

// attributeClasses returns the classes that a claim has, wants or is moving to, or one empty name.
func attributeClasses(claim *corev1.PersistentVolumeClaim) []string {
	names := []*string{claim.Spec.VolumeAttributesClassName, claim.Status.CurrentVolumeAttributesClassName}
	if modifying := claim.Status.ModifyVolumeStatus; modifying != nil {
		names = append(names, &modifying.TargetVolumeAttributesClassName)
	}
	var classes []string
	for _, name := range names {
		if name != nil && *name != "" {
			classes = append(classes, *name)
		}
	}
	if len(classes) == 0 {
		return []string{""}
	}
	return classes
}

func crossesNamespaces(affinity *corev1.Affinity) bool {
	if affinity == nil {
		return false
	}
	crosses := func(term corev1.PodAffinityTerm) bool {
		return len(term.Namespaces) > 0 || term.NamespaceSelector != nil
	}
	weightedCrosses := func(term corev1.WeightedPodAffinityTerm) bool { return crosses(term.PodAffinityTerm) }
	for _, rules := range []*corev1.PodAffinity{affinity.PodAffinity, (*corev1.PodAffinity)(affinity.PodAntiAffinity)} {
		if rules != nil && (slices.ContainsFunc(rules.RequiredDuringSchedulingIgnoredDuringExecution, crosses) ||
			slices.ContainsFunc(rules.PreferredDuringSchedulingIgnoredDuringExecution, weightedCrosses)) {
			return true
		}
	}
	return false
}
