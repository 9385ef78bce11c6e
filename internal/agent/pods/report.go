package pods

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	// burst is the time within which changes that have not been sent become one report.
	burst = time.Second
	// gather is how long the first report after a quiet spell waits for the rest of its burst.
	gather = 100 * time.Millisecond
	// stall is how long a call may take before the time that it took counts as an outage.
	stall = 5 * time.Second
	// maxReports bounds those that wait for one Pod. The oldest are given up.
	maxReports = 100
)

// Sink is where the status of Pods goes. It gets one call at a time. One that fails is repeated, unless its error
// matches ErrRefused.
type Sink interface {
	// Await returns when the next call may be made, after so many have failed in a row, and with so many Pods waiting.
	Await(ctx context.Context, failures, waiting int) error
	// SetStatus delivers the status that a Pod has had since a time, and returns the Pod's new resourceVersion.
	SetStatus(ctx context.Context, pod *corev1.Pod, status *corev1.PodStatus, since time.Time) (version string, err error)
	// Stopped confirms that nothing is left of a Pod that is being deleted.
	Stopped(ctx context.Context, pod *corev1.Pod) error
}

// ErrRefused matches a Sink's error if repeating the call would not help.
var ErrRefused = errors.New("refused")

// report is a status and the time from which it held.
type report struct {
	At     time.Time         `json:"at"`
	Status *corev1.PodStatus `json:"status"`
	// opened is when its burst began. It is zero once nothing more may be merged into it.
	opened time.Time
}

// reporting is how far a worker's reports have come.
type reporting struct {
	// noted is the time of the newest report, before which no later one is dated.
	noted time.Time
	// inQueue is set from joining the set's queue until the turn is over.
	inQueue bool
	// fresh is set once the Pod is no longer the stored copy.
	fresh bool
	// written is the resourceVersion that the last report made. An older Pod says nothing about its effect.
	written uint64
	// confirmed is set once Stopped has had its answer, and refused if a call has been given up.
	confirmed, refused bool
}

// askAgain lets what was refused be offered once more, since a quota or a policy may have changed.
func (r *reporting) askAgain() {
	if r.refused {
		r.written, r.confirmed, r.refused = 0, false, false
	}
}

// note takes the status as it is now, and adds a report if it has changed.
func (w *worker) note(at time.Time) {
	if at.Before(w.noted) {
		at = w.noted
	}
	if w.setStatus(at) {
		w.addReport(at)
	}
}

// setStatus reports whether the status has changed. Comparing its protobuf is many times cheaper than reflection.
func (w *worker) setStatus(at time.Time) bool {
	status := w.State.Status(w.Pod, w.node(), at)
	encoded, err := status.Marshal()
	if err == nil && bytes.Equal(encoded, w.encodedStatus) {
		return false
	}
	w.status, w.encodedStatus = status, encoded
	return true
}

func (w *worker) addReport(at time.Time) {
	r := &report{At: at, Status: w.status, opened: at}
	switch last := len(w.Reports) - 1; {
	case w.Gone:
	case last >= 0 && at.Sub(w.Reports[last].opened) < burst:
		r.opened, w.Reports[last] = w.Reports[last].opened, r
	default:
		w.Reports = append(w.Reports[max(len(w.Reports)+1-maxReports, 0):], r)
	}
	w.noted = at
}

// offer puts the worker in the queue if it has something to tell.
func (w *worker) offer() {
	if w.inQueue || w.Gone {
		return
	}
	// Another has changed the status, as the node controller does when a node is silent.
	if len(w.Reports) == 0 && w.fresh && versionOf(w.Pod.ResourceVersion) > w.written && !agrees(&w.Pod.Status, w.status) {
		w.addReport(time.Now())
	}
	if w.inQueue = len(w.Reports) > 0 || w.mustConfirm(); !w.inQueue {
		return
	}
	s := w.set
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queue = append(s.queue, w)
	select {
	case s.queued <- struct{}{}:
	default:
	}
}

func (w *worker) mustConfirm() bool {
	return w.Pod.DeletionTimestamp != nil && w.State.Released && !w.confirmed
}

func versionOf(text string) uint64 {
	version, _ := strconv.ParseUint(text, 10, 64)
	return version
}

// agrees reports whether a Pod's status shows the essence of the node's.
func agrees(shown, own *corev1.PodStatus) bool {
	for _, c := range own.Conditions {
		if !slices.ContainsFunc(shown.Conditions, func(s corev1.PodCondition) bool { return s.Type == c.Type && s.Status == c.Status }) {
			return false
		}
	}
	return shown.Phase == own.Phase && shown.HostIP == own.HostIP &&
		slices.EqualFunc(shown.ContainerStatuses, own.ContainerStatuses, func(a, b corev1.ContainerStatus) bool {
			return a.ContainerID == b.ContainerID && a.Ready == b.Ready && a.RestartCount == b.RestartCount
		})
}

// report gives the queued workers one call each in turn, so that a Pod with much to tell holds up no other.
func (s *Set) report(ctx context.Context) {
	// steady is since when the sink has answered every call, and promptly.
	steady := time.Now()
	for failures := 0; ctx.Err() == nil; {
		w, waiting := s.dequeue()
		if w == nil {
			select {
			case <-s.queued:
				sleep(ctx, gather)
			case <-ctx.Done():
			}
			continue
		}
		if s.config.Sink.Await(ctx, failures, waiting) != nil {
			return
		}
		if failures == 0 {
			w.skipOutdated(steady)
		}
		began := time.Now()
		done := w.tell(ctx)
		if failures > 0 || time.Since(began) > stall {
			steady = time.Now()
		}
		if done {
			failures = 0
		} else {
			failures++
		}
	}
}

// dequeue counts the worker that it returns among those that are waiting.
func (s *Set) dequeue() (w *worker, waiting int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if waiting = len(s.queue); waiting > 0 {
		w = s.queue[0]
		s.queue = slices.Delete(s.queue, 0, 1)
	}
	return w, waiting
}

// skipOutdated keeps only the newest report if all are from after a time. They have then waited for nothing but their
// turn, and a Pod that changes faster than its node may write would fall ever further behind.
func (w *worker) skipOutdated(since time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.Reports) > 1 && !w.Reports[0].At.Before(since) {
		w.Reports = slices.Delete(w.Reports, 0, len(w.Reports)-1)
	}
}

// tell makes one call, and reports whether it is over and done with.
func (w *worker) tell(ctx context.Context) (done bool) {
	w.mu.Lock()
	pod, confirms := w.Pod, w.mustConfirm() && !w.Gone
	var r *report
	if len(w.Reports) > 0 {
		r = w.Reports[0]
		r.opened = time.Time{}
	}
	w.mu.Unlock()

	var version string
	var err error
	if sink := w.set.config.Sink; r != nil {
		version, err = sink.SetStatus(ctx, pod, r.Status, r.At)
	} else if confirms {
		err = sink.Stopped(ctx, pod)
	}
	if errors.Is(err, ErrRefused) {
		w.warn("a report on a Pod is given up", err)
	}
	done = err == nil || errors.Is(err, ErrRefused)
	w.step(func() {
		if w.inQueue = false; done {
			w.Reports = slices.DeleteFunc(w.Reports, func(waiting *report) bool { return waiting == r })
			w.written = max(versionOf(version), versionOf(pod.ResourceVersion))
			w.confirmed, w.refused = w.confirmed || r == nil && confirms, err != nil
		}
	})
	return done
}
