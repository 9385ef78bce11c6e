package podspec

import (
	"encoding/json"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/kinds/check"
)

// Before seccomp and AppArmor had fields, annotations chose their profiles, with the values below.
const (
	// AppArmorPrefix and a container's name make the key of an annotation.
	AppArmorPrefix = corev1.DeprecatedAppArmorBetaContainerAnnotationKeyPrefix
	seccompPrefix  = corev1.SeccompContainerAnnotationKeyPrefix
	seccompPodKey  = corev1.SeccompPodAnnotationKey

	runtimeProfile     = "runtime/default"
	dockerProfile      = "docker/default"
	unconfinedProfile  = "unconfined"
	localProfilePrefix = "localhost/"
)

// CheckAnnotations validates the annotations that have a meaning on a Pod.
func CheckAnnotations(at check.At, pod *corev1.Pod) {
	if len(pod.Annotations) > 0 {
		checkAnnotations(at.Field("metadata", "annotations"), pod.Annotations, &pod.Spec)
	}
}

func checkAnnotations(at check.At, annotations map[string]string, spec *corev1.PodSpec) {
	var names map[string]bool
	for key, value := range annotations {
		switch {
		case key == corev1.MirrorPodAnnotationKey && spec.NodeName == "":
			at.Key(key).Invalid(value, "a mirror Pod needs spec.nodeName")
		case key == corev1.PodDeletionCost:
			cost, err := strconv.ParseInt(value, 10, 32)
			if err != nil || value[0] != '-' && value != strconv.FormatInt(cost, 10) {
				at.Key(key).Invalid(value, "must be a 32-bit integer, without a plus sign or leading zeros")
			}
		case key == corev1.TolerationsAnnotationKey && value != "":
			var tolerations []corev1.Toleration
			if err := json.Unmarshal([]byte(value), &tolerations); err != nil {
				at.Invalid(key, "must hold a JSON list of tolerations: "+err.Error())
				continue
			}
			CheckTolerations(at.Field(key), tolerations)
		case key == seccompPodKey || strings.HasPrefix(key, seccompPrefix):
			at.Field(key).Is(value, isSeccompAnnotation)
		case strings.HasPrefix(key, AppArmorPrefix):
			if names == nil {
				names = containerNames(spec)
			}
			if name := key[len(AppArmorPrefix):]; !names[name] {
				at.Key(key).Invalid(name, "no container has this name")
			}
			if profileType, _ := parseProfile(value); profileType == "" && value != "" {
				at.Key(key).Invalid(value, profileForms)
			}
		}
	}
}

func containerNames(spec *corev1.PodSpec) map[string]bool {
	names := map[string]bool{}
	for _, c := range containers(spec) {
		names[c.Name] = true
	}
	return names
}

const profileForms = "must be runtime/default, unconfined or localhost/PROFILE"

// parseProfile turns an annotation's value into the type and localhostProfile of a field, which seccomp
// and AppArmor spell alike. The type is empty for a value that names no profile.
func parseProfile(value string) (profileType string, local *string) {
	switch name, isLocal := strings.CutPrefix(value, localProfilePrefix); {
	case isLocal:
		return "Localhost", &name
	case value == runtimeProfile:
		return "RuntimeDefault", nil
	case value == unconfinedProfile:
		return "Unconfined", nil
	}
	return "", nil
}

func parseSeccomp(value string) (profileType string, local *string) {
	if value == dockerProfile {
		value = runtimeProfile
	}
	return parseProfile(value)
}

func isSeccompAnnotation(value string) []string {
	profileType, local := parseSeccomp(value)
	if profileType == "" {
		return []string{profileForms}
	}
	return isInnerPath(ptr.Deref(local, ""))
}

// appArmorOf returns the profile that a container's annotation names, if a field could hold it.
func appArmorOf(annotations map[string]string, c *corev1.Container) *corev1.AppArmorProfile {
	profileType, local := parseProfile(annotations[AppArmorPrefix+c.Name])
	if profileType == "" {
		return nil
	}
	profile := &corev1.AppArmorProfile{Type: corev1.AppArmorProfileType(profileType), LocalhostProfile: local}
	if len(check.Run(func(at check.At) { checkAppArmor(at, profile) })) > 0 {
		return nil
	}
	return profile
}

func sameAppArmor(a, b *corev1.AppArmorProfile) bool {
	return a != nil && b != nil && a.Type == b.Type && ptr.Equal(a.LocalhostProfile, b.LocalhostProfile)
}

func podAppArmor(spec *corev1.PodSpec) *corev1.AppArmorProfile {
	if spec.SecurityContext == nil {
		return nil
	}
	return spec.SecurityContext.AppArmorProfile
}

// AdoptAppArmorAnnotations gives the containers of a new Pod the profiles that annotations name, where no
// field does so already.
func AdoptAppArmorAnnotations(pod *corev1.Pod) {
	if len(pod.Annotations) == 0 || pod.Spec.OS != nil && pod.Spec.OS.Name == corev1.Windows {
		return
	}
	for _, c := range containers(&pod.Spec) {
		if profile := appArmorOf(pod.Annotations, c); profile != nil && !sameAppArmor(profile, podAppArmor(&pod.Spec)) {
			Fill(&c.SecurityContext, corev1.SecurityContext{})
			Fill(&c.SecurityContext.AppArmorProfile, *profile)
		}
	}
}

// CheckProfilesAgree requires that a new Pod's annotations and fields name the same security profiles.
func CheckProfilesAgree(at check.At, pod *corev1.Pod) {
	if len(pod.Annotations) > 0 {
		checkProfilesAgree(at.Field("spec"), pod.Annotations, &pod.Spec)
	}
}

func checkProfilesAgree(at check.At, annotations map[string]string, spec *corev1.PodSpec) {
	seccomp := func(at check.At, key string, profile *corev1.SeccompProfile) {
		if value, annotated := annotations[key]; annotated && profile != nil {
			checkAgrees(at.Field("securityContext", "seccompProfile"),
				value, parseSeccomp, string(profile.Type), profile.LocalhostProfile)
		}
	}
	if spec.SecurityContext != nil {
		seccomp(at, seccompPodKey, spec.SecurityContext.SeccompProfile)
	}
	for slot, c := range containers(spec) {
		profile := podAppArmor(spec)
		if security := c.SecurityContext; security != nil {
			seccomp(slot.below(at), seccompPrefix+c.Name, security.SeccompProfile)
			if security.AppArmorProfile != nil {
				profile = security.AppArmorProfile
			}
		}
		if value, annotated := annotations[AppArmorPrefix+c.Name]; annotated && profile != nil {
			at := slot.below(at).Field("securityContext", "appArmorProfile")
			checkAgrees(at, value, parseProfile, string(profile.Type), profile.LocalhostProfile)
		}
	}
}

func checkAgrees(at check.At, annotation string, parse func(string) (string, *string), profileType string, local *string) {
	const why = "must agree with the annotation that names a profile"
	switch annotatedType, annotatedLocal := parse(annotation); {
	case annotatedType != profileType:
		at.Field("type").Forbidden(why)
	case annotatedLocal != nil && !ptr.Equal(annotatedLocal, local):
		at.Field("localhostProfile").Forbidden(why)
	}
}
