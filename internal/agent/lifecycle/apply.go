package lifecycle

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/internal/agent/engine"
)

const (
	// A container that has crashed restarts at once, and then after a time that doubles, until a run is long.
	firstBackoff = 10 * time.Second
	maxBackoff   = 5 * time.Minute
	longRun      = 10 * time.Minute
	// An action that has failed is repeated after a time that doubles.
	firstRetry = time.Second
	maxRetry   = time.Minute

	maxMessageBytes = 1024

	imageChanged  = "ImageChanged"
	releaseFailed = "ReleaseFailed"
)

// Event is the result of an action, or with the verb Exited the end of a run.
type Event struct {
	Action
	// At is when it happened, which may be long before it became known.
	At  time.Time
	Err error
	// Lasting says that a probe would always have this result, so that it need not be repeated once it has passed.
	Lasting bool
	// Addresses come with Prepare, Run and Container's spec at the time with Start, and Exit with Exited.
	Addresses []string
	Run       engine.Run
	Spec      *corev1.Container
	Exit      engine.Exit
}

// Apply takes an event.
func (s *State) Apply(pod *corev1.Pod, e Event) {
	all := s.members(pod)
	switch m := all[e.Container]; {
	case e.Verb == Prepare:
		s.busy, s.Problem = false, s.Problem.after(e, "CreatePodSandboxError")
		if s.Prepared = e.Err == nil; s.Prepared {
			s.Addresses = e.Addresses
		}
	case e.Verb == Release:
		s.busy, s.Problem = false, s.Problem.after(e, releaseFailed)
		s.Prepared, s.Released = false, e.Err == nil
	case e.Verb == Start:
		s.began(pod, all, m, e)
	case m.Running() && e.Attempt == m.Runs-1:
		m.befell(pod, e)
	}
	s.settle(pod, all, e.At)
}

// after returns the problem that stands after an attempt, or nil if that has succeeded.
func (p *Problem) after(e Event, reason string) *Problem {
	if e.Err == nil {
		return nil
	}
	if failure, ok := errors.AsType[*engine.Failure](e.Err); ok {
		reason = failure.Reason
	}
	failures := cmp.Or(p, &Problem{}).Failures
	return &Problem{reason, describe(e.Err), failures + 1, e.At.Add(min(firstRetry<<min(failures, 10), maxRetry))}
}

// describe bounds an error, which may quote a container's output.
func describe(err error) string {
	text := err.Error()
	return strings.ToValidUTF8(text[:min(len(text), maxMessageBytes)], "?")
}

func (s *State) began(pod *corev1.Pod, all []member, m member, e Event) {
	if m.starting = false; e.Err != nil && s.Ending != nil {
		return
	}
	if m.Problem = m.Problem.after(e, "CreateContainerError"); errors.Is(e.Err, engine.ErrUnprepared) {
		s.unprepare(pod, all)
	}
	if e.Err != nil {
		return
	}
	m.Runs, m.Again = m.Runs+1, false
	m.Previous, m.Current = m.Current, &Run{Run: e.Run, Image: e.Spec.Image, Resources: amounts(e.Spec)}
	if hooks := m.spec.Lifecycle; hooks == nil || hooks.PostStart == nil {
		m.hooked()
	}
}

// unprepare has the sandbox made again. Init containers may have set the old one up, so they run again where the
// API allows it: it refuses the status of a finished container that comes back under any other policy.
func (s *State) unprepare(pod *corev1.Pod, all []member) {
	if !s.Prepared {
		return
	}
	s.Prepared = false
	for _, m := range all {
		if m.role == initial && m.succeeded() && pod.Spec.RestartPolicy == corev1.RestartPolicyAlways && m.spec.RestartPolicy == nil {
			m.Again = true
		}
	}
}

// befell takes an event about the run that is current.
func (m member) befell(pod *corev1.Pod, e Event) {
	switch run := m.Current; e.Verb {
	case PostStart:
		if run.hooking = false; e.Err == nil {
			m.hooked()
		} else if run.Ending == nil {
			run.Ending = &Ending{e.At.Add(grace(pod, nil)), "PostStartHookError", "Its postStart hook failed: " + describe(e.Err)}
		}
	case PreStop:
		run.hooking, run.Warned = false, true
	case Stop:
		if e.Err != nil {
			run.stopping, run.stopAgain = time.Time{}, e.At.Add(firstRetry)
		}
	case Exited:
		m.exited(pod, e.Exit)
	default:
		m.probed(pod, e)
	}
}

func (m member) exited(pod *corev1.Pod, exit engine.Exit) {
	run := m.Current
	run.Exit, run.Started, run.Ready = &exit, false, false
	if run.Ending != nil {
		exit.Message = cmp.Or(exit.Message, run.Ending.Message)
	}
	replaced := run.Ending != nil && run.Ending.Reason == imageChanged
	if m.Again = replaced || m.restarts(pod, exit.Code, exit.Code != 0 || run.Ending != nil); !m.Again {
		return
	}
	if replaced || exit.At.Sub(run.Began) >= longRun {
		m.Crashes = 0
	}
	m.NotBefore = time.Time{}
	if m.Crashes++; m.Crashes > 1 {
		m.NotBefore = exit.At.Add(min(firstBackoff<<min(m.Crashes-2, 10), maxBackoff))
	}
}

// amounts is what a resize can change.
func amounts(c *corev1.Container) string {
	r := c.Resources
	if len(r.Requests)+len(r.Limits) == 0 {
		return ""
	}
	return fmt.Sprint(r.Requests.Cpu().MilliValue(), r.Limits.Cpu().MilliValue(), r.Requests.Memory().Value(), r.Limits.Memory().Value())
}
