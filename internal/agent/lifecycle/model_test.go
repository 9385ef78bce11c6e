package lifecycle

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/internal/agent/engine"
)

// world is a runtime and an agent around one State. It keeps its own account of what runs.
type world struct {
	t     *testing.T
	rand  *rand.Rand
	now   time.Time
	pod   *corev1.Pod
	state *State
	wake  time.Time
	// underWay are the actions with no event yet.
	underWay []Action
	// runs has every run that has ever begun, by container.
	runs   [][]*worldRun
	status *corev1.PodStatus
	// calm makes every action succeed.
	calm bool
}

type worldRun struct {
	engine.Run
	exit *engine.Exit
	// followed is set from the event of its start to that of its exit.
	followed bool
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func randomPod(r *rand.Rand) *corev1.Pod {
	probe := func() *corev1.Probe {
		return pick(r, nil, &corev1.Probe{PeriodSeconds: 5, SuccessThreshold: 1, FailureThreshold: 1 + r.Int32N(2), InitialDelaySeconds: r.Int32N(9)})
	}
	hook := func() *corev1.LifecycleHandler { return pick(r, nil, &corev1.LifecycleHandler{}) }
	lasting := func(name string) corev1.Container {
		return corev1.Container{
			Name: name, StartupProbe: probe(), LivenessProbe: probe(), ReadinessProbe: probe(),
			Lifecycle: &corev1.Lifecycle{PostStart: hook(), PreStop: hook()},
		}
	}
	pod := &corev1.Pod{Spec: corev1.PodSpec{
		RestartPolicy:         pick(r, corev1.RestartPolicyAlways, corev1.RestartPolicyOnFailure, corev1.RestartPolicyNever),
		ActiveDeadlineSeconds: pick(r, nil, nil, nil, new(int64(200))),
	}}
	for i := range r.IntN(4) {
		c := corev1.Container{Name: fmt.Sprint("init", i)}
		if r.IntN(2) == 0 {
			c = lasting(fmt.Sprint("side", i))
			c.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		}
		pod.Spec.InitContainers = append(pod.Spec.InitContainers, c)
	}
	for i := range 1 + r.IntN(2) {
		pod.Spec.Containers = append(pod.Spec.Containers, lasting(fmt.Sprint("main", i)))
	}
	return pod
}

func newWorld(t *testing.T, r *rand.Rand, pod *corev1.Pod) *world {
	w := &world{t: t, rand: r, now: time.Unix(1e9, 0).UTC(), pod: pod, runs: make([][]*worldRun, len(engine.Containers(pod)))}
	w.state = New(pod, w.now)
	w.plan()
	return w
}

func (w *world) last(container int) *worldRun {
	if runs := w.runs[container]; len(runs) > 0 {
		return runs[len(runs)-1]
	}
	return nil
}

func (w *world) alive(container int) bool {
	return w.last(container) != nil && w.last(container).exit == nil
}

func (w *world) name(container int) string { return engine.Containers(w.pod)[container].Name }

func (w *world) is(container int, role string) bool { return w.name(container)[:4] == role }

func (w *world) plan() {
	var actions []Action
	actions, w.wake = w.state.Next(w.pod, w.now)
	for _, a := range actions {
		if slices.Contains(w.underWay, a) {
			w.t.Fatalf("%+v is asked for twice", a)
		}
		w.check(a)
		w.underWay = append(w.underWay, a)
	}
	if again, _ := w.state.Next(w.pod, w.now); len(again) > 0 || !w.wake.IsZero() && !w.wake.After(w.now) {
		w.t.Fatalf("with nothing new it asks for %+v, and to be woken at %v", again, w.wake)
	}
	w.checkStatus()
}

func (w *world) check(a Action) {
	switch last := w.last(a.Container); {
	case (a.Verb == Start || a.Verb == Prepare) && (w.pod.DeletionTimestamp != nil || w.final()):
		w.t.Fatalf("%+v in a Pod that is ending", a)
	case a.Verb == Start && int(a.Attempt) == len(w.runs[a.Container]):
		if w.alive(a.Container) {
			w.t.Fatalf("%s would run twice", w.name(a.Container))
		}
		if last != nil && w.pod.Spec.RestartPolicy == corev1.RestartPolicyNever && !w.is(a.Container, "side") {
			w.t.Fatalf("%s restarts against its policy", w.name(a.Container))
		}
		for i := range min(a.Container, len(w.pod.Spec.InitContainers)) {
			if before := w.last(i); before == nil || w.is(i, "init") && (before.exit == nil || before.exit.Code != 0) {
				w.t.Fatalf("%s starts before %s is through", w.name(a.Container), w.name(i))
			}
		}
	case a.Verb == Start && int(a.Attempt) != len(w.runs[a.Container])-1:
		w.t.Fatalf("%+v after %d runs", a, len(w.runs[a.Container]))
	case a.Verb == Stop && w.is(a.Container, "side") && w.state.Containers[a.Container].Current.Ending == nil && w.now.Before(a.Deadline):
		for i := a.Container + 1; i < len(w.runs); i++ {
			if w.alive(i) && w.last(i).followed {
				w.t.Fatalf("%s is stopped before %s", w.name(a.Container), w.name(i))
			}
		}
	}
}

func (w *world) final() bool {
	return w.status != nil && (w.status.Phase == corev1.PodSucceeded || w.status.Phase == corev1.PodFailed)
}

func (w *world) checkStatus() {
	old, wasFinal := w.status, w.final()
	w.status = w.state.Status(w.pod, Node{Address: "192.0.2.1"}, w.now)
	if wasFinal && old.Phase != w.status.Phase || old != nil && old.Phase == corev1.PodRunning && w.status.Phase == corev1.PodPending {
		w.t.Fatalf("the phase went from %s to %s", old.Phase, w.status.Phase)
	}
	ready := condition(w.status.Conditions, corev1.PodReady).Status == corev1.ConditionTrue
	for i, c := range slices.Concat(w.status.InitContainerStatuses, w.status.ContainerStatuses) {
		followed := w.last(i) != nil && w.last(i).followed
		if (c.State.Running != nil) != followed || followed && w.final() || ready && !w.is(i, "init") && !followed {
			w.t.Fatalf("%s is %+v in a Pod that is %s, ready %v", c.Name, c.State, w.status.Phase, ready)
		}
		if w.status.Phase == corev1.PodSucceeded && w.is(i, "main") && w.last(i).exit.Code != 0 {
			w.t.Fatalf("the Pod has succeeded, and %s has not", c.Name)
		}
		if old == nil {
			continue
		}
		// The API refuses a container that comes back from an exit which its policy makes final.
		was := slices.Concat(old.InitContainerStatuses, old.ContainerStatuses)[i]
		if c.RestartCount < was.RestartCount || was.State.Terminated != nil && c.State.Terminated == nil {
			w.t.Fatalf("%s went from %+v to %+v", c.Name, was, c)
		}
	}
}

func (w *world) apply(e Event) {
	e.At = w.now
	w.state.Apply(w.pod, e)
	w.plan()
}

// complete ends an action that is under way.
func (w *world) complete(i int) {
	e := Event{Action: w.underWay[i]}
	w.underWay = slices.Delete(w.underWay, i, i+1)
	switch {
	case !w.calm && w.rand.IntN(5) == 0:
		e.Err = errors.New("bad luck")
	case e.Verb == Start:
		run := w.begin(e.Action)
		run.followed, e.Run, e.Spec = true, run.Run, engine.Containers(w.pod)[e.Container]
	case e.Verb == Stop && int(e.Attempt) == len(w.runs[e.Container])-1:
		w.exit(e.Container, pick[int32](w.rand, 0, 137))
	case e.Verb == Release:
		for i := range w.runs {
			w.exit(i, 137)
		}
	}
	w.apply(e)
}

func (w *world) begin(a Action) *worldRun {
	if int(a.Attempt) == len(w.runs[a.Container]) {
		w.runs[a.Container] = append(w.runs[a.Container], &worldRun{Run: engine.Run{ID: fmt.Sprint(a), Began: w.now}})
	}
	return w.last(a.Container)
}

func (w *world) exit(container int, code int32) {
	if w.alive(container) {
		w.last(container).exit = &engine.Exit{Code: code, At: w.now}
	}
}

// tell passes on a container's exit, if there is one to pass on.
func (w *world) tell(container int) bool {
	run := w.last(container)
	if run == nil || !run.followed || run.exit == nil {
		return false
	}
	run.followed = false
	w.apply(Event{Action: Action{Verb: Exited, Container: container, Attempt: int32(len(w.runs[container]) - 1)}, Exit: *run.exit})
	return true
}

// crash loses all that is not stored. A start that was under way may have had its effect.
func (w *world) crash() {
	for _, a := range w.underWay {
		if a.Verb == Start && w.rand.IntN(2) == 0 {
			w.begin(a)
		}
	}
	stored, _ := json.Marshal(w.state)
	w.underWay, w.state = nil, &State{}
	if err := json.Unmarshal(stored, w.state); err != nil {
		w.t.Fatal(err)
	}
	w.plan()
}

// settle lets everything succeed, until nothing is left to do before a time.
func (w *world) settle(until time.Time) {
	for w.calm = true; ; {
		told := false
		for i := range w.runs {
			told = w.tell(i) || told
		}
		switch {
		case told:
		case len(w.underWay) > 0:
			w.complete(0)
		case w.wake.IsZero() || w.wake.After(until):
			w.now = until
			return
		default:
			w.now = w.wake
			w.plan()
		}
	}
}

func (w *world) delete(graceSeconds int64) {
	w.pod.DeletionTimestamp, w.pod.DeletionGracePeriodSeconds = &metav1.Time{}, &graceSeconds
	w.plan()
}

func TestWhateverHappensThePromisesHoldAndTheEndIsReached(t *testing.T) {
	var ended, restarted int
	for seed := range uint64(250) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 0))
			w := newWorld(t, r, randomPod(r))
			for range 150 {
				switch n, container := r.IntN(200), r.IntN(len(w.runs)); {
				case n < 90 && len(w.underWay) > 0:
					w.complete(r.IntN(len(w.underWay)))
				case n < 140:
					w.tell(container)
				case n < 160:
					w.exit(container, pick[int32](r, 0, 0, 1))
				case n < 192:
					w.now = w.now.Add(time.Duration(r.IntN(12)) * time.Second)
					w.plan()
				case n < 199:
					w.crash()
				default:
					w.delete(r.Int64N(40))
				}
			}
			if w.final() {
				ended++
			}
			if len(w.runs[len(w.runs)-1]) > 1 {
				restarted++
			}
			w.delete(30)
			w.settle(w.now.Add(2 * time.Minute))
			for i := range w.runs {
				if w.alive(i) || !w.final() || !w.state.Released {
					t.Fatalf("two minutes after its deletion, the Pod is %s and %s is alive: %v", w.status.Phase, w.name(i), w.alive(i))
				}
			}
		})
	}
	if ended < 25 || restarted < 25 {
		t.Errorf("the histories are too tame: %d Pods ended and %d restarted", ended, restarted)
	}
}
