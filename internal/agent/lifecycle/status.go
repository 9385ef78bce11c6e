package lifecycle

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/internal/agent/engine"
)

// Supported is the condition that a Pod has, as False, while it asks for something that its node cannot do.
const Supported corev1.PodConditionType = "keelson.dev/Supported"

// Node is what a status tells of the Pod's surroundings.
type Node struct {
	// Address is the node's, which Pods with none of their own share.
	Address string
	Gaps    []engine.Gap
}

// Status returns the part of a Pod's status that is its node's to write. A condition that has changed since the last
// call gets the given time.
func (s *State) Status(pod *corev1.Pod, node Node, at time.Time) *corev1.PodStatus {
	all := s.members(pod)
	status := &corev1.PodStatus{
		ObservedGeneration: pod.Generation, Phase: s.phase(pod, all), StartTime: new(stamp(s.Accepted)),
		HostIP: node.Address, HostIPs: []corev1.HostIP{{IP: node.Address}},
	}
	if s.Finished() {
		status.Reason, status.Message = cmp.Or(s.Ending.Reason, pod.Status.Reason), cmp.Or(s.Ending.Message, pod.Status.Message)
	}
	for _, address := range s.Addresses {
		status.PodIPs = append(status.PodIPs, corev1.PodIP{IP: address})
	}
	if len(s.Addresses) == 0 && slices.ContainsFunc(all, func(m member) bool { return s.Prepared || m.Runs > 0 }) {
		status.PodIPs = []corev1.PodIP{{IP: node.Address}}
	}
	if len(status.PodIPs) > 0 {
		status.PodIP = status.PodIPs[0].IP
	}
	for _, m := range all {
		list := [...]*[]corev1.ContainerStatus{
			initial: &status.InitContainerStatuses, sidecar: &status.InitContainerStatuses,
			regular: &status.ContainerStatuses, ephemeral: &status.EphemeralContainerStatuses,
		}[m.role]
		*list = append(*list, s.report(m))
	}
	status.Conditions = s.conditions(pod, all, node.Gaps, status.Phase)
	for i := range status.Conditions {
		c := &status.Conditions[i]
		c.LastTransitionTime = stamp(at)
		if old := condition(s.Conditions, c.Type); old.Status == c.Status {
			c.LastTransitionTime = old.LastTransitionTime
		}
	}
	s.Conditions = status.Conditions
	return status
}

// stamp cuts a time to what the API keeps of it.
func stamp(t time.Time) metav1.Time { return metav1.NewTime(time.Unix(t.Unix(), 0)) }

func (s *State) phase(pod *corev1.Pod, all []member) corev1.PodPhase {
	begun, succeeded := true, true
	for _, m := range all {
		if m.role == regular {
			begun, succeeded = begun && m.Runs > 0, succeeded && m.succeeded()
		}
	}
	switch said := pod.Status.Phase; {
	case !s.Finished() && begun:
		return corev1.PodRunning
	case !s.Finished():
		return corev1.PodPending
	case said == corev1.PodFailed || said == corev1.PodSucceeded:
		return said
	case succeeded && s.Ending.Reason == "":
		return corev1.PodSucceeded
	}
	return corev1.PodFailed
}

func (s *State) report(m member) corev1.ContainerStatus {
	report := corev1.ContainerStatus{
		Name: m.spec.Name, Image: m.spec.Image, RestartCount: m.Runs, Started: new(false),
		LastTerminationState: corev1.ContainerState{Terminated: m.Previous.termination()},
	}
	run := m.Current
	if run == nil {
		report.State.Waiting = s.waiting(m)
		return report
	}
	report.RestartCount, report.ContainerID, report.Image, report.ImageID = m.Runs-1, run.ID, run.Image, run.ImageID
	switch {
	case m.Running():
		report.State.Running = &corev1.ContainerStateRunning{StartedAt: stamp(run.Began)}
		report.Started, report.Ready = new(run.Started), run.Ready && (m.role == regular || m.role == sidecar)
	case m.Again:
		report.State.Waiting, report.LastTerminationState.Terminated = s.waiting(m), run.termination()
	default:
		report.State.Terminated, report.Ready = run.termination(), m.role == initial && m.succeeded()
	}
	return report
}

func (s *State) waiting(m member) *corev1.ContainerStateWaiting {
	switch problem := cmp.Or(s.Problem, m.Problem); {
	case problem != nil:
		return &corev1.ContainerStateWaiting{Reason: problem.Reason, Message: problem.Message}
	case m.Again && !m.NotBefore.IsZero():
		return &corev1.ContainerStateWaiting{
			Reason: "CrashLoopBackOff", Message: fmt.Sprintf("It restarts %s after its exit.", m.NotBefore.Sub(m.Current.Exit.At)),
		}
	case m.Again:
		return &corev1.ContainerStateWaiting{Reason: "Restarting"}
	case !s.Initialized:
		return &corev1.ContainerStateWaiting{Reason: "PodInitializing"}
	}
	return &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}
}

// termination is nil for no run.
func (r *Run) termination() *corev1.ContainerStateTerminated {
	if r == nil {
		return nil
	}
	reason := "Completed"
	if r.Exit.Code != 0 {
		reason = "Error"
	}
	return &corev1.ContainerStateTerminated{
		ExitCode: r.Exit.Code, Reason: cmp.Or(r.Exit.Reason, reason), Message: r.Exit.Message,
		StartedAt: stamp(r.Began), FinishedAt: stamp(r.Exit.At), ContainerID: r.ID,
	}
}

func (s *State) conditions(pod *corev1.Pod, all []member, gaps []engine.Gap, phase corev1.PodPhase) []corev1.PodCondition {
	var incomplete, unready, closed, missing []string
	for _, gap := range gaps {
		missing = append(missing, gap.String())
	}
	for _, m := range all {
		name := m.spec.Name
		if !s.Initialized && m.role < regular && !m.passed() {
			incomplete = append(incomplete, name)
		}
		if m.Running() && m.Current.Resources != amounts(m.spec) {
			missing = append(missing, engine.Gap{Container: name, Message: "new resources apply only from its next start"}.String())
		}
		if m.Running() && m.Current.Unready != "" {
			name += " (" + m.Current.Unready + ")"
		}
		if (m.role == regular || m.role == sidecar) && (!m.Running() || !m.Current.Ready) {
			unready = append(unready, name)
		}
	}
	for _, gate := range pod.Spec.ReadinessGates {
		if condition(pod.Status.Conditions, gate.ConditionType).Status != corev1.ConditionTrue {
			closed = append(closed, string(gate.ConditionType))
		}
	}

	sandbox := corev1.PodCondition{Type: corev1.PodReadyToStartContainers, Status: corev1.ConditionFalse}
	if s.Prepared && !s.Finished() {
		sandbox.Status = corev1.ConditionTrue
	}
	containers := unless(unready, corev1.ContainersReady, "ContainersNotReady", "These containers are not ready: ")
	if s.Finished() {
		containers.Reason, containers.Message = "PodFailed", ""
		if phase == corev1.PodSucceeded {
			containers.Reason = "PodCompleted"
		}
	}
	ready := unless(closed, corev1.PodReady, "ReadinessGatesNotReady", "These readiness gates are not True: ")
	if len(unready) > 0 {
		ready = containers
		ready.Type = corev1.PodReady
	}
	conditions := []corev1.PodCondition{
		sandbox, unless(incomplete, corev1.PodInitialized, "ContainersNotInitialized", "These init containers are not through: "),
		ready, containers, {Type: corev1.PodScheduled, Status: corev1.ConditionTrue},
	}
	if scheduled := condition(pod.Status.Conditions, corev1.PodScheduled); s.Conditions == nil && scheduled.Status == corev1.ConditionTrue {
		s.Conditions = []corev1.PodCondition{scheduled}
	}
	if len(missing) > 0 || condition(s.Conditions, Supported).Status != "" {
		conditions = append(conditions, unless(missing, Supported, "Unsupported", "On this node, "))
	}
	return conditions
}

// unless returns a condition that is True if nothing stands against it.
func unless(against []string, what corev1.PodConditionType, reason, intro string) corev1.PodCondition {
	if len(against) == 0 {
		return corev1.PodCondition{Type: what, Status: corev1.ConditionTrue}
	}
	return corev1.PodCondition{Type: what, Status: corev1.ConditionFalse, Reason: reason, Message: intro + strings.Join(against, "; ") + "."}
}

// condition returns the zero value for one that is not there.
func condition(list []corev1.PodCondition, what corev1.PodConditionType) corev1.PodCondition {
	if i := slices.IndexFunc(list, func(c corev1.PodCondition) bool { return c.Type == what }); i >= 0 {
		return list[i]
	}
	return corev1.PodCondition{}
}
