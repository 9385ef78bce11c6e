package cri

import (
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/agent/engine"
)

// What a container must not see of the kernel, and what it must not change. A runtime protects only what it is told to.
const (
	maskedPaths = "/proc/acpi /proc/asound /proc/interrupts /proc/kcore /proc/keys /proc/latency_stats /proc/sched_debug /proc/scsi " +
		"/proc/timer_list /proc/timer_stats /sys/devices/virtual/powercap /sys/firmware"
	readOnlyPaths = "/proc/bus /proc/fs /proc/irq /proc/sys /proc/sysrq-trigger"
)

func securityOf(pod *corev1.Pod, c *corev1.Container, image *api.Image) (*api.LinuxContainerSecurityContext, error) {
	asked := engine.Security(pod, c)
	security := &api.LinuxContainerSecurityContext{
		NamespaceOptions: namespaces(&pod.Spec), SupplementalGroups: engine.Groups(pod), SelinuxOptions: seLinux(asked.SELinuxOptions),
		Privileged: ptr.Deref(asked.Privileged, false), ReadonlyRootfs: ptr.Deref(asked.ReadOnlyRootFilesystem, false),
		NoNewPrivs:  !ptr.Deref(asked.AllowPrivilegeEscalation, true),
		MaskedPaths: strings.Fields(maskedPaths), ReadonlyPaths: strings.Fields(readOnlyPaths),
		Seccomp: &api.SecurityProfile{ProfileType: api.SecurityProfile_Unconfined},
	}
	switch {
	case asked.RunAsUser != nil:
		security.RunAsUser = &api.Int64Value{Value: *asked.RunAsUser}
	case image.GetUsername() != "":
		security.RunAsUsername = image.GetUsername()
	default:
		security.RunAsUser = &api.Int64Value{Value: image.GetUid().GetValue()}
	}
	if asked.RunAsGroup != nil {
		security.RunAsGroup = &api.Int64Value{Value: *asked.RunAsGroup}
	}
	if wanted := asked.Capabilities; wanted != nil {
		security.Capabilities = &api.Capability{AddCapabilities: names(wanted.Add), DropCapabilities: names(wanted.Drop)}
	}
	if p := asked.SeccompProfile; p != nil {
		security.Seccomp = profile(string(p.Type), nil)
	}
	if p := asked.AppArmorProfile; p != nil {
		security.Apparmor = profile(string(p.Type), p.LocalhostProfile)
	}
	switch {
	case !ptr.Deref(asked.RunAsNonRoot, false):
	case security.GetRunAsUsername() != "":
		return nil, fmt.Errorf("runAsNonRoot is set, and the image's user %q has no number to check; set runAsUser", security.GetRunAsUsername())
	case security.GetRunAsUser().GetValue() == 0:
		return nil, errors.New("runAsNonRoot is set, and the container would run as root; set runAsUser")
	}
	return security, nil
}

func names(capabilities []corev1.Capability) (list []string) {
	for _, c := range capabilities {
		list = append(list, string(c))
	}
	return list
}

// profile takes the names of the types, which the two APIs share.
func profile(kind string, local *string) *api.SecurityProfile {
	return &api.SecurityProfile{
		ProfileType: api.SecurityProfile_ProfileType(api.SecurityProfile_ProfileType_value[kind]), LocalhostRef: ptr.Deref(local, ""),
	}
}

func seLinux(options *corev1.SELinuxOptions) *api.SELinuxOption {
	if options == nil {
		return nil
	}
	return &api.SELinuxOption{User: options.User, Role: options.Role, Type: options.Type, Level: options.Level}
}
