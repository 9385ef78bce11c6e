package pod

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/internal/kinds/podspec"
	"github.com/keelson-io/keelson/kind"
)

func defaultPod(pod *corev1.Pod) {
	spec := &pod.Spec
	podspec.Default(spec)
	podspec.Fill(&spec.EnableServiceLinks, corev1.DefaultEnableServiceLinks)
	if *spec.TerminationGracePeriodSeconds < 0 {
		spec.TerminationGracePeriodSeconds = new(int64(1))
	}
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			c := &containers[i]
			requestLimits(&c.Resources)
			if spec.HostNetwork {
				for j := range c.Ports {
					c.Ports[j].HostPort = cmp.Or(c.Ports[j].HostPort, c.Ports[j].ContainerPort)
				}
			}
		}
	}
	if spec.Resources != nil {
		defaultPodResources(pod)
	}
	defaultStatus(&pod.Status)
}

func preparePod(c *kind.Call, pod, old *corev1.Pod) error {
	podspec.DropUnserved(&pod.Spec)
	if old != nil {
		return nil
	}
	pod.Status = corev1.PodStatus{Phase: corev1.PodPending, QOSClass: qosClass(&pod.Spec)}
	if len(pod.Spec.SchedulingGates) > 0 {
		setCondition(pod, c.Now, corev1.PodCondition{
			Type: corev1.PodScheduled, Status: corev1.ConditionFalse,
			Reason: corev1.PodReasonSchedulingGated, Message: "The Pod is not scheduled while it has scheduling gates.",
		})
	}
	podspec.NarrowSelectors(pod)
	podspec.AdoptAppArmorAnnotations(pod)
	return nil
}

func validatePod(at check.At, pod, old *corev1.Pod) {
	podspec.CheckPod(at, pod)
	if old != nil {
		checkFixedAnnotations(at, pod, old)
		checkSpecUpdate(at.Field("spec"), &pod.Spec, &old.Spec)
		return
	}
	podspec.CheckProfilesAgree(at, pod)
	if len(pod.Spec.EphemeralContainers) > 0 {
		at.Field("spec", "ephemeralContainers").Forbidden("add these later, through the ephemeralcontainers subresource")
	}
	if pod.Spec.NodeName != "" && len(pod.Spec.SchedulingGates) > 0 {
		at.Field("spec", "nodeName").Forbidden("cannot be set while the Pod has scheduling gates")
	}
}

// warnOfPod is silent on updates, which come from controllers and can mend next to nothing.
func warnOfPod(pod, old *corev1.Pod) []string {
	if old != nil {
		return nil
	}
	return podspec.PodWarnings(pod)
}

// gracePeriod gives no time to a Pod that has nothing to stop.
func gracePeriod(pod *corev1.Pod, requested *int64) int64 {
	if pod.Spec.NodeName == "" || finished(pod) {
		return 0
	}
	seconds := ptr.Deref(cmp.Or(requested, pod.Spec.TerminationGracePeriodSeconds), 0)
	if seconds < 0 {
		return 1
	}
	return seconds
}

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func same(a, b any) bool { return equality.Semantic.DeepEqual(a, b) }

// condition returns a Pod's condition of a type, or nil.
func condition(pod *corev1.Pod, conditionType corev1.PodConditionType) *corev1.PodCondition {
	i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == conditionType })
	if i < 0 {
		return nil
	}
	return &pod.Status.Conditions[i]
}

func holds(pod *corev1.Pod, conditionType corev1.PodConditionType) bool {
	c := condition(pod, conditionType)
	return c != nil && c.Status == corev1.ConditionTrue
}

// setCondition adds or replaces a condition. Its time of transition moves only with its status.
func setCondition(pod *corev1.Pod, now time.Time, next corev1.PodCondition) {
	next.LastTransitionTime = metav1.NewTime(now).Rfc3339Copy()
	current := condition(pod, next.Type)
	if current == nil {
		pod.Status.Conditions = append(pod.Status.Conditions, next)
		return
	}
	if current.Status == next.Status {
		next.LastTransitionTime = current.LastTransitionTime
	}
	*current = next
}
