package lifecycle

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// probe is the progress of one kind of probe on one run. It begins afresh when the agent restarts.
type probe struct {
	// busy is set while it is under way, and done once it needs no repeating.
	busy, done bool
	next       time.Time
	// streak counts the results in a row that were like the last: successes upwards, failures downwards.
	streak int32
}

// Probe returns the probe that a verb stands for, or nil if the container has none.
func Probe(c *corev1.Container, verb Verb) *corev1.Probe {
	return [probeKinds]*corev1.Probe{c.StartupProbe, c.LivenessProbe, c.ReadinessProbe}[verb]
}

// probe plans the probes that are due. A run that is ending is only asked whether it is still ready.
func (m member) probe(p *plan, ending bool) {
	run := m.Current
	for verb := range probeKinds {
		spec, state := Probe(m.spec, verb), &run.probes[verb]
		if spec == nil || state.busy || state.done || run.Started == (verb == ProbeStartup) || ending && verb != ProbeReadiness {
			continue
		}
		if p.due(run.Began.Add(seconds(spec.InitialDelaySeconds))) && p.due(state.next) {
			state.busy, state.next = true, p.now.Add(seconds(max(spec.PeriodSeconds, 1)))
			p.add(verb, m, time.Time{})
		}
	}
}

// probed takes the result of a probe.
func (m member) probed(pod *corev1.Pod, e Event) {
	run := m.Current
	spec, state := Probe(m.spec, e.Verb), &run.probes[e.Verb]
	if state.busy = false; e.Err == nil {
		state.streak = min(max(state.streak, 0)+1, spec.SuccessThreshold)
	} else {
		state.streak = max(min(state.streak, 0)-1, -spec.FailureThreshold)
	}
	passes := e.Err == nil && state.streak >= spec.SuccessThreshold
	fails := e.Err != nil && -state.streak >= spec.FailureThreshold
	state.done = passes && e.Lasting
	switch {
	case e.Verb == ProbeReadiness && passes:
		run.Ready, run.Unready = true, ""
	case e.Verb == ProbeReadiness && fails && run.Unready == "":
		run.Ready, run.Unready = false, describe(e.Err)
	case e.Verb == ProbeStartup && passes:
		m.started()
	case e.Verb != ProbeReadiness && fails && run.Ending == nil:
		name := map[Verb]string{ProbeStartup: "startup", ProbeLiveness: "liveness"}[e.Verb]
		run.Ending = &Ending{
			Deadline: e.At.Add(grace(pod, spec.TerminationGracePeriodSeconds)), Reason: "Unhealthy",
			Message: fmt.Sprintf("Its %s probe failed: %s", name, describe(e.Err)),
		}
	}
}

// hooked and started each pass on to the next step at once, if the container has no probe for it.
func (m member) hooked() {
	if m.Current.Hooked = true; m.spec.StartupProbe == nil {
		m.started()
	}
}

func (m member) started() {
	m.Current.Started, m.EverStarted = true, true
	m.Current.Ready = m.spec.ReadinessProbe == nil
}
