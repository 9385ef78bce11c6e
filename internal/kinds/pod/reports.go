package pod

import (
	"fmt"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/internal/kinds/podspec"
)

func checkClaimStatuses(list check.At, pod *corev1.Pod) {
	claims, names := map[string]bool{}, check.Unique[string]{}
	for _, claim := range pod.Spec.ResourceClaims {
		claims[claim.Name] = true
	}
	for i, status := range pod.Status.ResourceClaimStatuses {
		name := list.Index(i).Field("name")
		if !claims[status.Name] {
			name.Invalid(status.Name, "must name an entry of spec.resourceClaims")
		}
		names.Check(name, status.Name)
		if status.ResourceClaimName != nil {
			name.Is(*status.ResourceClaimName, content.IsDNS1123Subdomain)
		}
	}
}

// containersByName returns the init and main containers.
func containersByName(spec *corev1.PodSpec) map[string]*corev1.Container {
	byName := map[string]*corev1.Container{}
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			byName[containers[i].Name] = &containers[i]
		}
	}
	return byName
}

// checkExtendedClaim validates the claim that the scheduler made for the Pod's extended resources.
func checkExtendedClaim(at check.At, pod *corev1.Pod) {
	claim, containers := pod.Status.ExtendedResourceClaimStatus, containersByName(&pod.Spec)
	at.Field("resourceClaimName").Needs(claim.ResourceClaimName, content.IsDNS1123Subdomain)
	at.Field("requestMappings").Present(len(claim.RequestMappings) > 0)
	seen := map[[2]string]bool{}
	for i, mapping := range claim.RequestMappings {
		at.Field("requestName").Is(mapping.RequestName, content.IsDNS1123Label)
		at := at.Field("requestMappings").Index(i)
		if c := containers[mapping.ContainerName]; c == nil {
			at.Field("containerName").Invalid(mapping.ContainerName, "the Pod has no such container")
		} else if _, requested := c.Resources.Requests[corev1.ResourceName(mapping.ResourceName)]; !requested {
			at.Field("resourceName").Invalid(mapping.ResourceName, "the container does not request it")
		}
		if key := [2]string{mapping.ContainerName, mapping.ResourceName}; seen[key] {
			at.Field("containerName").Duplicate(mapping.ContainerName)
			at.Field("resourceName").Duplicate(mapping.ResourceName)
		} else {
			seen[key] = true
		}
	}
}

func checkDeviceHealth(status check.At, reports reports, pod *corev1.Pod) {
	if !slices.ContainsFunc(reports.list, func(c corev1.ContainerStatus) bool { return len(c.AllocatedResourcesStatus) > 0 }) {
		return
	}
	containers := containersByName(&pod.Spec)
	for i, report := range reports.list {
		list := status.Field(reports.name).Index(i).Field("allocatedResourcesStatus")
		if reports.name == "ephemeralContainerStatuses" && len(report.AllocatedResourcesStatus) > 0 {
			list.Forbidden("an ephemeral container has no devices")
			continue
		}
		for j, resource := range report.AllocatedResourcesStatus {
			if c := containers[report.Name]; c != nil && !usesResource(pod, c, resource.Name) {
				list.Index(j).Field("name").Invalid(resource.Name,
					"must be a resource that the container requests, or claim:NAME[/REQUEST]")
			}
			checkHealth(list.Index(j).Field("resources"), resource.Resources)
		}
	}
}

func usesResource(pod *corev1.Pod, c *corev1.Container, name corev1.ResourceName) bool {
	claim, claimed := strings.CutPrefix(string(name), "claim:")
	if !claimed {
		_, requested := c.Resources.Requests[name]
		return requested
	}
	claim, request, _ := strings.Cut(claim, "/")
	extended := pod.Status.ExtendedResourceClaimStatus
	return slices.Contains(c.Resources.Claims, corev1.ResourceClaim{Name: claim, Request: request}) ||
		extended != nil && extended.ResourceClaimName == claim
}

func checkHealth(list check.At, devices []corev1.ResourceHealth) {
	ids := check.Unique[corev1.ResourceID]{}
	for i, device := range devices {
		at := list.Index(i)
		ids.Check(at.Field("resourceID"), device.ResourceID)
		check.Enum(at.Field("health"), device.Health,
			corev1.ResourceHealthStatusHealthy, corev1.ResourceHealthStatusUnhealthy, corev1.ResourceHealthStatusUnknown)
		at.Field("message").MaxBytes(len(ptr.Deref(device.Message, "")), corev1.ResourceHealthMessageMaxLength)
	}
}

func checkUsers(status check.At, reports reports, os *corev1.PodOS) {
	for i := range reports.list {
		user := reports.list[i].User
		if user == nil || user.Linux == nil {
			continue
		}
		at := status.Field(reports.name).Index(i).Field("user", "linux")
		if os != nil && os.Name == corev1.Windows {
			at.Forbidden("cannot be set in a Windows Pod")
			continue
		}
		podspec.CheckID(at, "uid", &user.Linux.UID)
		podspec.CheckID(at, "gid", &user.Linux.GID)
		for j, group := range user.Linux.SupplementalGroups {
			check.Between(at.Field("supplementalGroups").Index(j), group, 0, math.MaxInt32)
		}
	}
}

func hasEnded(c corev1.ContainerStatus) bool { return c.State.Terminated != nil }

// checkNoneRevived requires that a container which has ended for good stays so.
func checkNoneRevived(status check.At, reports reports, before []corev1.ContainerStatus, spec *corev1.PodSpec) {
	if !slices.ContainsFunc(before, hasEnded) {
		return
	}
	containers, final := containersByName(spec), map[string]bool{}
	for _, c := range containers {
		if podspec.RestartsPod(c) {
			return
		}
	}
	for _, was := range before {
		if hasEnded(was) {
			final[was.Name] = reports.name == "ephemeralContainerStatuses" ||
				!restarts(spec, containers[was.Name], was.State.Terminated.ExitCode)
		}
	}
	for i, now := range reports.list {
		if final[now.Name] && !hasEnded(now) {
			status.Field(reports.name).Index(i).Field("state").
				Forbidden(fmt.Sprintf("%q has ended, and will not be restarted", now.Name))
		}
	}
}

// restarts reports whether a container, which is nil if the spec lacks it, may run again after an exit.
func restarts(spec *corev1.PodSpec, c *corev1.Container, exitCode int32) bool {
	policy := spec.RestartPolicy
	if c != nil && c.RestartPolicy != nil {
		policy = corev1.RestartPolicy(*c.RestartPolicy)
		for _, rule := range c.RestartPolicyRules {
			codes := ptr.Deref(rule.ExitCodes, corev1.ContainerRestartRuleOnExitCodes{})
			if slices.Contains(codes.Values, exitCode) == (codes.Operator == corev1.ContainerRestartRuleOnExitCodesOpIn) {
				return true
			}
		}
	}
	return policy == corev1.RestartPolicyAlways || policy == corev1.RestartPolicyOnFailure && exitCode != 0
}
