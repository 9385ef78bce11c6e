package podspec

import (
	"fmt"
	"math"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/internal/spelling"
)

// Limits of a resolver's configuration.
const (
	maxNameservers = 3
	maxSearches    = 32
	maxSearchBytes = 2048
)

const maxHostname = 64

// subject is a spec under validation, with what its parts need to know of each other.
type subject struct {
	*corev1.PodSpec
	// pod is the Pod that has the spec, and nil for a template, which may leave some things to be filled in.
	pod *corev1.Pod
	// volumes and claims hold the names that containers may refer to.
	volumes map[string]*corev1.VolumeSource
	claims  map[string]bool
}

// CheckPod validates a Pod's spec, and the annotations that have a meaning on a Pod.
func CheckPod(at check.At, pod *corev1.Pod) {
	CheckAnnotations(at, pod)
	(&subject{PodSpec: &pod.Spec, pod: pod}).check(at.Field("spec"))
}

// CheckTemplate validates a template of a Pod.
func CheckTemplate(at check.At, template *corev1.PodTemplateSpec) {
	// The paths leave out "metadata", as clients have always seen them.
	at.Field("labels").Labels(template.Labels)
	at.Field("annotations").Annotations(template.Annotations)
	checkAnnotations(at.Field("annotations"), template.Annotations, &template.Spec)
	(&subject{PodSpec: &template.Spec}).check(at.Field("spec"))
	checkProfilesAgree(at.Field("spec"), template.Annotations, &template.Spec)
	forbid(at.Field("spec"), "a template cannot have ephemeral containers",
		member{ephemeralList, len(template.Spec.EphemeralContainers) > 0})
}

func (s *subject) check(at check.At) {
	s.checkVolumes(at)
	s.checkClaims(at)
	s.checkContainers(at)
	s.checkPodResources(at)
	s.checkPodSecurity(at)
	s.checkOS(at)
	s.checkScheduling(at)
	s.checkNetwork(at)

	check.NeedsEnum(at.Field("restartPolicy"), s.RestartPolicy,
		corev1.RestartPolicyAlways, corev1.RestartPolicyOnFailure, corev1.RestartPolicyNever)
	if s.ActiveDeadlineSeconds != nil {
		check.Between(at.Field("activeDeadlineSeconds"), *s.ActiveDeadlineSeconds, 1, math.MaxInt32)
	}
	for _, name := range []struct {
		field, value string
		format       check.Format
	}{
		{"serviceAccountName", s.ServiceAccountName, spelling.Subdomain},
		{"nodeName", s.NodeName, spelling.Subdomain},
		{"priorityClassName", s.PriorityClassName, spelling.Subdomain},
		{"hostname", s.Hostname, spelling.Label},
		{"subdomain", s.Subdomain, spelling.Label},
	} {
		if name.value != "" {
			at.Field(name.field).Is(name.value, name.format)
		}
	}
	if s.RuntimeClassName != nil {
		at.Field("runtimeClassName").Is(*s.RuntimeClassName, spelling.Subdomain)
	}
	for i, gate := range s.ReadinessGates {
		at.Field("readinessGates").Index(i).Field("conditionType").Is(string(gate.ConditionType), spelling.LabelKey)
	}
}

func (s *subject) checkNetwork(at check.At) {
	check.NeedsEnum(at.Field("dnsPolicy"), s.DNSPolicy,
		corev1.DNSClusterFirstWithHostNet, corev1.DNSClusterFirst, corev1.DNSDefault, corev1.DNSNone)
	switch {
	case s.DNSPolicy == corev1.DNSNone && s.DNSConfig == nil:
		at.Field("dnsConfig").Required("dnsPolicy None needs a resolver configuration")
	case s.DNSPolicy == corev1.DNSNone && len(s.DNSConfig.Nameservers) == 0:
		at.Field("dnsConfig", "nameservers").Required("dnsPolicy None needs a name server")
	case s.DNSConfig != nil:
		checkResolver(at.Field("dnsConfig"), s.DNSConfig)
	}
	for i, alias := range s.HostAliases {
		at := at.Field("hostAliases").Index(i)
		at.Field("ip").LooseIP(alias.IP)
		for j, hostname := range alias.Hostnames {
			at.Field("hostnames").Index(j).Is(hostname, spelling.Subdomain)
		}
	}
	if name := s.HostnameOverride; name != nil {
		at := at.Field("hostnameOverride")
		at.Is(*name, spelling.Subdomain)
		at.MaxBytes(len(*name), maxHostname)
		if s.HostNetwork || ptr.Deref(s.SetHostnameAsFQDN, false) {
			at.Forbidden("cannot be set together with hostNetwork or setHostnameAsFQDN")
		}
	}
	if s.HostNetwork {
		s.checkHostNetworkPorts(at)
	}
}

func (s *subject) checkHostNetworkPorts(at check.At) {
	for i := range s.Containers {
		for j, port := range s.Containers[i].Ports {
			if port.HostPort != port.ContainerPort && (s.pod != nil || port.HostPort != 0) {
				at.Field(mainList).Index(i).Field("ports").Index(j).Field("hostPort").
					Invalid(port.HostPort, "must equal containerPort on the host's network")
			}
		}
	}
}

func checkResolver(at check.At, config *corev1.PodDNSConfig) {
	if len(config.Nameservers) > maxNameservers {
		at.Field("nameservers").Invalid(config.Nameservers, fmt.Sprintf("must have at most %d entries", maxNameservers))
	}
	for i, server := range config.Nameservers {
		at.Field("nameservers").Index(i).LooseIP(server)
	}
	if len(config.Searches) > maxSearches || len(strings.Join(config.Searches, " ")) > maxSearchBytes {
		at.Field("searches").Invalid(config.Searches,
			fmt.Sprintf("must have at most %d entries, and %d characters with spaces between them", maxSearches, maxSearchBytes))
	}
	for i, domain := range config.Searches {
		if domain != "." {
			at.Field("searches").Index(i).Is(strings.TrimSuffix(domain, "."), validation.IsDNS1123SubdomainWithUnderscore)
		}
	}
	for i, option := range config.Options {
		at.Field("options").Index(i).Present(option.Name != "")
	}
}

func (s *subject) sharesHostUsers() bool { return ptr.Deref(s.HostUsers, true) }
