package engine

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// Security returns a container's security context, with the Pod's settings where it has none of its own.
func Security(pod *corev1.Pod, c *corev1.Container) corev1.SecurityContext {
	own, shared := ptr.Deref(c.SecurityContext, corev1.SecurityContext{}), ptr.Deref(pod.Spec.SecurityContext, corev1.PodSecurityContext{})
	own.RunAsUser, own.RunAsGroup = cmp.Or(own.RunAsUser, shared.RunAsUser), cmp.Or(own.RunAsGroup, shared.RunAsGroup)
	own.RunAsNonRoot, own.SELinuxOptions = cmp.Or(own.RunAsNonRoot, shared.RunAsNonRoot), cmp.Or(own.SELinuxOptions, shared.SELinuxOptions)
	own.SeccompProfile = cmp.Or(own.SeccompProfile, shared.SeccompProfile)
	own.AppArmorProfile = cmp.Or(own.AppArmorProfile, shared.AppArmorProfile)
	return own
}

// Groups returns those that all of a Pod's processes are to be in, besides their own.
func Groups(pod *corev1.Pod) []int64 {
	shared := ptr.Deref(pod.Spec.SecurityContext, corev1.PodSecurityContext{})
	if shared.FSGroup == nil {
		return shared.SupplementalGroups
	}
	return append(slices.Clone(shared.SupplementalGroups), *shared.FSGroup)
}
