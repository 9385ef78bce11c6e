package podspec

import (
	"fmt"
	"regexp"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/internal/spelling"
)

const (
	maxCredentialSpec = 64 << 10
	maxWindowsDomain  = 255
	maxWindowsUser    = 104
)

// windowsDomainPattern matches a NetBIOS name or a DNS name.
var windowsDomainPattern = sync.OnceValue(func() *regexp.Regexp {
	const word = `[a-zA-Z0-9](?:[a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?`
	return regexp.MustCompile(`^(?:[^\\/:*?"<>|.][^\\/:*?"<>|]{0,14}|` + word + `(?:\.` + word + `)*)$`)
})

func (s *subject) runsOn(name corev1.OSName) bool { return s.OS != nil && s.OS.Name == name }

// checkOS refuses what the operating system, if the spec names one, does not have.
func (s *subject) checkOS(spec check.At) {
	if s.OS == nil {
		return
	}
	if spec.Field("os", "name").Present(s.OS.Name != "") {
		check.Enum(spec.Field("os"), s.OS.Name, corev1.Linux, corev1.Windows)
	}
	switch s.OS.Name {
	case corev1.Linux:
		const why = "cannot be set in a Linux Pod"
		forbid(spec.Field("securityContext"), why, member{"windowsOptions", s.windowsOptions() != nil})
		for slot, c := range containers(s.PodSpec) {
			forbid(slot.below(spec).Field("securityContext"), why, member{"windowsOptions", windowsOptionsOf(c) != nil})
		}
	case corev1.Windows:
		s.forbidLinuxFields(spec)
	}
}

func (s *subject) forbidLinuxFields(spec check.At) {
	const why = "cannot be set in a Windows Pod"
	forbid(spec, why,
		member{"hostUsers", s.HostUsers != nil},
		member{"hostPID", s.HostPID},
		member{"hostIPC", s.HostIPC},
		member{"shareProcessNamespace", s.ShareProcessNamespace != nil},
		member{"resources", s.Resources != nil})
	if security := s.SecurityContext; security != nil {
		forbid(spec.Field("securityContext"), why,
			member{"appArmorProfile", security.AppArmorProfile != nil},
			member{"seLinuxOptions", security.SELinuxOptions != nil},
			member{"seLinuxChangePolicy", security.SELinuxChangePolicy != nil},
			member{"seccompProfile", security.SeccompProfile != nil},
			member{"fsGroup", security.FSGroup != nil},
			member{"fsGroupChangePolicy", security.FSGroupChangePolicy != nil},
			member{"sysctls", len(security.Sysctls) > 0},
			member{"runAsUser", security.RunAsUser != nil},
			member{"runAsGroup", security.RunAsGroup != nil},
			member{"supplementalGroups", security.SupplementalGroups != nil},
			member{"supplementalGroupsPolicy", security.SupplementalGroupsPolicy != nil})
	}
	for slot, c := range containers(s.PodSpec) {
		if security := c.SecurityContext; security != nil {
			forbid(slot.below(spec).Field("securityContext"), why,
				member{"appArmorProfile", security.AppArmorProfile != nil},
				member{"seLinuxOptions", security.SELinuxOptions != nil},
				member{"seccompProfile", security.SeccompProfile != nil},
				member{"capabilities", security.Capabilities != nil},
				member{"readOnlyRootFilesystem", security.ReadOnlyRootFilesystem != nil},
				member{"privileged", security.Privileged != nil},
				member{"allowPrivilegeEscalation", security.AllowPrivilegeEscalation != nil},
				member{"procMount", security.ProcMount != nil},
				member{"runAsUser", security.RunAsUser != nil},
				member{"runAsGroup", security.RunAsGroup != nil})
		}
	}
}

func (s *subject) windowsOptions() *corev1.WindowsSecurityContextOptions {
	if s.SecurityContext == nil {
		return nil
	}
	return s.SecurityContext.WindowsOptions
}

func windowsOptionsOf(c *corev1.Container) *corev1.WindowsSecurityContextOptions {
	if c.SecurityContext == nil {
		return nil
	}
	return c.SecurityContext.WindowsOptions
}

func hostProcessOf(options *corev1.WindowsSecurityContextOptions) *bool {
	if options == nil {
		return nil
	}
	return options.HostProcess
}

// checkHostProcess requires that no container is a process of its Windows host, or that all are.
func (s *subject) checkHostProcess(spec check.At) {
	inherited := hostProcessOf(s.windowsOptions())
	var onHost, apart bool
	for slot, c := range containers(s.PodSpec) {
		own := hostProcessOf(windowsOptionsOf(c))
		if own != nil && inherited != nil && *own != *inherited {
			slot.below(spec).Field("securityContext", "windowsOptions", "hostProcess").Invalid(*own,
				"must agree with the Pod's hostProcess")
		}
		if ptr.Deref(own, ptr.Deref(inherited, false)) {
			onHost = true
		} else {
			apart = true
		}
	}
	if onHost && apart {
		spec.Invalid("", "if one container is a host process, all must be")
	}
	if onHost && !s.HostNetwork {
		spec.Field("hostNetwork").Invalid(false, "must be true in a Pod of host processes")
	}
}

func checkWindowsOptions(security check.At, options *corev1.WindowsSecurityContextOptions) {
	if options == nil {
		return
	}
	at := security.Field("windowsOptions")
	if name := options.GMSACredentialSpecName; name != nil {
		at.Field("gmsaCredentialSpecName").Is(*name, spelling.Subdomain)
	}
	if content := options.GMSACredentialSpec; content != nil && (*content == "" || len(*content) > maxCredentialSpec) {
		at.Field("gmsaCredentialSpec").Invalid("", fmt.Sprintf("must have between 1 and %d bytes", maxCredentialSpec))
	}
	if name := options.RunAsUserName; name != nil {
		at.Field("runAsUserName").Is(*name, isWindowsAccount)
	}
}

// isWindowsAccount accepts USER and DOMAIN\USER.
func isWindowsAccount(account string) []string {
	domain, user, hasDomain := strings.Cut(account, `\`)
	if !hasDomain {
		user = account
	}
	switch {
	case strings.ContainsFunc(account, func(r rune) bool { return r < ' ' || r == 0x7f }):
		return []string{"must not contain control characters"}
	case hasDomain && (len(domain) > maxWindowsDomain || !windowsDomainPattern().MatchString(domain)):
		return []string{"the domain must be a NetBIOS name or a DNS name"}
	case strings.Trim(user, ". ") == "" || len(user) > maxWindowsUser:
		return []string{fmt.Sprintf("the user must have at most %d characters, and more than dots and spaces", maxWindowsUser)}
	case strings.ContainsAny(user, `"/\:;|=,+*?<>@[]`):
		return []string{`the user must not contain any of "/\:;|=,+*?<>@[]`}
	}
	return nil
}
