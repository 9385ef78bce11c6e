package podspec

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/keelson-io/keelson/internal/kinds/check"
)

// CheckSelected requires that a selector picks the Pods made from a template.
func CheckSelected(at check.At, template *corev1.PodTemplateSpec, selector labels.Selector) {
	if !selector.Matches(labels.Set(template.Labels)) {
		at.Field("metadata", "labels").Invalid(template.Labels, "must match the selector")
	}
}

// CheckLongRunning requires a template whose Pods never finish.
func CheckLongRunning(at check.At, template *corev1.PodTemplateSpec) {
	check.Enum(at.Field("spec", "restartPolicy"), template.Spec.RestartPolicy, corev1.RestartPolicyAlways)
	forbid(at.Field("spec"), "these Pods run until they are replaced; use a Job for work with a deadline",
		member{"activeDeadlineSeconds", template.Spec.ActiveDeadlineSeconds != nil})
}

// CheckReplicas validates the counts in the status of a set of replicas. Parts are further counts of some of
// them, by the name of their field.
func CheckReplicas(status check.At, replicas, ready, available int32, parts map[string]int32) {
	check.NotNegative(status.Field("replicas"), replicas)
	checkPart := func(name string, count int32) {
		check.NotNegative(status.Field(name), count)
		if count > replicas {
			status.Field(name).Invalid(count, "must not be greater than status.replicas")
		}
	}
	checkPart("readyReplicas", ready)
	checkPart("availableReplicas", available)
	for _, name := range slices.Sorted(maps.Keys(parts)) {
		checkPart(name, parts[name])
	}
	if available > ready {
		status.Field("availableReplicas").Invalid(available, "must not be greater than status.readyReplicas")
	}
}
