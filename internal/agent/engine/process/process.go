// Package process is a runtime that runs a container's command as a process of the host, for Linux machines with no
// container engine. It uses no image and shares the host's network and files.
//
// Each run has a supervisor: this same program, started again, which outlives the agent. It is the first process of a
// PID namespace, so nothing of the run can outlive it. It writes the log, records the exit code, and answers on a
// socket in the run's folder. The kernel closes that socket with it, so the socket alone says whether a run is alive.
//
// The supervisor is root, and never takes a Pod's variables. All that a Pod names is executed as the unprivileged user
// with no way to gain rights, in a view of the files that has the Pod's volumes and lacks the agent's folder.
package process

import (
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/internal/agent/engine"
)

// SupervisorName is the name under which the program is started again. It must then call Supervise and nothing else.
const SupervisorName = "keelson-supervisor"

// Config describes the runtime.
type Config struct {
	// Dir is its own folder. It lies in Hidden, which no Pod gets to see.
	Dir, Hidden string
	// UID and GID are those of every Pod's processes. Neither may be 0.
	UID, GID int
}

// Gaps implements engine.Runtime.
func (c Config) Gaps(pod *corev1.Pod) (gaps engine.Gaps) {
	spec := &pod.Spec
	gaps.Note(true, "", "commands run as processes of the host, without their image")
	gaps.Note(!spec.HostNetwork, "", "the network is the host's")
	gaps.Note(spec.DNSConfig != nil, "", "DNS is set up as on the host")
	gaps.Note(spec.Hostname != "" || spec.HostnameOverride != nil, "", "the hostname is the host's")
	gaps.Note(spec.HostPID || isSet(spec.ShareProcessNamespace), "", "a container sees only its own processes")
	gaps.Note(spec.Resources != nil && len(spec.Resources.Limits) > 0, "", "limits are not enforced")
	gaps.Block(spec.RuntimeClassName != nil, "", "there are no runtime classes")
	gaps.Block(spec.HostUsers != nil && !*spec.HostUsers, "", "there are no user namespaces")
	gaps.Block(spec.SecurityContext != nil && len(spec.SecurityContext.Sysctls) > 0, "", "sysctls cannot be set")
	for _, v := range spec.Volumes {
		gaps.Block(v.HostPath != nil, "", fmt.Sprintf("the volume %s cannot be a hostPath; use the host's path as it is", v.Name))
	}
	for _, e := range spec.EphemeralContainers {
		gaps.Note(e.TargetContainerName != "", e.Name, "it sees only its own processes")
	}
	for _, container := range engine.Containers(pod) {
		c.containerGaps(&gaps, pod, container)
	}
	return gaps
}

func (c Config) containerGaps(gaps *engine.Gaps, pod *corev1.Pod, container *corev1.Container) {
	name, security := container.Name, engine.Security(pod, container)
	differs := func(asked *int64, given int) bool { return asked != nil && *asked != int64(given) }
	isRoot := func(asked *int64) bool { return asked != nil && *asked == 0 }
	gaps.Block(len(container.Command) == 0, name, "it needs a command, since there is no image to take one from")
	gaps.Block(isRoot(security.RunAsUser) || isRoot(security.RunAsGroup) || isSet(security.Privileged) ||
		security.Capabilities != nil && len(security.Capabilities.Add) > 0, name, "it cannot be root, privileged or given capabilities")
	gaps.Note(differs(security.RunAsUser, c.UID) || differs(security.RunAsGroup, c.GID) || len(engine.Groups(pod)) > 0,
		name, "it runs as "+strconv.Itoa(c.UID)+":"+strconv.Itoa(c.GID)+" and in no other group")
	gaps.Note(security.SeccompProfile != nil || security.AppArmorProfile != nil || security.SELinuxOptions != nil,
		name, "seccomp, AppArmor and SELinux settings are not applied")
	gaps.Note(isSet(security.ReadOnlyRootFilesystem), name, "it can write wherever its user can")
	gaps.Note(len(container.Resources.Limits) > 0, name, "limits are not enforced")
	for _, port := range container.Ports {
		gaps.Note(port.HostPort != 0 && port.HostPort != port.ContainerPort, name, "a hostPort is not mapped to another port")
	}
}

func isSet(flag *bool) bool { return flag != nil && *flag }
