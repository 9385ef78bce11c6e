// Package engine is the contract between the agent and what runs its containers. The packages below it are the three
// runtimes. A runtime decides nothing: when to start, restart and stop is for package lifecycle.
package engine

import (
	"cmp"
	"context"
	"errors"
	"net"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/agent/host"
)

// Runtime runs containers. What it has started outlives the agent, and every call may be repeated after a crash.
// It is safe for concurrent use.
type Runtime interface {
	// Version returns NAME://VERSION, or why the runtime cannot run Pods now.
	Version(ctx context.Context) (string, error)
	// Gaps returns what the runtime cannot do of all that a Pod asks for.
	Gaps(pod *corev1.Pod) Gaps

	// Prepare makes what a Pod's containers share, unless that exists. It returns the Pod's addresses, or none if
	// they are the node's.
	Prepare(ctx context.Context, pod Pod) (addresses []string, err error)
	// Start begins a run. If one of that Pod, container and attempt has ever begun, it returns that one instead.
	// A program that cannot be executed is a run that ends at once.
	Start(ctx context.Context, pod Pod, spec Spec) (Run, error)
	// Follow calls ended once when a run has ended, unless ctx ends first. If it has already, the call comes
	// before Follow returns.
	Follow(ctx context.Context, run Run, ended func(Exit))
	// Stop asks a run to end, kills it after the grace, and returns when it has ended.
	Stop(ctx context.Context, run Run, grace time.Duration) error
	// Release kills and forgets all that belongs to a Pod.
	Release(ctx context.Context, pod types.UID) error

	// Exec runs a command beside a run's own, and returns its exit code.
	Exec(ctx context.Context, run Run, command []string, streams host.Streams) (int, error)
	// Attach joins the streams to a run's own, until the run or ctx ends.
	Attach(ctx context.Context, run Run, streams host.Streams) error
	// Dial connects to a port of a Pod, also one that listens only on its loopback.
	Dial(ctx context.Context, pod *corev1.Pod, port int32) (net.Conn, error)
	// Usage measures a run.
	Usage(ctx context.Context, run Run) (host.Figures, error)
}

// ErrUnprepared is Start's error if what Prepare made has gone, as after a reboot.
var ErrUnprepared = errors.New("the Pod's sandbox has gone")

// Failure is an error with the reason that a waiting container shows for it, such as ErrImagePull.
type Failure struct {
	Reason string
	Err    error
}

func (f *Failure) Error() string { return f.Err.Error() }
func (f *Failure) Unwrap() error { return f.Err }

// Pod is a Pod with the folder for its logs.
type Pod struct {
	*corev1.Pod
	LogDir string
}

// Spec is one attempt at a container, with all its references resolved.
type Spec struct {
	Container *corev1.Container
	// Attempt counts from 0. Starting one lets the runtime forget those before the last.
	Attempt int32
	// Command and Args have their variables expanded. Env holds NAME=VALUE.
	Command, Args, Env []string
	Mounts             []Mount
	// Log is the file for its output, in the Pod's LogDir and the format of package podlog.
	Log string
	// Logins are the .dockerconfigjson texts of the Pod's pull secrets.
	Logins [][]byte
}

// Mount shows a file or folder of the node at a path in a container.
type Mount struct {
	Source, Target string
	ReadOnly       bool
}

// Run is one attempt that has begun. The agent stores it.
type Run struct {
	// ID is RUNTIME://ID.
	ID      string    `json:"id"`
	ImageID string    `json:"imageID,omitempty"`
	Began   time.Time `json:"began"`
}

// Exit is the end of a run.
type Exit struct {
	Code int32 `json:"code"`
	// Reason may be empty, if the code says all.
	Reason  string    `json:"reason,omitempty"`
	Message string    `json:"message,omitempty"`
	At      time.Time `json:"at"`
}

// Lost is the end of a run that has vanished with no record of how.
func Lost(noticed time.Time) Exit {
	return Exit{
		Code: 137, Reason: "ContainerStatusUnknown", At: noticed,
		Message: "The container is gone and left no exit code. The node may have restarted.",
	}
}

// Containers returns all of a Pod's, in the order init, regular, ephemeral.
func Containers(pod *corev1.Pod) []*corev1.Container {
	spec := &pod.Spec
	all := make([]*corev1.Container, 0, len(spec.InitContainers)+len(spec.Containers)+len(spec.EphemeralContainers))
	for i := range spec.InitContainers {
		all = append(all, &spec.InitContainers[i])
	}
	for i := range spec.Containers {
		all = append(all, &spec.Containers[i])
	}
	for i := range spec.EphemeralContainers {
		all = append(all, (*corev1.Container)(&spec.EphemeralContainers[i].EphemeralContainerCommon))
	}
	return all
}

// Hostname returns the name of a Pod that has a network of its own.
func Hostname(pod *corev1.Pod) string {
	const longest = 63
	name := cmp.Or(ptr.Deref(pod.Spec.HostnameOverride, ""), pod.Spec.Hostname, pod.Name)
	return strings.TrimRight(name[:min(len(name), longest)], "-.")
}
