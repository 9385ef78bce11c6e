package podspec

import (
	"cmp"
	"regexp"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/internal/kinds/volume"
)

const (
	defaultFileMode     int32 = 0o644
	defaultTokenSeconds int64 = 3600
)

// Default fills in what a Pod and a template of one have in common.
func Default(spec *corev1.PodSpec) {
	spec.DNSPolicy = cmp.Or(spec.DNSPolicy, corev1.DNSClusterFirst)
	spec.RestartPolicy = cmp.Or(spec.RestartPolicy, corev1.RestartPolicyAlways)
	spec.SchedulerName = cmp.Or(spec.SchedulerName, corev1.DefaultSchedulerName)
	spec.ServiceAccountName = cmp.Or(spec.ServiceAccountName, spec.DeprecatedServiceAccount)
	spec.DeprecatedServiceAccount = spec.ServiceAccountName
	Fill(&spec.SecurityContext, corev1.PodSecurityContext{})
	Fill(&spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	check.RoundAmounts(spec.Overhead)
	RoundRequirements(spec.Resources)
	for i := range spec.Volumes {
		defaultVolume(&spec.Volumes[i].VolumeSource)
	}
	for _, c := range containers(spec) {
		defaultContainer(c)
	}
}

// Fill gives an optional field a value if it has none.
func Fill[T any](field **T, value T) {
	if *field == nil {
		*field = new(T)
		**field = value
	}
}

// RoundRequirements rounds requests and limits, if there are any, up to thousandths.
func RoundRequirements(r *corev1.ResourceRequirements) {
	if r != nil {
		check.RoundAmounts(r.Limits, r.Requests)
	}
}

func defaultContainer(c *corev1.Container) {
	if c.ImagePullPolicy == "" {
		c.ImagePullPolicy = pullPolicyOf(c.Image)
	}
	c.TerminationMessagePath = cmp.Or(c.TerminationMessagePath, corev1.TerminationMessagePathDefault)
	c.TerminationMessagePolicy = cmp.Or(c.TerminationMessagePolicy, corev1.TerminationMessageReadFile)
	RoundRequirements(&c.Resources)
	for i := range c.Ports {
		c.Ports[i].Protocol = cmp.Or(c.Ports[i].Protocol, corev1.ProtocolTCP)
	}
	for i := range c.Env {
		if from := c.Env[i].ValueFrom; from != nil {
			defaultFieldRef(from.FieldRef)
			if from.FileKeyRef != nil {
				Fill(&from.FileKeyRef.Optional, false)
			}
		}
	}
	for _, probe := range probes(c) {
		defaultProbe(probe.Probe)
	}
	for _, hook := range hooks(c) {
		if hook.LifecycleHandler != nil {
			defaultHTTPGet(hook.HTTPGet)
		}
	}
}

func defaultProbe(probe *corev1.Probe) {
	if probe == nil {
		return
	}
	probe.TimeoutSeconds = cmp.Or(probe.TimeoutSeconds, 1)
	probe.PeriodSeconds = cmp.Or(probe.PeriodSeconds, 10)
	probe.SuccessThreshold = cmp.Or(probe.SuccessThreshold, 1)
	probe.FailureThreshold = cmp.Or(probe.FailureThreshold, 3)
	defaultHTTPGet(probe.HTTPGet)
	if probe.GRPC != nil {
		Fill(&probe.GRPC.Service, "")
	}
}

func defaultHTTPGet(get *corev1.HTTPGetAction) {
	if get != nil {
		get.Path = cmp.Or(get.Path, "/")
		get.Scheme = cmp.Or(get.Scheme, corev1.URISchemeHTTP)
	}
}

func defaultFieldRef(ref *corev1.ObjectFieldSelector) {
	if ref != nil {
		ref.APIVersion = cmp.Or(ref.APIVersion, "v1")
	}
}

func defaultVolume(v *corev1.VolumeSource) {
	if *v == (corev1.VolumeSource{}) {
		v.EmptyDir = &corev1.EmptyDirVolumeSource{}
	}
	volume.DefaultSource(v)
	if v.Secret != nil {
		Fill(&v.Secret.DefaultMode, defaultFileMode)
	}
	if v.ConfigMap != nil {
		Fill(&v.ConfigMap.DefaultMode, defaultFileMode)
	}
	if v.DownwardAPI != nil {
		Fill(&v.DownwardAPI.DefaultMode, defaultFileMode)
		defaultDownwardFiles(v.DownwardAPI.Items)
	}
	if v.Projected != nil {
		Fill(&v.Projected.DefaultMode, defaultFileMode)
		if len(v.Projected.Sources) == 0 {
			v.Projected.Sources = nil // An empty list would be shown, and differ from one that came as protobuf.
		}
		for _, source := range v.Projected.Sources {
			if source.DownwardAPI != nil {
				defaultDownwardFiles(source.DownwardAPI.Items)
			}
			if source.ServiceAccountToken != nil {
				Fill(&source.ServiceAccountToken.ExpirationSeconds, defaultTokenSeconds)
			}
		}
	}
	if v.Ephemeral != nil && v.Ephemeral.VolumeClaimTemplate != nil {
		volume.DefaultClaimSpec(&v.Ephemeral.VolumeClaimTemplate.Spec)
	}
	if v.Image != nil && v.Image.PullPolicy == "" {
		v.Image.PullPolicy = pullPolicyOf(v.Image.Reference)
	}
}

func defaultDownwardFiles(files []corev1.DownwardAPIVolumeFile) {
	for i := range files {
		defaultFieldRef(files[i].FieldRef)
	}
}

// maxRepository is the longest name of an image's repository, without the registry.
const maxRepository = 255

// repositoryPattern matches an image's name without its tag or digest, and captures what follows the registry.
var repositoryPattern = sync.OnceValue(func() *regexp.Regexp {
	const (
		hostWord = `[a-zA-Z0-9](?:[a-zA-Z0-9-]*[a-zA-Z0-9])?`
		host     = `(?:` + hostWord + `(?:\.` + hostWord + `)*|\[[a-fA-F0-9:]+\])(?::[0-9]+)?`
		element  = `[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*`
	)
	return regexp.MustCompile(`^(?:` + host + `/)?(` + element + `(?:/` + element + `)*)$`)
})

// pullPolicyOf returns Always for a well-formed image whose tag is "latest", said or implied.
func pullPolicyOf(image string) corev1.PullPolicy {
	name, _, pinned := strings.Cut(image, "@")
	latest := !pinned
	if colon := strings.LastIndexByte(name, ':'); colon > strings.LastIndexByte(name, '/') {
		name, latest = name[:colon], name[colon+1:] == "latest"
	}
	if !latest {
		return corev1.PullIfNotPresent
	}
	match := repositoryPattern().FindStringSubmatch(name)
	if match == nil || len(match[1]) > maxRepository || isImageID(image) {
		return corev1.PullIfNotPresent
	}
	return corev1.PullAlways
}

// isImageID reports whether an image is given by its bare SHA-256 sum.
func isImageID(image string) bool {
	return len(image) == 64 && strings.Trim(image, "0123456789abcdef") == ""
}
