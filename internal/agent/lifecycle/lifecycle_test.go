package lifecycle

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// running returns a world in which a Pod with one container has come up.
func running(t *testing.T, policy corev1.RestartPolicy, change func(*corev1.PodSpec, *corev1.Container)) *world {
	pod := &corev1.Pod{Spec: corev1.PodSpec{RestartPolicy: policy, Containers: []corev1.Container{{Name: "main"}}}}
	if change != nil {
		change(&pod.Spec, &pod.Spec.Containers[0])
	}
	w := newWorld(t, rand.New(rand.NewPCG(1, 1)), pod)
	w.settle(w.now)
	return w
}

func TestTheBackOffDoublesUpToItsLimitAndALongRunResetsIt(t *testing.T) {
	w := running(t, corev1.RestartPolicyAlways, nil)
	var waits []int
	for _, life := range []time.Duration{1, 1, 1, 1, 1, 1, 1, 1, longRun, 1} {
		w.now = w.now.Add(life)
		crashed := w.now
		w.exit(0, 1)
		w.settle(crashed.Add(maxBackoff))
		w.now = w.last(0).Began
		waits = append(waits, int(w.now.Sub(crashed).Seconds()))
	}
	if want := []int{0, 10, 20, 40, 80, 160, 300, 300, 0, 10}; !slices.Equal(waits, want) {
		t.Errorf("it waited %v seconds, want %v", waits, want)
	}
}

func TestARuleRestartsOnlyItsExitCodes(t *testing.T) {
	w := running(t, corev1.RestartPolicyAlways, func(_ *corev1.PodSpec, c *corev1.Container) {
		c.RestartPolicy = new(corev1.ContainerRestartPolicyNever)
		c.RestartPolicyRules = []corev1.ContainerRestartRule{{
			Action:    corev1.ContainerRestartRuleActionRestart,
			ExitCodes: &corev1.ContainerRestartRuleOnExitCodes{Operator: corev1.ContainerRestartRuleOnExitCodesOpIn, Values: []int32{42}},
		}}
	})
	for _, code := range []int32{42, 1} {
		w.exit(0, code)
		w.settle(w.now.Add(time.Hour))
	}
	if len(w.runs[0]) != 2 || w.status.Phase != corev1.PodFailed {
		t.Errorf("the Pod is %s after %d runs", w.status.Phase, len(w.runs[0]))
	}
}

func TestReadinessChangesOnlyAtItsThresholdsAndWaitsForTheGates(t *testing.T) {
	w := running(t, corev1.RestartPolicyAlways, func(spec *corev1.PodSpec, c *corev1.Container) {
		spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: "example.com/open"}}
		c.ReadinessProbe = &corev1.Probe{InitialDelaySeconds: 5, PeriodSeconds: 5, SuccessThreshold: 2, FailureThreshold: 3}
	})
	const results, want = "+-++--+---++", "000111111001"
	var got strings.Builder
	for _, result := range results {
		w.now = w.wake
		w.plan()
		e := Event{Action: w.underWay[0], Err: map[rune]error{'-': errors.New("no")}[result]}
		w.underWay = nil
		w.apply(e)
		got.WriteString(map[bool]string{true: "1", false: "0"}[w.status.ContainerStatuses[0].Ready])
	}
	if got.String() != want {
		t.Errorf("the results %s gave %s, want %s", results, &got, want)
	}
	closed := condition(w.status.Conditions, corev1.PodReady)
	w.pod.Status.Conditions = []corev1.PodCondition{{Type: "example.com/open", Status: corev1.ConditionTrue}}
	if w.plan(); closed.Reason != "ReadinessGatesNotReady" || condition(w.status.Conditions, corev1.PodReady).Status != corev1.ConditionTrue {
		t.Errorf("the Pod went from %+v to %+v", closed, w.status.Conditions)
	}
}

func TestAPodPastItsDeadlineFails(t *testing.T) {
	w := running(t, corev1.RestartPolicyAlways, func(spec *corev1.PodSpec, _ *corev1.Container) { spec.ActiveDeadlineSeconds = new(int64(60)) })
	if w.settle(w.now.Add(59 * time.Second)); w.status.Phase != corev1.PodRunning {
		t.Fatalf("the Pod is %s before its time", w.status.Phase)
	}
	if w.settle(w.now.Add(time.Second)); w.status.Phase != corev1.PodFailed || w.status.Reason != "DeadlineExceeded" {
		t.Errorf("the Pod is %s for the reason %q", w.status.Phase, w.status.Reason)
	}
}

func TestANewImageRestartsItsContainerWhateverThePolicy(t *testing.T) {
	w := running(t, corev1.RestartPolicyOnFailure, nil)
	w.pod.Spec.Containers[0].Image = "new"
	w.plan()
	if w.settle(w.now); w.status.ContainerStatuses[0].Image != "new" || len(w.runs[0]) != 2 || !w.alive(0) {
		t.Errorf("after %d runs: %+v", len(w.runs[0]), w.status.ContainerStatuses[0])
	}
}

func TestANodeThatHasLostItsDataRunsNoFinishedContainerAgain(t *testing.T) {
	w := running(t, corev1.RestartPolicyNever, func(spec *corev1.PodSpec, _ *corev1.Container) {
		spec.InitContainers = []corev1.Container{{Name: "init"}}
	})
	w.exit(0, 0)
	w.settle(w.now)
	w.pod.Status = *w.status
	w.state, w.status, w.last(1).followed = New(w.pod, w.now), nil, false
	w.plan()
	if w.settle(w.now); len(w.runs[0]) != 1 || len(w.runs[1]) != 1 || w.status.ContainerStatuses[0].State.Running == nil {
		t.Errorf("after %d and %d runs: %+v", len(w.runs[0]), len(w.runs[1]), w.status)
	}
}

func TestAFinishedPodKeepsItsAddressOnANodeThatHasLostItsData(t *testing.T) {
	pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "c"}}}, Status: corev1.PodStatus{
		Phase: corev1.PodSucceeded, PodIPs: []corev1.PodIP{{IP: "10.0.0.7"}},
		ContainerStatuses: []corev1.ContainerStatus{{Name: "c", State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}}},
	}}
	if status := New(pod, time.Time{}).Status(pod, Node{Address: "10.0.0.1"}, time.Time{}); status.PodIP != "10.0.0.7" {
		t.Errorf("its address is %s", status.PodIP)
	}
}

func TestAProbeWhoseResultLastsIsRepeatedOnlyUntilItPasses(t *testing.T) {
	w := running(t, corev1.RestartPolicyAlways, func(_ *corev1.PodSpec, c *corev1.Container) {
		c.ReadinessProbe = &corev1.Probe{InitialDelaySeconds: 5, PeriodSeconds: 5, SuccessThreshold: 2, FailureThreshold: 3}
	})
	probes := 0
	for ; !w.wake.IsZero() && probes < 5; probes++ {
		w.now = w.wake
		w.plan()
		e := Event{Action: w.underWay[0], Lasting: true}
		w.underWay = nil
		w.apply(e)
	}
	if probes != 2 || !w.status.ContainerStatuses[0].Ready {
		t.Errorf("after %d probes it is %v", probes, w.status.ContainerStatuses[0])
	}
}
