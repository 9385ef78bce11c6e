package pods

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/internal/agent/engine"
	"github.com/keelson-io/keelson/internal/agent/lifecycle"
	"github.com/keelson-io/keelson/internal/agent/podlog"
)

const (
	// leastGrace is what a container gets even if its hook has used up the Pod's.
	leastGrace = 2 * time.Second
	// A message that is taken from the log has its last lines, and of those the last bytes.
	messageLines, messageBytes = 80, 2048
)

// task is an action with what it needs of the worker, so that it can run without the lock.
type task struct {
	lifecycle.Action
	*worker
	pod       *corev1.Pod
	container *corev1.Container
	run       engine.Run
	gaps      engine.Gaps
}

// launch carries an action out in the background. Nothing is made or forgotten while the state is not stored.
func (w *worker) launch(action lifecycle.Action, unsaved error) {
	t := task{Action: action, worker: w, pod: w.withStatus(), container: engine.Containers(w.Pod)[action.Container], gaps: w.gaps}
	if current := w.State.Containers[action.Container].Current; current != nil {
		t.run = current.Run
	}
	ctx, cancel := context.WithCancel(w.set.ctx)
	makes := action.Verb == lifecycle.Prepare || action.Verb == lifecycle.Start
	if makes {
		if w.abort == nil {
			w.abort = map[lifecycle.Action]context.CancelFunc{}
		}
		w.abort[action] = cancel
	}
	if !makes && (action.Verb != lifecycle.Release || w.Gone) {
		unsaved = nil
	}
	w.set.tasks.Go(func() {
		defer cancel()
		e := lifecycle.Event{Action: action, Err: unsaved, Spec: t.container}
		if e.Err == nil {
			e.Err = t.perform(ctx, &e)
		}
		began := action.Verb == lifecycle.Start && e.Err == nil
		if e.At = time.Now(); began {
			e.At = e.Run.Began
		}
		if w.take(e); began {
			w.follow(action, t.container, e.Run, w.take)
		}
	})
}

func (t task) perform(ctx context.Context, e *lifecycle.Event) (err error) {
	runtime := t.set.config.Runtime
	switch t.Verb {
	case lifecycle.Prepare:
		e.Addresses, err = t.prepare(ctx)
	case lifecycle.Start:
		e.Run, err = t.start(ctx)
	case lifecycle.Stop:
		err = runtime.Stop(ctx, t.run, max(time.Until(t.Deadline), leastGrace))
	case lifecycle.Release:
		err = runtime.Release(ctx, t.uid)
	case lifecycle.PostStart:
		return t.hook(ctx, t.container.Lifecycle.PostStart)
	case lifecycle.PreStop:
		ctx, cancel := context.WithDeadline(ctx, t.Deadline)
		defer cancel()
		err = t.hook(ctx, t.container.Lifecycle.PreStop)
	default:
		if e.Lasting = t.set.simulated(); e.Lasting {
			return nil
		}
		return t.probe(ctx, lifecycle.Probe(t.container, t.Verb))
	}
	// The status tells of the other failures.
	if err != nil && t.set.ctx.Err() == nil && t.Verb != lifecycle.Prepare && t.Verb != lifecycle.Start {
		t.warn("a step in stopping a Pod has failed", err)
	}
	return err
}

func (t task) prepare(ctx context.Context) ([]string, error) {
	err := t.gaps.Blocking(func(name string) bool {
		return !slices.ContainsFunc(t.pod.Spec.EphemeralContainers, func(c corev1.EphemeralContainer) bool { return c.Name == name })
	})
	if err != nil {
		return nil, err
	}
	if t.set.hasNamesake(t.worker) {
		return nil, &engine.Failure{Reason: "ContainerCreating", Err: errors.New("an earlier Pod of this name is still stopping")}
	}
	if t.inputs != nil {
		if err := t.inputs.Prepare(ctx, t.pod); err != nil {
			return nil, err
		}
	}
	return t.set.config.Runtime.Prepare(ctx, engine.Pod{Pod: t.pod, LogDir: t.logDir()})
}

func (t task) start(ctx context.Context) (engine.Run, error) {
	name := t.container.Name
	spec := engine.Spec{Container: t.container, Attempt: t.Attempt}
	err := t.gaps.Blocking(func(container string) bool { return container == name })
	if err == nil && t.inputs != nil {
		spec.Log = t.logFile(name, t.Attempt)
		podlog.Remove(t.logFile(name, t.Attempt-2))
		if err = os.MkdirAll(filepath.Dir(spec.Log), 0o700); err == nil {
			err = t.inputs.Complete(ctx, t.pod, &spec)
		}
	}
	if err != nil {
		return engine.Run{}, err
	}
	return t.set.config.Runtime.Start(ctx, engine.Pod{Pod: t.pod, LogDir: t.logDir()}, spec)
}

// follow passes on the end of the run that an action is about.
func (w *worker) follow(action lifecycle.Action, c *corev1.Container, run engine.Run, ended func(lifecycle.Event)) {
	action.Verb = lifecycle.Exited
	// The function lives as long as the run, and must not keep an old Pod from the garbage collector.
	name, fromLog := c.Name, c.TerminationMessagePolicy == corev1.TerminationMessageFallbackToLogsOnError
	w.set.config.Runtime.Follow(w.set.ctx, run, func(exit engine.Exit) {
		if w.inputs != nil && exit.Message == "" {
			exit.Message = w.lastWords(name, action.Attempt, fromLog && exit.Code != 0)
		}
		ended(lifecycle.Event{Action: action, At: exit.At, Exit: exit})
	})
}

func (w *worker) lastWords(container string, attempt int32, fromLog bool) string {
	message := w.inputs.Message(container, attempt)
	if message == "" && fromLog {
		end := &tail{limit: messageBytes}
		_ = podlog.Copy(w.set.ctx, end, w.logFile(container, attempt), podlog.Query{TailLines: new(int64(messageLines))})
		message = end.String()
	}
	return strings.ToValidUTF8(message, "?")
}

func (w *worker) logDir() string { return filepath.Join(w.dir, "logs") }

func (w *worker) logFile(container string, attempt int32) string {
	return filepath.Join(w.logDir(), container, strconv.Itoa(int(attempt))+".log")
}
