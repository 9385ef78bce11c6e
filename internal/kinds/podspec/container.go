package podspec

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/internal/spelling"
)

const (
	maxRestartRules = 20
	maxExitCodes    = 255
)

func (s *subject) checkContainers(at check.At) {
	if len(s.Containers) == 0 {
		at.Field(mainList).Required("")
	}
	names := check.Unique[string]{}
	hostPorts := check.Unique[string]{}
	for i := range s.Containers {
		c, at := &s.Containers[i], at.Field(mainList).Index(i)
		s.checkContainer(at, c, names)
		s.checkProbesAndHooks(at, c)
		checkHostPorts(at, c, hostPorts)
		checkRestarts(at, c)
	}
	for i := range s.InitContainers {
		c := &s.InitContainers[i]
		s.checkInitContainer(at.Field(initList).Index(i), c, names)
		// Init containers run one at a time, so each is a list of one as far as ports go.
		checkHostPorts(at.Field(initList).Index(0), c, check.Unique[string]{})
	}
	for i := range s.EphemeralContainers {
		if target := s.EphemeralContainers[i].TargetContainerName; target != "" && !names[target] {
			at.Field(ephemeralList).Index(i).Field("targetContainerName").NotFound(target)
		}
	}
	for i := range s.EphemeralContainers {
		c := (*corev1.Container)(&s.EphemeralContainers[i].EphemeralContainerCommon)
		s.checkEphemeralContainer(at.Field(ephemeralList).Index(i), c, names)
	}
}

// checkContainer validates what all three sorts of container have in common.
func (s *subject) checkContainer(at check.At, c *corev1.Container, names check.Unique[string]) {
	name := at.Field("name")
	name.Needs(c.Name, spelling.Label)
	names.Check(name, c.Name)
	if at.Field("image").Present(c.Image != "") && s.pod != nil && strings.TrimSpace(c.Image) != c.Image {
		at.Field("image").Invalid(c.Image, "must not start or end with white space")
	}
	checkPullPolicy(at.Field("imagePullPolicy"), c.ImagePullPolicy)
	check.NeedsEnum(at.Field("terminationMessagePolicy"), c.TerminationMessagePolicy,
		corev1.TerminationMessageReadFile, corev1.TerminationMessageFallbackToLogsOnError)
	checkPorts(at, c.Ports)
	s.checkEnv(at, c)
	s.checkMounts(at, c)
	s.checkRequirements(at.Field("resources"), &c.Resources, checkContainerResourceName)
	s.checkResizePolicy(at, c.ResizePolicy)
	if c.SecurityContext != nil {
		s.checkContainerSecurity(at.Field("securityContext"), c.SecurityContext)
	}
}

func (s *subject) checkInitContainer(at check.At, c *corev1.Container, names check.Unique[string]) {
	s.checkContainer(at, c, names)
	checkRestarts(at, c)
	if IsSidecar(c) {
		s.checkProbesAndHooks(at, c)
		forbid(at, "a container that always restarts needs rules only to restart the whole Pod",
			member{"restartPolicyRules", len(c.RestartPolicyRules) > 0 && !RestartsPod(c)})
		return
	}
	forbidProbesAndHooks(at, c, "an init container may have this only with restartPolicy Always")
}

func (s *subject) checkEphemeralContainer(at check.At, c *corev1.Container, names check.Unique[string]) {
	const why = "an ephemeral container cannot have this"
	s.checkContainer(at, c, names)
	forbidProbesAndHooks(at, c, why)
	forbid(at, why,
		member{"ports", c.Ports != nil},
		member{"resources", c.Resources.Limits != nil || c.Resources.Requests != nil || c.Resources.Claims != nil},
		member{"resizePolicy", c.ResizePolicy != nil},
		member{"restartPolicy", c.RestartPolicy != nil},
		member{"restartPolicyRules", c.RestartPolicyRules != nil})
	for i, mount := range c.VolumeMounts {
		forbid(at.Field("volumeMounts").Index(i), why,
			member{"subPath", mount.SubPath != ""}, member{"subPathExpr", mount.SubPathExpr != ""})
	}
}

func checkRestarts(container check.At, c *corev1.Container) {
	enumIfSet(container, "restartPolicy", c.RestartPolicy,
		corev1.ContainerRestartPolicyAlways, corev1.ContainerRestartPolicyNever, corev1.ContainerRestartPolicyOnFailure)
	if len(c.RestartPolicyRules) == 0 {
		return
	}
	if c.RestartPolicy == nil {
		container.Field("restartPolicy").Required("restartPolicyRules needs it, for the exits that no rule matches")
	}
	rules := container.Field("restartPolicyRules")
	rules.MaxBytes(len(c.RestartPolicyRules), maxRestartRules)
	for i, rule := range c.RestartPolicyRules {
		check.Enum(rules.Index(i).Field("action"), rule.Action,
			corev1.ContainerRestartRuleActionRestart, corev1.ContainerRestartRuleActionRestartAllContainers)
		if at := rules.Index(i).Field("exitCodes"); at.Present(rule.ExitCodes != nil) {
			check.Enum(at.Field("operator"), rule.ExitCodes.Operator,
				corev1.ContainerRestartRuleOnExitCodesOpIn, corev1.ContainerRestartRuleOnExitCodesOpNotIn)
			at.Field("values").MaxBytes(len(rule.ExitCodes.Values), maxExitCodes)
		}
	}
}

func checkPullPolicy(at check.At, policy corev1.PullPolicy) {
	check.NeedsEnum(at, policy, corev1.PullAlways, corev1.PullIfNotPresent, corev1.PullNever)
}

func checkPorts(container check.At, ports []corev1.ContainerPort) {
	names := check.Unique[string]{}
	for i, port := range ports {
		at := container.Field("ports").Index(i)
		if name := at.Field("name"); port.Name != "" && at.Passes(func() { name.Is(port.Name, spelling.PortName) }) {
			names.Check(name, port.Name)
		}
		if number := at.Field("containerPort"); number.Present(port.ContainerPort != 0) {
			number.PortNumber(port.ContainerPort)
		}
		if port.HostPort != 0 {
			at.Field("hostPort").PortNumber(port.HostPort)
		}
		at.Field("protocol").Transport(port.Protocol)
	}
}

func checkHostPorts(at check.At, c *corev1.Container, taken check.Unique[string]) {
	for i, port := range c.Ports {
		if port.HostPort != 0 {
			taken.Check(at.Field("ports").Index(i).Field("hostPort"),
				fmt.Sprintf("%s/%s/%d", port.Protocol, port.HostIP, port.HostPort))
		}
	}
}

func (s *subject) checkResizePolicy(container check.At, policies []corev1.ContainerResizePolicy) {
	resources := check.Unique[corev1.ResourceName]{}
	for i, policy := range policies {
		at := container.Field("resizePolicy")
		resources.Check(at.Index(i), policy.ResourceName)
		check.NeedsEnum(at, policy.ResourceName, corev1.ResourceCPU, corev1.ResourceMemory)
		check.NeedsEnum(at, policy.RestartPolicy, corev1.NotRequired, corev1.RestartContainer)
		if s.RestartPolicy == corev1.RestartPolicyNever && policy.RestartPolicy != corev1.NotRequired {
			at.Invalid(policy.RestartPolicy, "must be NotRequired in a Pod that never restarts its containers")
		}
	}
}
