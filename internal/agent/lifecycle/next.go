package lifecycle

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Verb says what an action does.
type Verb int

// The probes come first, so that they can index a run's.
const (
	ProbeStartup Verb = iota
	ProbeLiveness
	ProbeReadiness
	// Prepare makes the Pod's volumes and sandbox, and Release removes the sandbox.
	Prepare
	Release
	Start
	PostStart
	PreStop
	Stop
	// Exited is no action. It is the event of a run's end, however that came about.
	Exited

	probeKinds = ProbeReadiness + 1
)

// Action is something to be done.
type Action struct {
	Verb Verb
	// Container is an index into engine.Containers, and Attempt the number of its run. Prepare and Release have neither.
	Container int
	Attempt   int32
	// Deadline is when a PreStop must be over, and when a Stop turns into a kill.
	Deadline time.Time
}

// plan gathers the answer of Next.
type plan struct {
	now, wake time.Time
	actions   []Action
}

// due reports whether a time has come, and otherwise asks to be woken for it.
func (p *plan) due(at time.Time) bool {
	if at.After(p.now) && (p.wake.IsZero() || at.Before(p.wake)) {
		p.wake = at
	}
	return !at.After(p.now)
}

func (p *plan) mayRetry(problem *Problem) bool { return problem == nil || p.due(problem.Retry) }

// add asks for something to be done to a container's current run.
func (p *plan) add(verb Verb, m member, deadline time.Time) {
	p.actions = append(p.actions, Action{verb, m.index, m.Runs - 1, deadline})
}

// Next returns the actions to begin now, and notes that they are under way. It is to be called again after each
// event, after each change of the Pod, and at the time that it returns, unless that is zero.
func (s *State) Next(pod *corev1.Pod, now time.Time) (actions []Action, wake time.Time) {
	all, p := s.members(pod), &plan{now: now}
	s.settle(pod, all, now)
	if limit := pod.Spec.ActiveDeadlineSeconds; limit != nil && s.Ending == nil {
		p.due(s.Accepted.Add(seconds(*limit)))
	}
	for _, m := range all {
		if m.Running() {
			s.tend(pod, all, m, p)
		}
	}
	switch {
	case s.busy || s.Released:
	case s.Finished():
		if s.Problem == nil || s.Problem.Reason != releaseFailed || p.due(s.Problem.Retry) {
			s.busy, p.actions = true, append(p.actions, Action{Verb: Release})
		}
	case s.Ending != nil:
	case s.Prepared:
		startContainers(all, p)
	case p.mayRetry(s.Problem):
		s.busy, p.actions = true, append(p.actions, Action{Verb: Prepare})
	}
	return p.actions, p.wake
}

func startContainers(all []member, p *plan) {
	free := true
	for _, m := range all {
		wanted := m.Current == nil || m.Again
		if wanted && !m.starting && (free || m.role == ephemeral) && p.due(m.NotBefore) && p.mayRetry(m.Problem) {
			m.starting, p.actions = true, append(p.actions, Action{Verb: Start, Container: m.index, Attempt: m.Runs})
		}
		if m.role == initial || m.role == sidecar {
			free = free && m.passed()
		}
	}
}

// tend plans for a container that is running.
func (s *State) tend(pod *corev1.Pod, all []member, m member, p *plan) {
	run := m.Current
	if run.Image != m.spec.Image && run.Ending == nil && s.Ending == nil {
		run.Ending = &Ending{Deadline: p.now.Add(grace(pod, nil)), Reason: imageChanged, Message: "Its image was changed."}
	}
	deadline, stop := time.Time{}, run.Ending != nil
	if stop {
		deadline = run.Ending.Deadline
	}
	if s.Ending != nil {
		if !stop || s.Ending.Deadline.Before(deadline) {
			deadline = s.Ending.Deadline
		}
		// A sidecar serves the containers after it, so it outlasts them.
		serves := m.role == sidecar && slices.ContainsFunc(all[m.index+1:], func(later member) bool {
			return later.role != ephemeral && (later.starting || later.Running())
		})
		stop = stop || !serves || p.due(deadline)
	}
	switch {
	case stop:
		m.stop(deadline, p)
	case !run.Hooked && !run.hooking:
		run.hooking = true
		p.add(PostStart, m, time.Time{})
	}
	if run.Hooked {
		m.probe(p, s.Ending != nil || run.Ending != nil)
	}
}

func (m member) stop(deadline time.Time, p *plan) {
	run := m.Current
	if hooks := m.spec.Lifecycle; hooks != nil && hooks.PreStop != nil && !run.Warned && !p.due(deadline) {
		// A postStart hook that is still under way comes first.
		if !run.hooking {
			run.hooking = true
			p.add(PreStop, m, deadline)
		}
		return
	}
	if (run.stopping.IsZero() || deadline.Before(run.stopping)) && p.due(run.stopAgain) {
		run.stopping = deadline
		p.add(Stop, m, deadline)
	}
}
