package pod

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/internal/kinds/podspec"
	"github.com/keelson-io/keelson/kind"
)

// reports is one of a status's lists of containers.
type reports struct {
	name string
	list []corev1.ContainerStatus
}

func reportsOf(status *corev1.PodStatus) [3]reports {
	return [...]reports{
		{"initContainerStatuses", status.InitContainerStatuses},
		{"containerStatuses", status.ContainerStatuses},
		{"ephemeralContainerStatuses", status.EphemeralContainerStatuses},
	}
}

// defaultStatus keeps podIP and podIPs in step. Where they differ podIP wins: an old client knows no other.
func defaultStatus(status *corev1.PodStatus) {
	switch {
	case status.PodIP == "" && len(status.PodIPs) > 0:
		status.PodIP = status.PodIPs[0].IP
	case status.PodIP != "" && (len(status.PodIPs) == 0 || status.PodIPs[0].IP != status.PodIP):
		status.PodIPs = []corev1.PodIP{{IP: status.PodIP}}
	}
	for _, reports := range reportsOf(status) {
		for i := range reports.list {
			check.RoundAmounts(reports.list[i].AllocatedResources)
			podspec.RoundRequirements(reports.list[i].Resources)
		}
	}
}

func prepareStatus(_ *kind.Call, pod, old *corev1.Pod) error {
	pod.OwnerReferences, pod.DeletionTimestamp = old.OwnerReferences, old.DeletionTimestamp
	status := &pod.Status
	dropUnserved(status)

	// A client that does not know these fields must not erase them.
	status.QOSClass = cmp.Or(status.QOSClass, old.Status.QOSClass)
	status.ObservedGeneration = cmp.Or(status.ObservedGeneration, old.Status.ObservedGeneration)
	observed := map[corev1.PodConditionType]int64{}
	for _, c := range old.Status.Conditions {
		observed[c.Type] = c.ObservedGeneration
	}
	for i := range status.Conditions {
		c := &status.Conditions[i]
		c.ObservedGeneration = cmp.Or(c.ObservedGeneration, observed[c.Type])
	}
	return nil
}

// dropUnserved is podspec.DropUnserved for the status.
func dropUnserved(status *corev1.PodStatus) {
	status.AllocatedResources, status.Resources, status.VolumeHealth = nil, nil, nil
	status.NodeAllocatableResourceClaimStatuses = nil
	for _, reports := range reportsOf(status) {
		for i := range reports.list {
			c := &reports.list[i]
			for j := range c.VolumeMounts {
				c.VolumeMounts[j].VolumeStatus = nil
			}
		}
	}
}

func validateStatus(at check.At, pod, old *corev1.Pod) {
	checkFixedAnnotations(at, pod, old)
	podspec.CheckAnnotations(at, pod)

	at, status := at.Field("status"), &pod.Status
	check.NotNegativeIfSet(at, "observedGeneration", &status.ObservedGeneration)
	if status.QOSClass != old.Status.QOSClass {
		at.Field("qosClass").Immutable(status.QOSClass, old.Status.QOSClass)
	}
	if status.NominatedNodeName != "" && status.NominatedNodeName != old.Status.NominatedNodeName {
		at.Field("nominatedNodeName").Is(status.NominatedNodeName, content.IsDNS1123Subdomain)
	}
	checkConditions(at.Field("conditions"), status.Conditions)
	checkAddresses(at.Field("podIPs"), podIPs(status))
	checkAddresses(at.Field("hostIPs"), hostIPs(status))
	if len(status.HostIPs) > 0 && status.HostIPs[0].IP != status.HostIP {
		at.Field("hostIPs").Index(0).Field("ip").Invalid(status.HostIPs[0].IP, "must equal status.hostIP")
	}
	if len(status.ResourceClaimStatuses) > 0 {
		checkClaimStatuses(at.Field("resourceClaimStatuses"), pod)
	}
	if status.ExtendedResourceClaimStatus != nil {
		checkExtendedClaim(at.Field("extendedResourceClaimStatus"), pod)
	}
	before := reportsOf(&old.Status)
	for i, reports := range reportsOf(status) {
		checkUsers(at, reports, pod.Spec.OS)
		checkDeviceHealth(at, reports, pod)
		checkNoneRevived(at, reports, before[i].list, &old.Spec)
	}
}

func checkConditions(at check.At, conditions []corev1.PodCondition) {
	for i := range conditions {
		c := &conditions[i]
		if c.ObservedGeneration < 0 {
			check.NotNegative(at.Index(i).Field("observedGeneration"), c.ObservedGeneration)
		}
		switch c.Type {
		case corev1.PodScheduled, corev1.PodInitialized, corev1.PodReadyToStartContainers, corev1.ContainersReady,
			corev1.PodReady:
		default:
			at.Index(i).Field("Type").Is(string(c.Type), content.IsLabelKey) // Clients have always seen the capital.
		}
	}
}

func podIPs(status *corev1.PodStatus) []string {
	ips := make([]string, len(status.PodIPs))
	for i, entry := range status.PodIPs {
		ips[i] = entry.IP
	}
	return ips
}

func hostIPs(status *corev1.PodStatus) []string {
	ips := make([]string, len(status.HostIPs))
	for i, entry := range status.HostIPs {
		ips[i] = entry.IP
	}
	return ips
}

func checkAddresses(at check.At, ips []string) {
	for i, ip := range ips {
		at.Index(i).LooseIP(ip)
	}
	if len(ips) < 2 {
		return
	}
	first, second := check.LooseIP(ips[0]), check.LooseIP(ips[1])
	if len(ips) > 2 || !first.IsValid() || !second.IsValid() || first.Is4() == second.Is4() {
		at.Invalid(ips, "may hold at most one address of IPv4 and one of IPv6")
	}
}

func warnOfStatus(pod, _ *corev1.Pod) []string {
	return append(warnOfAddresses("podIPs", podIPs(&pod.Status)), warnOfAddresses("hostIPs", hostIPs(&pod.Status))...)
}

func warnOfAddresses(name string, ips []string) (warnings []string) {
	for i, ip := range ips {
		if len(validation.GetWarningsForIP(nil, ip)) == 0 {
			continue // as nearly always, and then no path is worth building
		}
		warnings = append(warnings, validation.GetWarningsForIP(field.NewPath("status", name).Index(i).Child("ip"), ip)...)
	}
	return warnings
}
