package pod

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/kinds/podspec"
	"github.com/keelson-io/keelson/kind"
)

const none = "<none>"

func podColumns() []kind.Column[*corev1.Pod] {
	wide := func(name, description string, text func(*corev1.Pod) string) kind.Column[*corev1.Pod] {
		return kind.Column[*corev1.Pod]{Name: name, Description: description, Wide: true,
			Cell: func(pod *corev1.Pod, _ time.Time) any { return cmp.Or(text(pod), none) }}
	}
	return []kind.Column[*corev1.Pod]{
		kind.NameColumn[*corev1.Pod](),
		{Name: "Ready", Description: "How many of the containers that keep running are ready.", Cell: readyCell},
		{Name: "Status", Description: "What the Pod is doing, or what holds it up.", Cell: statusCell},
		{Name: "Restarts", Description: "How often containers were restarted, and how long ago.", Cell: restartsCell},
		kind.AgeColumn[*corev1.Pod](),
		wide("IP", "The Pod's first address.", func(p *corev1.Pod) string { return p.Status.PodIP }),
		wide("Node", "The node that the Pod is assigned to.", func(p *corev1.Pod) string { return p.Spec.NodeName }),
		wide("Nominated Node", "The node on which room is being made for the Pod.",
			func(p *corev1.Pod) string { return p.Status.NominatedNodeName }),
		wide("Readiness Gates", "How many of the Pod's readiness gates are open.", openGates),
	}
}

func completion(pod *corev1.Pod) (reason, message string) {
	if !finished(pod) {
		return "", ""
	}
	return string(pod.Status.Phase), "The Pod has run to its end."
}

// progress is how far a Pod has come with its init containers.
type progress struct {
	// seen are the reports of the init containers up to and including the one that the Pod waits for.
	seen []corev1.ContainerStatus
	// waiting says that there is such a one.
	waiting bool
	// started says that the reports of the main containers count.
	started  bool
	sidecars map[string]bool
}

func progressOf(pod *corev1.Pod) progress {
	p := progress{seen: pod.Status.InitContainerStatuses, sidecars: map[string]bool{}}
	for i := range pod.Spec.InitContainers {
		if c := &pod.Spec.InitContainers[i]; podspec.IsSidecar(c) {
			p.sidecars[c.Name] = true
		}
	}
	if i := slices.IndexFunc(p.seen, func(c corev1.ContainerStatus) bool { return !succeeded(c) && !p.serves(c) }); i >= 0 {
		p.seen, p.waiting = p.seen[:i+1], true
	}
	p.started = !p.waiting || holds(pod, corev1.PodInitialized)
	return p
}

func (p progress) serves(c corev1.ContainerStatus) bool {
	return p.sidecars[c.Name] && ptr.Deref(c.Started, false) && !succeeded(c)
}

func succeeded(c corev1.ContainerStatus) bool { return hasEnded(c) && c.State.Terminated.ExitCode == 0 }

func isUp(c corev1.ContainerStatus) bool {
	return c.Ready && c.State.Running != nil && trouble(c) == ""
}

// trouble words why a container is not running, if its report says.
func trouble(c corev1.ContainerStatus) string {
	switch ended := c.State.Terminated; {
	case c.State.Waiting != nil && c.State.Waiting.Reason != "":
		return c.State.Waiting.Reason
	case ended == nil:
		return ""
	case ended.Reason != "":
		return ended.Reason
	case ended.Signal != 0:
		return fmt.Sprintf("Signal:%d", ended.Signal)
	default:
		return fmt.Sprintf("ExitCode:%d", ended.ExitCode)
	}
}

func readyCell(pod *corev1.Pod, _ time.Time) any {
	p, ready := progressOf(pod), 0
	for _, c := range p.seen {
		if p.serves(c) && c.Ready {
			ready++
		}
	}
	for _, c := range pod.Status.ContainerStatuses {
		if p.started && isUp(c) {
			ready++
		}
	}
	return fmt.Sprintf("%d/%d", ready, len(pod.Spec.Containers)+len(p.sidecars))
}

func statusCell(pod *corev1.Pod, _ time.Time) any {
	switch {
	case pod.DeletionTimestamp != nil && pod.Status.Reason == "NodeLost":
		return "Unknown"
	case pod.DeletionTimestamp != nil && !finished(pod):
		return "Terminating"
	}
	status := cmp.Or(pod.Status.Reason, string(pod.Status.Phase))
	if c := condition(pod, corev1.PodScheduled); c != nil && c.Reason == corev1.PodReasonSchedulingGated {
		status = c.Reason
	}
	p := progressOf(pod)
	if p.waiting {
		step := len(p.seen) - 1
		if status = "Init:" + trouble(p.seen[step]); status == "Init:" || status == "Init:PodInitializing" {
			status = fmt.Sprintf("Init:%d/%d", step, len(pod.Spec.InitContainers))
		}
	}
	if !p.started {
		return status
	}
	return mainStatus(pod, status)
}

// mainStatus lets the first main container with something to say speak for the Pod, unless it has merely
// completed while another runs or has failed.
func mainStatus(pod *corev1.Pod, status string) string {
	reports := pod.Status.ContainerStatuses
	if i := slices.IndexFunc(reports, func(c corev1.ContainerStatus) bool { return trouble(c) != "" }); i >= 0 {
		status = trouble(reports[i])
	}
	if status != "Completed" {
		return status
	}
	running := slices.ContainsFunc(reports, isUp)
	failed := slices.IndexFunc(reports, func(c corev1.ContainerStatus) bool { return hasEnded(c) && !succeeded(c) })
	switch {
	case running && holds(pod, corev1.PodReady):
		return "Running"
	case failed >= 0:
		return trouble(reports[failed])
	case running:
		return "NotReady"
	}
	return status
}

func restartsCell(pod *corev1.Pod, now time.Time) any {
	p := progressOf(pod)
	counted := p.seen
	if p.started {
		counted = slices.DeleteFunc(slices.Clone(counted), func(c corev1.ContainerStatus) bool { return !p.sidecars[c.Name] })
		counted = append(counted, pod.Status.ContainerStatuses...)
	}
	var restarts int
	var last time.Time
	for _, c := range counted {
		restarts += int(c.RestartCount)
		if ended := c.LastTerminationState.Terminated; ended != nil && ended.FinishedAt.After(last) {
			last = ended.FinishedAt.Time
		}
	}
	if restarts == 0 || last.IsZero() {
		return strconv.Itoa(restarts)
	}
	return fmt.Sprintf("%d (%s ago)", restarts, kind.Age(last, now))
}

func openGates(pod *corev1.Pod) string {
	if len(pod.Spec.ReadinessGates) == 0 {
		return ""
	}
	open := 0
	for _, gate := range pod.Spec.ReadinessGates {
		if holds(pod, gate.ConditionType) {
			open++
		}
	}
	return fmt.Sprintf("%d/%d", open, len(pod.Spec.ReadinessGates))
}
