package podspec

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/node/util/sysctl"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/kinds/check"
)

const (
	maxSysctlName   = 253
	maxAppArmorName = 4095
)

var sysctlPattern = sync.OnceValue(func() *regexp.Regexp {
	const word = `[a-z0-9](?:[-_a-z0-9]*[a-z0-9])?`
	return regexp.MustCompile(`^` + word + `(?:[./]` + word + `)*$`)
})

func (s *subject) checkPodSecurity(spec check.At) {
	if s.HostPID && ptr.Deref(s.ShareProcessNamespace, false) {
		spec.Field("securityContext", "shareProcessNamespace").Invalid(true, "cannot be set together with hostPID")
	}
	if !s.sharesHostUsers() {
		s.checkUserNamespace(spec)
	}
	s.checkHostProcess(spec)

	security := s.SecurityContext
	if security == nil {
		return
	}
	at := spec.Field("securityContext")
	CheckID(at, "runAsUser", security.RunAsUser)
	CheckID(at, "runAsGroup", security.RunAsGroup)
	CheckID(at, "fsGroup", security.FSGroup)
	for i, group := range security.SupplementalGroups {
		check.Between(at.Field("supplementalGroups").Index(i), group, 0, math.MaxInt32)
	}
	enumIfSet(at, "fsGroupChangePolicy", security.FSGroupChangePolicy,
		corev1.FSGroupChangeAlways, corev1.FSGroupChangeOnRootMismatch)
	enumIfSet(at, "supplementalGroupsPolicy", security.SupplementalGroupsPolicy,
		corev1.SupplementalGroupsPolicyMerge, corev1.SupplementalGroupsPolicyStrict)
	enumIfSet(at, "seLinuxChangePolicy", security.SELinuxChangePolicy, corev1.SELinuxChangePolicyRecursive)
	s.checkSysctls(at, security.Sysctls)
	checkSeccomp(at, security.SeccompProfile)
	checkAppArmor(at, security.AppArmorProfile)
	checkWindowsOptions(at, security.WindowsOptions)
}

// CheckID requires a Unix user or group id of a field below at, if it has a value.
func CheckID(at check.At, name string, id *int64) {
	if id != nil {
		check.Between(at.Field(name), *id, 0, math.MaxInt32)
	}
}

func (s *subject) checkUserNamespace(spec check.At) {
	const why = "cannot be used in a Pod with a user namespace of its own (hostUsers: false)"
	forbid(spec, why, member{"hostNetwork", s.HostNetwork}, member{"HostPID", s.HostPID}, member{"HostIPC", s.HostIPC})
	for slot, c := range containers(s.PodSpec) {
		forbid(slot.below(spec), why, member{"volumeDevices", len(c.VolumeDevices) > 0})
	}
}

func (s *subject) checkSysctls(security check.At, settings []corev1.Sysctl) {
	names := check.Unique[string]{}
	for i, setting := range settings {
		at := security.Field("sysctls").Index(i).Field("name")
		switch {
		case !at.Present(setting.Name != ""):
		case len(setting.Name) > maxSysctlName || !sysctlPattern().MatchString(setting.Name):
			at.Invalid(setting.Name,
				fmt.Sprintf("must be lower-case words joined by '.' or '/', of at most %d characters", maxSysctlName))
		default:
			names.Check(at, setting.Name)
		}
		namespace, _, _ := sysctl.GetNamespace(setting.Name)
		if s.HostNetwork && namespace == sysctl.NetNamespace || s.HostIPC && namespace == sysctl.IPCNamespace {
			at.Invalid(setting.Name, fmt.Sprintf("would change the host, whose %s namespace the Pod shares", namespace))
		}
	}
}

func (s *subject) checkContainerSecurity(at check.At, security *corev1.SecurityContext) {
	CheckID(at, "runAsUser", security.RunAsUser)
	CheckID(at, "runAsGroup", security.RunAsGroup)
	enumIfSet(at, "procMount", security.ProcMount, corev1.DefaultProcMount, corev1.UnmaskedProcMount)
	if ptr.Deref(security.ProcMount, "") == corev1.UnmaskedProcMount && s.sharesHostUsers() {
		at.Field("procMount").Invalid(*security.ProcMount, "needs a user namespace: set hostUsers to false")
	}
	if !ptr.Deref(security.AllowPrivilegeEscalation, true) {
		admin := security.Capabilities != nil && slices.Contains(security.Capabilities.Add, "CAP_SYS_ADMIN")
		if admin || ptr.Deref(security.Privileged, false) {
			at.Invalid(security, "allowPrivilegeEscalation cannot be false in a container that is privileged or adds CAP_SYS_ADMIN")
		}
	}
	checkSeccomp(at, security.SeccompProfile)
	checkAppArmor(at, security.AppArmorProfile)
	checkWindowsOptions(at, security.WindowsOptions)
}

const onlyLocalhost = "may be set only with type Localhost"

func checkSeccomp(security check.At, profile *corev1.SeccompProfile) {
	if profile == nil {
		return
	}
	at := security.Field("seccompProfile")
	check.NeedsEnum(at.Field("type"), profile.Type,
		corev1.SeccompProfileTypeLocalhost, corev1.SeccompProfileTypeRuntimeDefault, corev1.SeccompProfileTypeUnconfined)
	switch local := profile.LocalhostProfile; {
	case profile.Type == corev1.SeccompProfileTypeLocalhost:
		if at := at.Field("localhostProfile"); at.Present(local != nil) {
			at.Is(*local, isInnerPath)
		}
	case local != nil:
		at.Field("localhostProfile").Invalid(*local, onlyLocalhost)
	}
}

func checkAppArmor(security check.At, profile *corev1.AppArmorProfile) {
	if profile == nil {
		return
	}
	at := security.Field("appArmorProfile")
	known := at.Passes(func() {
		check.NeedsEnum(at.Field("type"), profile.Type,
			corev1.AppArmorProfileTypeLocalhost, corev1.AppArmorProfileTypeRuntimeDefault, corev1.AppArmorProfileTypeUnconfined)
	})
	at, name := at.Field("localhostProfile"), ptr.Deref(profile.LocalhostProfile, "")
	switch {
	case profile.Type == corev1.AppArmorProfileTypeLocalhost:
		if at.Present(name != "") && strings.TrimSpace(name) != name {
			at.Invalid(name, "must not start or end with white space")
		}
		at.MaxBytes(len(name), maxAppArmorName)
	case known && profile.LocalhostProfile != nil:
		at.Invalid(name, onlyLocalhost)
	}
}
