package cri

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/agent/engine"
)

func (r *runtime) Gaps(pod *corev1.Pod) (gaps engine.Gaps) {
	spec, shared := &pod.Spec, ptr.Deref(pod.Spec.SecurityContext, corev1.PodSecurityContext{})
	gaps.Block(spec.RuntimeClassName != nil, "", "there are no runtime classes")
	gaps.Block(!ptr.Deref(spec.HostUsers, true), "", "there are no user namespaces")
	gaps.Block(ptr.Deref(shared.SupplementalGroupsPolicy, "") == corev1.SupplementalGroupsPolicyStrict, "",
		"the groups that an image names cannot be left out")
	gaps.Note(wantsClusterDNS(spec) && len(r.ClusterDNS) == 0, "", "DNS is set up as on the host, since the agent has no --cluster-dns")
	gaps.Note(spec.Subdomain != "" || ptr.Deref(spec.SetHostnameAsFQDN, false), "", "the hostname has no domain")
	gaps.Note(spec.Resources != nil && len(spec.Resources.Limits) > 0, "", "limits on the whole Pod are not enforced")
	for _, c := range engine.Containers(pod) {
		seccomp := engine.Security(pod, c).SeccompProfile
		gaps.Block(seccomp != nil && seccomp.Type == corev1.SeccompProfileTypeLocalhost, c.Name, "there are no local seccomp profiles")
		for _, name := range sets.List(sets.KeySet(c.Resources.Limits).Delete(corev1.ResourceCPU, corev1.ResourceMemory)) {
			gaps.Note(true, c.Name, "the limit on "+string(name)+" has no effect")
		}
	}
	return gaps
}

func wantsClusterDNS(spec *corev1.PodSpec) bool {
	return spec.DNSPolicy == corev1.DNSClusterFirstWithHostNet || spec.DNSPolicy == corev1.DNSClusterFirst && !spec.HostNetwork
}

func labelsOf(pod engine.Pod) map[string]string {
	return map[string]string{podUIDLabel: string(pod.UID), podNameLabel: pod.Name, namespaceLabel: pod.Namespace}
}

func (r *runtime) sandboxConfig(pod engine.Pod, attempt uint32) *api.PodSandboxConfig {
	security := &api.LinuxSandboxSecurityContext{NamespaceOptions: namespaces(&pod.Spec), SupplementalGroups: engine.Groups(pod.Pod)}
	config := &api.PodSandboxConfig{
		Metadata:     &api.PodSandboxMetadata{Name: pod.Name, Namespace: pod.Namespace, Uid: string(pod.UID), Attempt: attempt},
		LogDirectory: pod.LogDir, Labels: labelsOf(pod), Annotations: maps.Clone(pod.Annotations), DnsConfig: r.dns(pod.Pod),
		Linux: &api.LinuxPodSandboxConfig{CgroupParent: r.cgroupParent, SecurityContext: security, Sysctls: map[string]string{}},
	}
	if !pod.Spec.HostNetwork {
		config.Hostname = engine.Hostname(pod.Pod)
	}
	if shared := pod.Spec.SecurityContext; shared != nil {
		security.SelinuxOptions = seLinux(shared.SELinuxOptions)
		for _, sysctl := range shared.Sysctls {
			config.Linux.Sysctls[sysctl.Name] = sysctl.Value
		}
	}
	for _, c := range engine.Containers(pod.Pod) {
		security.Privileged = security.GetPrivileged() || ptr.Deref(engine.Security(pod.Pod, c).Privileged, false)
		for _, port := range c.Ports {
			config.PortMappings = append(config.PortMappings, &api.PortMapping{
				Protocol:      api.Protocol(api.Protocol_value[string(port.Protocol)]),
				ContainerPort: port.ContainerPort, HostPort: port.HostPort, HostIp: port.HostIP,
			})
		}
	}
	return config
}

func namespaces(spec *corev1.PodSpec) *api.NamespaceOption {
	options := &api.NamespaceOption{Pid: api.NamespaceMode_CONTAINER}
	if spec.HostNetwork {
		options.Network = api.NamespaceMode_NODE
	}
	if spec.HostIPC {
		options.Ipc = api.NamespaceMode_NODE
	}
	if spec.HostPID {
		options.Pid = api.NamespaceMode_NODE
	} else if ptr.Deref(spec.ShareProcessNamespace, false) {
		options.Pid = api.NamespaceMode_POD
	}
	return options
}

// dns returns nil if the runtime is to copy the host's settings.
func (r *runtime) dns(pod *corev1.Pod) *api.DNSConfig {
	config, own := &api.DNSConfig{}, pod.Spec.DNSConfig
	switch {
	case wantsClusterDNS(&pod.Spec) && len(r.ClusterDNS) > 0:
		config.Servers, config.Options = slices.Clone(r.ClusterDNS), []string{"ndots:5"}
		config.Searches = []string{pod.Namespace + ".svc." + r.ClusterDomain, "svc." + r.ClusterDomain, r.ClusterDomain}
	case own == nil:
		return nil
	case pod.Spec.DNSPolicy != corev1.DNSNone:
		text, _ := os.ReadFile("/etc/resolv.conf")
		lists := map[string]*[]string{"nameserver": &config.Servers, "search": &config.Searches, "options": &config.Options}
		for line := range strings.Lines(string(text)) {
			if words := strings.Fields(line); len(words) > 1 && lists[words[0]] != nil {
				*lists[words[0]] = append(*lists[words[0]], words[1:]...)
			}
		}
	}
	if own != nil {
		config.Servers, config.Searches = append(config.Servers, own.Nameservers...), append(config.Searches, own.Searches...)
		for _, option := range own.Options {
			config.Options = append(config.Options, strings.TrimSuffix(option.Name+":"+ptr.Deref(option.Value, ""), ":"))
		}
	}
	return config
}

func containerConfig(pod engine.Pod, spec engine.Spec, image *api.Image) (*api.ContainerConfig, error) {
	c := spec.Container
	security, securityErr := securityOf(pod.Pod, c, image)
	log, err := filepath.Rel(pod.LogDir, spec.Log)
	config := &api.ContainerConfig{
		Metadata: &api.ContainerMetadata{Name: c.Name, Attempt: uint32(spec.Attempt)},
		Image:    &api.ImageSpec{Image: image.GetId(), UserSpecifiedImage: c.Image},
		Command:  spec.Command, Args: spec.Args, WorkingDir: c.WorkingDir, Labels: labelsOf(pod), LogPath: log,
		Stdin: c.Stdin, StdinOnce: c.StdinOnce, Tty: c.TTY,
		Linux: &api.LinuxContainerConfig{Resources: resourcesOf(c), SecurityContext: security},
	}
	config.Labels[containerName] = c.Name
	for _, entry := range spec.Env {
		name, value, _ := strings.Cut(entry, "=")
		config.Envs = append(config.Envs, &api.KeyValue{Key: name, Value: []byte(value)})
	}
	for _, m := range spec.Mounts {
		config.Mounts = append(config.Mounts, &api.Mount{HostPath: m.Source, ContainerPath: m.Target, Readonly: m.ReadOnly})
	}
	return config, errors.Join(securityErr, err)
}

func resourcesOf(c *corev1.Container) *api.LinuxContainerResources {
	// The kernel's units and bounds: a CPU weighs 1,024, and a quota is in microseconds of each period.
	const period, leastQuota, weight, leastShares, mostShares = 100_000, 1000, 1024, 2, 1 << 18
	resources := &api.LinuxContainerResources{
		CpuShares:          min(max(c.Resources.Requests.Cpu().MilliValue()*weight/1000, leastShares), mostShares),
		MemoryLimitInBytes: c.Resources.Limits.Memory().Value(),
	}
	if limit := c.Resources.Limits.Cpu().MilliValue(); limit > 0 {
		resources.CpuPeriod, resources.CpuQuota = period, max(limit*period/1000, leastQuota)
	}
	return resources
}
