package podspec

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/internal/spelling"
)

// namedProbe is one of a container's probe fields; the probe may be nil.
type namedProbe struct {
	*corev1.Probe
	name string
	// kills says that a failure ends the container.
	kills bool
}

func probes(c *corev1.Container) [3]namedProbe {
	return [...]namedProbe{
		{c.LivenessProbe, "livenessProbe", true},
		{c.ReadinessProbe, "readinessProbe", false},
		{c.StartupProbe, "startupProbe", true},
	}
}

// namedHook is one of a container's lifecycle fields; the handler may be nil.
type namedHook struct {
	*corev1.LifecycleHandler
	name string
}

func hooks(c *corev1.Container) [2]namedHook {
	lifecycle := ptr.Deref(c.Lifecycle, corev1.Lifecycle{})
	return [...]namedHook{{lifecycle.PostStart, "postStart"}, {lifecycle.PreStop, "preStop"}}
}

func forbidProbesAndHooks(at check.At, c *corev1.Container, why string) {
	forbid(at, why, member{"lifecycle", c.Lifecycle != nil})
	for _, probe := range probes(c) {
		forbid(at, why, member{probe.name, probe.Probe != nil})
	}
}

func (s *subject) checkProbesAndHooks(at check.At, c *corev1.Container) {
	for _, probe := range probes(c) {
		if probe.Probe != nil {
			s.checkProbe(at.Field(probe.name), probe)
		}
	}
	for _, hook := range hooks(c) {
		if hook.LifecycleHandler != nil {
			action := corev1.ProbeHandler{Exec: hook.Exec, HTTPGet: hook.HTTPGet, TCPSocket: hook.TCPSocket}
			s.checkAction(at.Field("lifecycle", hook.name), action, hook.Sleep)
		}
	}
}

func (s *subject) checkProbe(at check.At, probe namedProbe) {
	s.checkAction(at, probe.ProbeHandler, nil)
	check.NotNegativeIfSet(at, "initialDelaySeconds", &probe.InitialDelaySeconds)
	check.NotNegativeIfSet(at, "timeoutSeconds", &probe.TimeoutSeconds)
	check.NotNegativeIfSet(at, "periodSeconds", &probe.PeriodSeconds)
	check.NotNegativeIfSet(at, "successThreshold", &probe.SuccessThreshold)
	check.NotNegativeIfSet(at, "failureThreshold", &probe.FailureThreshold)
	if probe.kills && probe.SuccessThreshold != 1 {
		at.Field("successThreshold").Invalid(probe.SuccessThreshold, "must be 1")
	}
	switch grace := probe.TerminationGracePeriodSeconds; {
	case grace == nil:
	case probe.kills:
		check.AtLeast(at.Field("terminationGracePeriodSeconds"), *grace, 1)
	default:
		at.Field("terminationGracePeriodSeconds").Invalid(*grace, "has no meaning for a probe that ends no container")
	}
}

func (s *subject) checkAction(at check.At, action corev1.ProbeHandler, sleep *corev1.SleepAction) {
	switch oneOf(at, "action",
		member{"exec", action.Exec != nil},
		member{"httpGet", action.HTTPGet != nil},
		member{"tcpSocket", action.TCPSocket != nil},
		member{"grpc", action.GRPC != nil},
		member{"sleep", sleep != nil},
	) {
	case "exec":
		at.Field("exec", "command").Present(len(action.Exec.Command) > 0)
	case "httpGet":
		checkHTTPGet(at.Field("httpGet"), action.HTTPGet)
	case "tcpSocket":
		checkPort(at.Field("tcpSocket", "port"), action.TCPSocket.Port)
	case "grpc":
		at.Field("grpc", "port").PortNumber(action.GRPC.Port)
	case "sleep":
		if grace := ptr.Deref(s.TerminationGracePeriodSeconds, 0); sleep.Seconds < 0 || sleep.Seconds > grace {
			at.Field("sleep").Invalid(sleep.Seconds,
				fmt.Sprintf("must be between 0 and the Pod's grace period of %d seconds", grace))
		}
	}
}

func checkHTTPGet(at check.At, get *corev1.HTTPGetAction) {
	checkPort(at.Field("port"), get.Port)
	check.Enum(at.Field("scheme"), get.Scheme, corev1.URISchemeHTTP, corev1.URISchemeHTTPS)
	for _, header := range get.HTTPHeaders {
		at.Field("httpHeaders").Is(header.Name, validation.IsHTTPHeaderName)
	}
}

func checkPort(at check.At, port intstr.IntOrString) {
	if port.Type == intstr.Int {
		at.PortNumber(port.IntVal)
		return
	}
	at.Is(port.StrVal, spelling.PortName)
}
