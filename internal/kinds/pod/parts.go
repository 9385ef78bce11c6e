package pod

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/internal/kinds/podspec"
	"github.com/keelson-io/keelson/kind"
)

// revert makes pod a copy of old, apart from what the server tracks about the write itself.
func revert(pod, old *corev1.Pod) {
	written := *pod
	old.DeepCopyInto(pod)
	pod.TypeMeta, pod.ManagedFields = written.TypeMeta, written.ManagedFields
}

// whole is the place of a fault in the Pod as a whole, which clients see as the field "[]".
func whole(at check.At) check.At { return at.Field("") }

func isMirror(pod *corev1.Pod) bool {
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	return mirror
}

func prepareEphemeral(_ *kind.Call, pod, old *corev1.Pod) error {
	containers := pod.Spec.EphemeralContainers
	revert(pod, old)
	pod.Spec.EphemeralContainers = containers
	podspec.DropUnserved(&pod.Spec)
	return nil
}

func validateEphemeral(at check.At, pod, old *corev1.Pod) {
	if isMirror(pod) {
		whole(at).Forbidden("a static Pod cannot have ephemeral containers")
		return
	}
	podspec.CheckPod(at, pod)
	byName := map[string]*corev1.EphemeralContainer{}
	for i := range pod.Spec.EphemeralContainers {
		byName[pod.Spec.EphemeralContainers[i].Name] = &pod.Spec.EphemeralContainers[i]
	}
	for _, was := range old.Spec.EphemeralContainers {
		if !same(byName[was.Name], &was) {
			at.Field("spec", "ephemeralContainers").Forbidden(fmt.Sprintf("%q cannot be changed or removed", was.Name))
		}
	}
}

func prepareResize(_ *kind.Call, pod, old *corev1.Pod) error {
	wanted := pod.Spec
	if !sameNames(wanted.Containers, old.Spec.Containers) || !sameNames(wanted.InitContainers, old.Spec.InitContainers) {
		return nil // There is no telling which container is meant, and validation refuses the write.
	}
	revert(pod, old)
	copySizes(pod.Spec.Containers, wanted.Containers)
	copySizes(pod.Spec.InitContainers, wanted.InitContainers)
	return nil
}

func sameNames(a, b []corev1.Container) bool {
	return slices.EqualFunc(a, b, func(a, b corev1.Container) bool { return a.Name == b.Name })
}

func copySizes(to, from []corev1.Container) {
	for i := range to {
		to[i].Resources, to[i].ResizePolicy = from[i].Resources, from[i].ResizePolicy
	}
}

func validateResize(at check.At, pod, old *corev1.Pod) {
	spec := at.Field("spec")
	if why := resizeObstacle(old); why != "" {
		whole(at).Forbidden(why)
		return
	}
	podspec.CheckPod(at, pod)
	if qosClass(&pod.Spec) != old.Status.QOSClass {
		spec.Invalid(old.Status.QOSClass, "resizing cannot change the Pod's quality-of-service class")
	}
	if !reportsResources(old) {
		spec.Forbidden("the Pod's node does not support resizing")
	}
	checkSizes(spec, "containers", pod.Spec.Containers, old.Spec.Containers)
	checkSizes(spec, "initContainers", pod.Spec.InitContainers, old.Spec.InitContainers)
}

func resizeObstacle(pod *corev1.Pod) string {
	switch {
	case isMirror(pod):
		return "a static Pod cannot be resized"
	case pod.Spec.OS != nil && pod.Spec.OS.Name == corev1.Windows:
		return "a Windows Pod cannot be resized"
	case pod.Spec.Resources != nil:
		return "a Pod that has resources as a whole cannot be resized"
	}
	return ""
}

// reportsResources tells a node that can resize by its report of a running container's resources.
func reportsResources(pod *corev1.Pod) bool {
	for _, status := range pod.Status.ContainerStatuses {
		if status.State.Running != nil {
			return status.Resources != nil
		}
	}
	return true
}

func checkSizes(spec check.At, list string, containers, old []corev1.Container) {
	if len(containers) != len(old) {
		spec.Field(list).Forbidden("resizing cannot add or remove containers")
		return
	}
	for i := range old {
		if containers[i].Name != old[i].Name {
			spec.Field(list).Index(i).Field("name").Forbidden("resizing cannot rename or reorder containers")
			continue
		}
		if !same(containers[i].ResizePolicy, old[i].ResizePolicy) {
			spec.Forbidden("resizing cannot change a resizePolicy")
		}
		now, was := containers[i].Resources, old[i].Resources
		if list == "initContainers" && !podspec.IsSidecar(&old[i]) {
			if !same(now, was) {
				spec.Forbidden("of the init containers only those with restartPolicy Always can be resized")
			}
			continue
		}
		at := spec.Field(list).Index(i).Field("resources")
		checkNoneRemoved(at.Field("requests"), now.Requests, was.Requests)
		checkNoneRemoved(at.Field("limits"), now.Limits, was.Limits)
		if !same(fixedPart(now), fixedPart(was)) {
			spec.Forbidden("only cpu and memory can be resized")
		}
	}
}

func checkNoneRemoved(at check.At, list, old corev1.ResourceList) {
	for name := range old {
		if _, kept := list[name]; !kept {
			at.Forbidden("an amount can be changed, but not removed")
			return
		}
	}
}

// fixedPart returns the requirements without those that a resize may change.
func fixedPart(r corev1.ResourceRequirements) corev1.ResourceRequirements {
	r.Requests, r.Limits = maps.Clone(r.Requests), maps.Clone(r.Limits)
	for _, list := range []corev1.ResourceList{r.Requests, r.Limits} {
		delete(list, corev1.ResourceCPU)
		delete(list, corev1.ResourceMemory)
	}
	return r
}
