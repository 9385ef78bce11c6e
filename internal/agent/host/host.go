// Package host is what the half of the agent that faces the cluster (package presence) needs of the half that
// runs Pods. It holds only types.
package host

import (
	"context"
	"io"
	"net"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Host is one node with its Pods. An error that is an API status reaches the user as such, provided that nothing
// has been written yet.
type Host interface {
	// Pods returns the node's Pods with their present status. They must not be changed.
	Pods() []*corev1.Pod
	// Logs writes the log of options.Container. With options.Follow it returns when the container or ctx ends,
	// and calls w.Write at least once before it waits, if need be with no bytes, so that the answer can begin.
	Logs(ctx context.Context, namespace, pod string, options *corev1.PodLogOptions, w io.Writer) error
	// Exec runs a command in a container, and kills it if ctx ends first.
	Exec(ctx context.Context, namespace, pod, container string, command []string, streams Streams) (exitCode int, err error)
	// Attach joins the streams to a container's own, until the container or ctx ends.
	Attach(ctx context.Context, namespace, pod, container string, streams Streams) error
	// Dial connects to a TCP port of one of the node's Pods, and of nothing else.
	Dial(ctx context.Context, namespace, pod string, port int32) (net.Conn, error)
	// Usage measures the node and its running containers.
	Usage(ctx context.Context) (Usage, error)
	// Health returns why the node cannot run Pods, or nil.
	Health(ctx context.Context) error
}

// Streams are a user's ends of a command. Those that the user has not asked for are nil.
type Streams struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	TTY            bool
	// Resize yields the terminal's sizes, and is closed when the user has gone.
	Resize <-chan Size
}

// Size is that of a terminal, in characters.
type Size struct{ Width, Height uint16 }

// Usage is one measurement.
type Usage struct {
	Time time.Time
	Node Figures
	Pods []PodUsage
}

// PodUsage has the containers of a Pod that are running.
type PodUsage struct {
	Namespace, Name string
	UID             types.UID
	Containers      []ContainerUsage
}

// ContainerUsage is the figures of one container.
type ContainerUsage struct {
	Name string
	Figures
}

// Figures is what a node or a container uses.
type Figures struct {
	// CPUTime counts from its start.
	CPUTime time.Duration
	// Memory is its working set, in bytes.
	Memory int64
}
