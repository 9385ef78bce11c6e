package pods

import (
	"context"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/internal/agent/engine"
	"github.com/keelson-io/keelson/internal/agent/host"
	"github.com/keelson-io/keelson/internal/agent/lifecycle"
	"github.com/keelson-io/keelson/internal/agent/podlog"
)

// Pods implements host.Host. It leaves out those that have been dropped.
func (s *Set) Pods() (pods []*corev1.Pod) {
	for _, w := range s.workers() {
		w.mu.Lock()
		if !w.Gone {
			pods = append(pods, w.withStatus())
		}
		w.mu.Unlock()
	}
	return pods
}

// Health implements host.Host.
func (s *Set) Health(ctx context.Context) error {
	_, err := s.config.Runtime.Version(ctx)
	return err
}

// Usage implements host.Host. A container that cannot be measured, as when it has just ended, is left out.
func (s *Set) Usage(ctx context.Context) (host.Usage, error) {
	usage := host.Usage{Time: time.Now()}
	for _, w := range s.workers() {
		pod := host.PodUsage{Namespace: w.name.Namespace, Name: w.name.Name, UID: w.uid}
		for _, r := range w.running() {
			if figures, err := s.config.Runtime.Usage(ctx, r.run); err == nil {
				pod.Containers = append(pod.Containers, host.ContainerUsage{Name: r.spec.Name, Figures: figures})
				usage.Node.CPUTime += figures.CPUTime
				usage.Node.Memory += figures.Memory
			}
		}
		if len(pod.Containers) > 0 {
			usage.Pods = append(usage.Pods, pod)
		}
	}
	if s.config.Measure != nil {
		usage.Node = s.config.Measure()
	}
	return usage, ctx.Err()
}

// Logs implements host.Host.
func (s *Set) Logs(ctx context.Context, namespace, pod string, options *corev1.PodLogOptions, to io.Writer) error {
	c, err := s.container(namespace, pod, options.Container)
	if err != nil {
		return err
	}
	run, attempt := c.Current, c.Runs-1
	// While a container waits to restart, its status shows the run that has just ended as the previous one.
	if options.Previous && !c.Again {
		run, attempt = c.Previous, attempt-1
	}
	switch {
	case run == nil && options.Previous:
		return c.refuse("has no earlier run")
	case run == nil:
		return c.refuse("is waiting to start")
	case s.simulated():
		_, err := fmt.Fprintf(to, "This container is simulated. Its run %d began at %s.\n", attempt+1, run.Began.UTC().Format(time.RFC3339))
		return err
	}
	query := podlog.Query{TailLines: options.TailLines, LimitBytes: options.LimitBytes, Timestamps: options.Timestamps}
	if options.SinceTime != nil {
		query.Since = options.SinceTime.Time
	} else if options.SinceSeconds != nil {
		query.Since = time.Now().Add(-time.Duration(min(*options.SinceSeconds, 1<<32)) * time.Second)
	}
	if options.Follow {
		query.While = func() bool {
			return slices.ContainsFunc(c.worker.running(), func(r live) bool { return r.run.ID == run.ID })
		}
	}
	return podlog.Copy(ctx, to, c.worker.logFile(c.spec.Name, attempt), query)
}

// Exec implements host.Host.
func (s *Set) Exec(ctx context.Context, namespace, pod, container string, command []string, streams host.Streams) (int, error) {
	c, err := s.runningContainer(namespace, pod, container)
	if err != nil {
		return 0, err
	}
	if len(command) == 0 {
		return 0, apierrors.NewBadRequest("there is no command to run")
	}
	return s.config.Runtime.Exec(ctx, c.Current.Run, command, streams)
}

// Attach implements host.Host.
func (s *Set) Attach(ctx context.Context, namespace, pod, container string, streams host.Streams) error {
	c, err := s.runningContainer(namespace, pod, container)
	if err != nil {
		return err
	}
	if streams.Stdin != nil && !c.spec.Stdin {
		return c.refuse("takes no input; set stdin in its spec")
	}
	streams.TTY = c.spec.TTY
	return s.config.Runtime.Attach(ctx, c.Current.Run, streams)
}

// Dial implements host.Host.
func (s *Set) Dial(ctx context.Context, namespace, pod string, port int32) (net.Conn, error) {
	w, err := s.find(namespace, pod)
	if err != nil {
		return nil, err
	}
	if len(w.running()) == 0 {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("no container of pod %q is running", pod))
	}
	return s.config.Runtime.Dial(ctx, w.current(), port)
}

func (s *Set) find(namespace, pod string) (*worker, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if w := s.byName[types.NamespacedName{Namespace: namespace, Name: pod}]; w != nil {
		return w, nil
	}
	return nil, apierrors.NewNotFound(corev1.Resource("pods"), pod)
}

// found is a container as it was when it was looked up. Of its runs, only what never changes may be read.
type found struct {
	lifecycle.Container
	running bool
	spec    *corev1.Container
	worker  *worker
}

func (c found) refuse(why string) error {
	return apierrors.NewBadRequest(fmt.Sprintf("container %q in pod %q %s", c.spec.Name, c.worker.name.Name, why))
}

// container finds one by its name, which may be empty if the Pod has no other.
func (s *Set) container(namespace, pod, name string) (found, error) {
	w, err := s.find(namespace, pod)
	if err != nil {
		return found{}, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if name == "" && len(w.Pod.Spec.Containers) == 1 {
		name = w.Pod.Spec.Containers[0].Name
	}
	for i, spec := range engine.Containers(w.Pod) {
		if spec.Name == name && i < len(w.State.Containers) {
			c := w.State.Containers[i]
			return found{*c, c.Running(), spec, w}, nil
		}
	}
	return found{}, apierrors.NewBadRequest(fmt.Sprintf("pod %q has no container %q", pod, name))
}

func (s *Set) runningContainer(namespace, pod, name string) (found, error) {
	c, err := s.container(namespace, pod, name)
	if err == nil && !c.running {
		err = c.refuse("is not running")
	}
	return c, err
}
