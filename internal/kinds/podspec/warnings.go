package podspec

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/internal/spelling"
)

// advice gathers warnings about a spec. Paths are only spelled out when there is something to say.
type advice struct {
	// prefix is the path of the Pod or template, with a dot at its end unless it is empty.
	prefix   string
	warnings []string
}

func (a *advice) add(format string, args ...any) {
	a.warnings = append(a.warnings, a.prefix+fmt.Sprintf(format, args...))
}

// PodWarnings returns what the author of a valid Pod should know about it.
func PodWarnings(pod *corev1.Pod) []string {
	return append(nameWarnings(pod.Name), advise("", pod.Annotations, &pod.Spec)...)
}

// nameWarnings warns of an object's name that will not do as the host name of its Pods.
func nameWarnings(name string) []string {
	if problems := spelling.Label(name); len(problems) > 0 {
		return []string{"metadata.name: host names are made from it, so a DNS label is safer: " + strings.Join(problems, "; ")}
	}
	return nil
}

// holder is an object with a template. As an old object it is nil on a create.
type holder interface {
	metav1.Object
	comparable
}

// TemplateWarnings returns what the author of a valid template, which is at path, should know about it. A write
// that leaves the object's spec alone gets none.
func TemplateWarnings[T holder](obj, old T, path string, template *corev1.PodTemplateSpec) []string {
	if old != *new(T) && obj.GetGeneration() == old.GetGeneration() {
		return nil
	}
	return advise(path+".", template.Annotations, &template.Spec)
}

// WorkloadWarnings is TemplateWarnings for an object that names its Pods after itself.
func WorkloadWarnings[T holder](obj, old T, path string, template *corev1.PodTemplateSpec) []string {
	warnings := TemplateWarnings(obj, old, path, template)
	if old != *new(T) {
		return warnings
	}
	return append(nameWarnings(obj.GetName()), warnings...)
}

func advise(prefix string, annotations map[string]string, spec *corev1.PodSpec) []string {
	a := advice{prefix: prefix}
	if len(annotations) > 0 {
		a.annotations(annotations, spec)
	}
	a.scheduling(spec)
	a.network(spec)
	a.pullSecrets(spec.ImagePullSecrets)
	for i := range spec.Volumes {
		a.volume(i, &spec.Volumes[i].VolumeSource)
	}
	for slot, c := range containers(spec) {
		a.container(slot, c)
	}
	if grace := spec.TerminationGracePeriodSeconds; grace != nil && *grace < 0 {
		a.add("spec.terminationGracePeriodSeconds: is negative, and will count as 1")
	}
	return a.warnings
}

func (a *advice) annotations(annotations map[string]string, spec *corev1.PodSpec) {
	for _, retired := range [][2]string{
		{"scheduler.alpha.kubernetes.io/critical-pod", "spec.priorityClassName"},
		{"security.alpha.kubernetes.io/sysctls", "spec.securityContext.sysctls"},
		{"security.alpha.kubernetes.io/unsafe-sysctls", "spec.securityContext.sysctls"},
	} {
		if _, set := annotations[retired[0]]; set {
			a.add("metadata.annotations[%s]: has no effect; use %s", retired[0], retired[1])
		}
	}
	seccomp := func(key string, hasField bool) {
		if _, set := annotations[key]; set && !hasField {
			a.add("metadata.annotations[%s]: has no effect; use the field seccompProfile", key)
		}
	}
	seccomp(seccompPodKey, spec.SecurityContext != nil && spec.SecurityContext.SeccompProfile != nil)
	for _, c := range containers(spec) {
		seccomp(seccompPrefix+c.Name, c.SecurityContext != nil && c.SecurityContext.SeccompProfile != nil)
		_, annotated := annotations[AppArmorPrefix+c.Name]
		if annotated && !sameAppArmor(appArmorOf(annotations, c), podAppArmor(spec)) {
			a.add("metadata.annotations[%s%s]: is deprecated; use the field appArmorProfile", AppArmorPrefix, c.Name)
		}
	}
}

func (a *advice) scheduling(spec *corev1.PodSpec) {
	const deprecated, selectsNothing = "%s is deprecated; use %s", "without a labelSelector, no Pod is selected"
	for key := range spec.NodeSelector {
		if successor := check.NewerNodeLabel(key); successor != "" {
			a.add("spec.nodeSelector: "+deprecated, key, successor)
		}
	}
	for i, c := range spec.TopologySpreadConstraints {
		if successor := check.NewerNodeLabel(c.TopologyKey); successor != "" {
			a.add("spec.topologySpreadConstraints[%d].topologyKey: "+deprecated, i, c.TopologyKey, successor)
		}
		if c.LabelSelector == nil {
			a.add("spec.topologySpreadConstraints[%d]: "+selectsNothing, i)
		}
	}
	for _, terms := range podTermsOf(spec.Affinity) {
		for i, term := range terms.RequiredDuringSchedulingIgnoredDuringExecution {
			if term.LabelSelector == nil {
				a.add("spec.affinity.%s.%s[%d]: "+selectsNothing, terms.name, requiredField, i)
			}
		}
		for i, preferred := range terms.PreferredDuringSchedulingIgnoredDuringExecution {
			if preferred.PodAffinityTerm.LabelSelector == nil {
				a.add("spec.affinity.%s.%s[%d].podAffinityTerm: "+selectsNothing, terms.name, preferredField, i)
			}
		}
	}
	if spec.Affinity == nil || spec.Affinity.NodeAffinity == nil {
		return
	}
	if required := spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution; required != nil {
		for i, term := range required.NodeSelectorTerms {
			a.nodeTerm(fmt.Sprintf("%s.nodeSelectorTerms[%d]", requiredField, i), term)
		}
	}
	for i, preferred := range spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution {
		a.nodeTerm(fmt.Sprintf("%s[%d].preference", preferredField, i), preferred.Preference)
	}
}

func (a *advice) nodeTerm(path string, term corev1.NodeSelectorTerm) {
	const at = "spec.affinity.nodeAffinity.%s.matchExpressions[%d]"
	for i, r := range term.MatchExpressions {
		if successor := check.NewerNodeLabel(r.Key); successor != "" {
			a.add(at+".key: %s is deprecated; use %s", path, i, r.Key, successor)
		}
		for j, value := range r.Values {
			for _, problem := range content.IsLabelValue(value) {
				a.add(at+".values[%d]: no label can have this value: %s", path, i, j, problem)
			}
		}
	}
}

func (a *advice) network(spec *corev1.PodSpec) {
	if spec.DNSConfig != nil {
		for i, server := range spec.DNSConfig.Nameservers {
			path := field.NewPath(a.prefix+"spec", "dnsConfig", "nameservers").Index(i)
			a.warnings = append(a.warnings, validation.GetWarningsForIP(path, server)...)
		}
	}
	addresses := map[string]bool{}
	for i, alias := range spec.HostAliases {
		path := field.NewPath(a.prefix+"spec", "hostAliases").Index(i).Child("ip")
		a.warnings = append(a.warnings, validation.GetWarningsForIP(path, alias.IP)...)
		if addresses[alias.IP] {
			a.add("spec.hostAliases[%d].ip: %s is listed twice, which patches cannot tell apart", i, alias.IP)
		}
		addresses[alias.IP] = true
	}
	a.ports(spec)
}

func (a *advice) ports(spec *corev1.PodSpec) {
	type socket struct {
		number   int32
		protocol corev1.Protocol
	}
	sockets, names := map[socket]*corev1.ContainerPort{}, map[string]bool{}
	for slot, c := range containers(spec) {
		for i := range c.Ports {
			port := &c.Ports[i]
			warn := func(what string) { a.add("spec.%s[%d].ports[%d]: %s", slot.list, slot.index, i, what) }
			if port.HostIP != "" && port.HostPort == 0 {
				warn("hostIP has no effect without hostPort")
			}
			key := socket{port.ContainerPort, port.Protocol}
			switch earlier := sockets[key]; {
			case earlier == nil:
				sockets[key] = port
			case earlier.HostIP == port.HostIP && earlier.HostPort == port.HostPort:
				warn("repeats an earlier port")
			case earlier.HostPort == 0 || port.HostPort == 0,
				earlier.HostPort == port.HostPort && (earlier.HostIP == "") != (port.HostIP == ""):
				warn("overlaps an earlier port with the same number")
			}
			if port.Name != "" && names[port.Name] {
				warn("has the name of an earlier port, which Services and probes will use instead")
			}
			names[port.Name] = true
		}
	}
}

func (a *advice) pullSecrets(secrets []corev1.LocalObjectReference) {
	names := map[string]bool{}
	for i, secret := range secrets {
		if secret.Name == "" {
			a.add("spec.imagePullSecrets[%d].name: is empty", i)
		}
		if names[secret.Name] {
			a.add("spec.imagePullSecrets[%d].name: %q is listed twice, which patches cannot tell apart", i, secret.Name)
		}
		names[secret.Name] = true
	}
}

func (a *advice) container(slot slot, c *corev1.Container) {
	for _, side := range sides(&c.Resources) {
		for _, name := range []corev1.ResourceName{corev1.ResourceMemory, corev1.ResourceEphemeralStorage} {
			if quantity := side.list[name]; !isWhole(quantity) {
				a.add("spec.%s[%d].resources.%s[%s]: %s is not a whole number of bytes",
					slot.list, slot.index, side.name, name, text(quantity))
			}
		}
	}
	// A variable may be set again to add to it, or after another one has read it.
	unread := map[string]bool{}
	for i, variable := range c.Env {
		for rest := variable.Value; rest != ""; {
			var name string
			_, rest, _ = strings.Cut(rest, "$(")
			name, rest, _ = strings.Cut(rest, ")")
			delete(unread, name)
		}
		if unread[variable.Name] {
			a.add("spec.%s[%d].env[%d]: hides an earlier %q, which an apply may drop", slot.list, slot.index, i, variable.Name)
		}
		unread[variable.Name] = true
	}
}

func (a *advice) volume(i int, v *corev1.VolumeSource) {
	for _, source := range []member{
		{"cephfs", v.CephFS != nil}, {"flocker", v.Flocker != nil}, {"gitRepo", v.GitRepo != nil},
		{"glusterfs", v.Glusterfs != nil}, {"photonPersistentDisk", v.PhotonPersistentDisk != nil},
		{"quobyte", v.Quobyte != nil}, {"rbd", v.RBD != nil}, {"scaleIO", v.ScaleIO != nil},
		{"storageos", v.StorageOS != nil},
	} {
		if source.set {
			a.add("spec.volumes[%d].%s: is deprecated, and current nodes cannot mount it", i, source.name)
		}
	}
	paths := make([]string, 0, 8)
	switch {
	case v.Secret != nil:
		paths = keyPaths(paths, v.Secret.Items)
	case v.ConfigMap != nil:
		paths = keyPaths(paths, v.ConfigMap.Items)
	case v.DownwardAPI != nil:
		paths = downwardPaths(paths, v.DownwardAPI.Items)
	case v.Projected != nil:
		for j := range v.Projected.Sources {
			if v.Projected.Sources[j] == (corev1.VolumeProjection{}) {
				a.add("spec.volumes[%d].projected.sources[%d]: names no source", i, j)
			}
			paths = projectedPaths(paths, &v.Projected.Sources[j])
		}
	case v.Ephemeral != nil && v.Ephemeral.VolumeClaimTemplate != nil:
		a.warnings = append(a.warnings, ClaimWarnings(
			fmt.Sprintf("%sspec.volumes[%d].ephemeral.volumeClaimTemplate.spec", a.prefix, i),
			&v.Ephemeral.VolumeClaimTemplate.Spec)...)
	}
	a.overlaps(i, paths)
}

// overlaps warns of files that would be written over, or inside, another file. It reuses paths.
func (a *advice) overlaps(volume int, paths []string) {
	if len(paths) < 2 {
		return
	}
	// With a slash at its end, a path sorts right before everything that is inside it.
	for i, path := range paths {
		paths[i] = strings.TrimRight(path, "/") + "/"
	}
	slices.Sort(paths)
	outer := paths[0]
	for _, path := range paths[1:] {
		if strings.HasPrefix(path, outer) {
			a.add("spec.volumes[%d]: the files %q and %q overlap", volume, outer[:len(outer)-1], path[:len(path)-1])
		} else {
			outer = path
		}
	}
}

// ClaimWarnings returns what should be known about the spec, at path, in a template of a volume claim.
func ClaimWarnings(path string, spec *corev1.PersistentVolumeClaimSpec) []string {
	var warnings []string
	for _, side := range []side{{"limits", spec.Resources.Limits}, {"requests", spec.Resources.Requests}} {
		if size := side.list[corev1.ResourceStorage]; !isWhole(size) {
			warnings = append(warnings,
				fmt.Sprintf("%s.resources.%s[storage]: %s is not a whole number of bytes", path, side.name, text(size)))
		}
	}
	return warnings
}
