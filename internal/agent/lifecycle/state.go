// Package lifecycle decides what happens to a Pod on its node. It does no I/O and reads no clock. Its user loops:
//
//	state.Apply(pod, event)      for each result that has come in
//	state.Next(pod, now)         for what to do, and when to ask again
//	state.Status(pod, now)       for what to report
//
// and stores the State before it carries out the actions. Each action ends in exactly one event. What is under way
// is not stored, so after a crash it is simply asked for again; the runtimes make that harmless.
//
// What always holds: a container has at most one run; it starts only after the init containers before it have
// succeeded, or for sidecars started; nothing starts once the Pod is ending; sidecars are stopped last, in reverse
// order, unless time is up; and the phase is final only when nothing runs, and then for good.
package lifecycle

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/agent/engine"
)

// State is all that a node knows of one Pod beyond its spec. Its exported fields are what is stored.
type State struct {
	Accepted time.Time `json:"accepted"`
	// Prepared is set while the sandbox and the volumes exist.
	Prepared  bool     `json:"prepared,omitzero"`
	Addresses []string `json:"addresses,omitempty"`
	// Problem is why the Pod could not be prepared, or in the end released.
	Problem *Problem `json:"problem,omitempty"`
	// Containers are in the order of engine.Containers. That list only grows, at its end.
	Containers []*Container `json:"containers"`
	// Initialized is set for good once the init containers have all done their part.
	Initialized bool `json:"initialized,omitzero"`
	// Ending is set once nothing is to start any more.
	Ending *Ending `json:"ending,omitempty"`
	// Released is set once the runtime has nothing left of the Pod.
	Released   bool                  `json:"released,omitzero"`
	Conditions []corev1.PodCondition `json:"conditions,omitempty"`

	// busy is set while a Prepare or a Release is under way.
	busy bool
}

// Problem is an action that keeps failing.
type Problem struct {
	Reason   string    `json:"reason"`
	Message  string    `json:"message"`
	Failures int       `json:"failures"`
	Retry    time.Time `json:"retry"`
}

// Ending is the decision to stop a Pod or a run.
type Ending struct {
	// Deadline is when what still runs is killed.
	Deadline time.Time `json:"deadline"`
	// Reason and Message are set if the ending is a failure in itself.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
}

// Container is the state of one container over all its runs.
type Container struct {
	// Runs counts those that have begun, so it is also the number of the next attempt.
	Runs     int32 `json:"runs,omitzero"`
	Current  *Run  `json:"current,omitempty"`
	Previous *Run  `json:"previous,omitempty"`
	// Again is set if the current run has ended and another is to follow, not before NotBefore.
	Again     bool      `json:"again,omitzero"`
	NotBefore time.Time `json:"notBefore,omitzero"`
	// Crashes counts the runs in a row that were short.
	Crashes int `json:"crashes,omitzero"`
	// Problem is why the next run could not begin.
	Problem *Problem `json:"problem,omitempty"`
	// EverStarted lets the containers after a sidecar go on while it restarts.
	EverStarted bool `json:"everStarted,omitzero"`

	starting bool
}

// Run is one life of a container.
type Run struct {
	engine.Run
	// Image and Resources are what the spec said when it began.
	Image     string `json:"image"`
	Resources string `json:"resources,omitempty"`
	// Hooked, Started and Ready follow the postStart hook, the startup probe and the readiness probe.
	Hooked  bool `json:"hooked,omitzero"`
	Started bool `json:"started,omitzero"`
	Ready   bool `json:"ready,omitzero"`
	// Unready is what the readiness probe said when it last changed its verdict to no.
	Unready string `json:"unready,omitempty"`
	// Ending is set if this run is being stopped although the Pod goes on.
	Ending *Ending `json:"ending,omitempty"`
	// Warned is set once the preStop hook has had its turn.
	Warned bool         `json:"warned,omitzero"`
	Exit   *engine.Exit `json:"exit,omitempty"`

	hooking bool
	// stopping is the deadline of the latest Stop, and stopAgain when to repeat one that has failed.
	stopping, stopAgain time.Time
	probes              [probeKinds]probe
}

// New returns the state of a Pod that a node sees for the first time. It takes over what the Pod's status says
// has happened, so that a node which has lost its data runs no finished container again.
func New(pod *corev1.Pod, now time.Time) *State {
	s := &State{Accepted: now}
	if began := pod.Status.StartTime; began != nil {
		s.Accepted = began.Time
	}
	for _, address := range pod.Status.PodIPs {
		s.Addresses = append(s.Addresses, address.IP)
	}
	reports := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses, pod.Status.EphemeralContainerStatuses)
	for _, m := range s.members(pod) {
		i := slices.IndexFunc(reports, func(r corev1.ContainerStatus) bool { return r.Name == m.spec.Name })
		if i < 0 {
			continue
		}
		report := reports[i]
		m.Runs = report.RestartCount
		if end := report.State.Terminated; end != nil {
			m.Runs++
			m.Current = &Run{
				Run: engine.Run{ID: end.ContainerID, ImageID: report.ImageID, Began: end.StartedAt.Time}, Image: m.spec.Image,
				Exit: &engine.Exit{Code: end.ExitCode, Reason: end.Reason, Message: end.Message, At: end.FinishedAt.Time},
			}
			m.Again = m.restarts(pod, end.ExitCode, end.ExitCode != 0)
		}
	}
	return s
}

type role int

const (
	initial role = iota
	sidecar
	regular
	ephemeral
)

// member is a container's state together with its spec.
type member struct {
	*Container
	index int
	spec  *corev1.Container
	role  role
}

func (s *State) members(pod *corev1.Pod) []member {
	specs := engine.Containers(pod)
	all := make([]member, len(specs))
	for i, spec := range specs {
		if i == len(s.Containers) {
			s.Containers = append(s.Containers, &Container{})
		}
		all[i] = member{Container: s.Containers[i], index: i, spec: spec, role: regular}
		switch inits := len(pod.Spec.InitContainers); {
		case i >= inits+len(pod.Spec.Containers):
			all[i].role = ephemeral
		case i < inits && ptr.Deref(spec.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways:
			all[i].role = sidecar
		case i < inits:
			all[i].role = initial
		}
	}
	return all
}

// Running reports whether the container has a run that has not ended.
func (c *Container) Running() bool { return c.Current != nil && c.Current.Exit == nil }

// done reports whether the container has ended for good.
func (c *Container) done() bool { return c.Current != nil && c.Current.Exit != nil && !c.Again }

func (c *Container) succeeded() bool { return c.done() && c.Current.Exit.Code == 0 }

// passed reports whether an init container lets those after it start.
func (m member) passed() bool {
	return m.role == sidecar && m.EverStarted || m.role == initial && m.succeeded()
}

// restarts applies the restart policy to an exit.
func (m member) restarts(pod *corev1.Pod, code int32, failed bool) bool {
	if m.role == ephemeral || m.role == initial && !failed {
		return false
	}
	policy := pod.Spec.RestartPolicy
	if m.spec.RestartPolicy != nil {
		policy = corev1.RestartPolicy(*m.spec.RestartPolicy)
	}
	for _, rule := range m.spec.RestartPolicyRules {
		if codes := rule.ExitCodes; codes != nil && rule.Action == corev1.ContainerRestartRuleActionRestart &&
			slices.Contains(codes.Values, code) == (codes.Operator == corev1.ContainerRestartRuleOnExitCodesOpIn) {
			return true
		}
	}
	return policy == corev1.RestartPolicyAlways || policy == corev1.RestartPolicyOnFailure && failed
}

// Finished reports whether the Pod has ended, and nothing of it runs or is about to.
func (s *State) Finished() bool {
	return s.Ending != nil && !slices.ContainsFunc(s.Containers, func(c *Container) bool { return c.starting || c.Running() })
}

// End stops the Pod within its grace period, or the given one. A later call can only bring the deadline forward.
func (s *State) End(pod *corev1.Pod, now time.Time, graceSeconds *int64) {
	s.end(Ending{Deadline: now.Add(grace(pod, graceSeconds))})
}

func (s *State) end(e Ending) {
	if s.Ending == nil {
		s.Ending = &e
	} else if e.Deadline.Before(s.Ending.Deadline) {
		s.Ending.Deadline = e.Deadline
	}
}

func grace(pod *corev1.Pod, own *int64) time.Duration {
	return seconds(ptr.Deref(own, ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)))
}

// seconds does not overflow.
func seconds[T int32 | int64](n T) time.Duration {
	return time.Duration(min(int64(n), 1<<32)) * time.Second
}

// settle draws the conclusions that need no action: that the Pod is initialized, or must end.
func (s *State) settle(pod *corev1.Pod, all []member, now time.Time) {
	passed, over, failed := true, true, false
	for _, m := range all {
		switch m.role {
		case initial, sidecar:
			passed = passed && m.passed()
			failed = failed || m.role == initial && m.done() && !m.succeeded()
		case regular:
			over = over && m.done()
		case ephemeral:
		}
	}
	s.Initialized = s.Initialized || passed
	limit := pod.Spec.ActiveDeadlineSeconds
	switch phase := pod.Status.Phase; {
	case pod.DeletionTimestamp != nil:
		s.End(pod, now, pod.DeletionGracePeriodSeconds)
	case s.Ending != nil:
	case over || failed || phase == corev1.PodFailed || phase == corev1.PodSucceeded:
		s.End(pod, now, nil)
	case limit != nil && !now.Before(s.Accepted.Add(seconds(*limit))):
		s.end(Ending{now.Add(grace(pod, nil)), "DeadlineExceeded", "The Pod was active for longer than its activeDeadlineSeconds."})
	}
	for _, m := range all {
		// A restart that is under way may yet succeed, so its container cannot be shown as ended for good.
		m.Again = m.Again && (s.Ending == nil || m.starting)
	}
}
