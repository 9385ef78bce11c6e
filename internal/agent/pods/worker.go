package pods

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/internal/agent/engine"
	"github.com/keelson-io/keelson/internal/agent/inputs"
	"github.com/keelson-io/keelson/internal/agent/lifecycle"
)

// worker has one Pod.
type worker struct {
	set  *Set
	uid  types.UID
	name types.NamespacedName
	// dir and inputs are unset on a simulated node.
	dir    string
	inputs *inputs.Store

	mu sync.Mutex
	record
	removed bool
	gaps    engine.Gaps
	// status is the newest. Like the Pod it is replaced, never changed.
	status        *corev1.PodStatus
	encodedStatus []byte
	timer         *time.Timer
	// abort gives up the Prepare and the Starts that are under way.
	abort map[lifecycle.Action]context.CancelFunc
	// refreshing counts the refreshes under way, which would make the Pod's folder again if it were removed.
	refreshing int
	// saved is the digest of what is on disk.
	saved [32]byte
	reporting
}

func newWorker(s *Set, r record) *worker {
	w := &worker{set: s, uid: r.Pod.UID, name: nameOf(r.Pod), record: r}
	if !s.simulated() {
		w.dir = filepath.Join(s.config.Dir, folderOf(w.uid))
		w.inputs = inputs.NewStore(&s.config.Node, w.dir)
	}
	w.findGaps()
	return w
}

// resume takes up a stored Pod. What has ended meanwhile is taken in the order in which it did.
func (w *worker) resume() {
	var missed []lifecycle.Event
	var mu sync.Mutex
	resumed := false
	w.setStatus(time.Now())
	for _, r := range w.running() {
		w.follow(r.action, r.spec, r.run, func(e lifecycle.Event) {
			mu.Lock()
			defer mu.Unlock()
			if missed = append(missed, e); resumed {
				w.take(e)
			}
		})
	}
	mu.Lock()
	defer mu.Unlock()
	resumed = true
	slices.SortFunc(missed, func(a, b lifecycle.Event) int { return a.At.Compare(b.At) })
	w.step(func() {
		for _, e := range missed {
			w.apply(e)
		}
		// Tokens may have expired while no agent ran.
		w.refresh()
	})
}

// step makes a change under the lock, and then does what follows from it.
func (w *worker) step(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.set.ctx.Err() != nil || w.removed {
		return
	}
	change()
	now := time.Now()
	actions, wake := w.State.Next(w.Pod, now)
	if w.Gone && w.State.Released && w.refreshing == 0 {
		w.remove()
		return
	}
	w.note(now)
	unsaved := w.save()
	w.wakeAt(wake)
	for _, action := range actions {
		w.launch(action, unsaved)
	}
	for _, abort := range w.abort {
		if w.State.Ending != nil {
			abort()
		}
	}
	w.offer()
}

func (w *worker) take(e lifecycle.Event) { w.step(func() { w.apply(e) }) }

func (w *worker) apply(e lifecycle.Event) {
	delete(w.abort, e.Action)
	w.State.Apply(w.Pod, e)
	w.note(e.At)
}

func (w *worker) wakeAt(at time.Time) {
	if w.timer != nil {
		w.timer.Stop()
	}
	if w.timer = nil; !at.IsZero() {
		w.timer = time.AfterFunc(time.Until(at), func() { w.step(func() {}) })
	}
}

func (w *worker) update(pod *corev1.Pod) {
	old := w.Pod
	if w.Pod = pod; pod.Generation != old.Generation {
		w.findGaps()
	}
	if !maps.Equal(pod.Labels, old.Labels) || !maps.Equal(pod.Annotations, old.Annotations) {
		w.refresh()
	}
	w.fresh = true
}

func (w *worker) drop() {
	w.step(func() {
		w.Gone, w.Reports = true, nil
		w.State.End(w.Pod, time.Now(), nil)
	})
}

func (w *worker) remove() {
	w.wakeAt(time.Time{})
	if w.dir != "" {
		// The record goes last, so that a crash leaves nothing that is not removed later.
		err := os.RemoveAll(filepath.Join(w.dir, "volumes"))
		if err == nil {
			err = os.RemoveAll(w.dir)
		}
		if err != nil {
			w.warn("cannot remove a Pod's folder", err)
		}
	}
	w.removed = true
	w.set.forget(w)
}

// refresh brings the Pod's files up to date in the background.
func (w *worker) refresh() {
	if w.inputs == nil || !w.State.Prepared || w.State.Ending != nil {
		return
	}
	w.refreshing++
	w.set.tasks.Go(func() {
		defer w.step(func() { w.refreshing-- })
		if err := w.inputs.Refresh(w.set.ctx, w.current()); err != nil && w.set.ctx.Err() == nil {
			w.warn("cannot refresh a Pod's files", err)
		}
	})
}

func (w *worker) findGaps() {
	w.gaps = w.set.config.Runtime.Gaps(w.Pod)
	if w.inputs != nil {
		w.gaps = append(w.gaps, inputs.Gaps(w.Pod)...)
	}
	for _, c := range engine.Containers(w.Pod) {
		for _, rule := range c.RestartPolicyRules {
			w.gaps.Note(rule.Action != corev1.ContainerRestartRuleActionRestart, c.Name, "a rule cannot restart all containers")
		}
	}
}

func (w *worker) node() lifecycle.Node {
	return lifecycle.Node{Address: w.set.config.Node.Address, Gaps: w.gaps}
}

// current returns the Pod with the status that it has here.
func (w *worker) current() *corev1.Pod {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.withStatus()
}

func (w *worker) withStatus() *corev1.Pod {
	pod := *w.Pod
	if w.status != nil {
		pod.Status = *w.status
		pod.Status.QOSClass = w.Pod.Status.QOSClass
	}
	return &pod
}

// live is a run that has not ended.
type live struct {
	action lifecycle.Action
	spec   *corev1.Container
	run    engine.Run
}

func (w *worker) running() (runs []live) {
	w.mu.Lock()
	defer w.mu.Unlock()
	specs := engine.Containers(w.Pod)
	for i, c := range w.State.Containers {
		if c.Running() {
			runs = append(runs, live{lifecycle.Action{Container: i, Attempt: c.Runs - 1}, specs[i], c.Current.Run})
		}
	}
	return runs
}

func (w *worker) warn(what string, err error) {
	w.set.config.Logger.Warn(what, "pod", w.name.String(), "error", err)
}
