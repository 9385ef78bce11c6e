// Package simulated is a runtime that runs nothing. Its containers are a few bytes each, start at once, and run until
// they are stopped or their Pod's annotations say otherwise.
package simulated

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/internal/agent/engine"
	"github.com/keelson-io/keelson/internal/agent/host"
)

// The annotations that steer a Pod's regular containers. Init containers succeed at once.
const (
	runFor   = "simulated.keelson.dev/run-for"
	exitCode = "simulated.keelson.dev/exit-code"
)

// MaxNodes is how many nodes can have addresses of their own: each takes 256 of 10.0.0.0/8.
const MaxNodes = 1 << 16

var errNothingRuns = errors.New("this node is simulated, and nothing runs on it")

// Runtime is that of one node.
type Runtime struct {
	node int

	mu sync.Mutex
	// hosts has the last byte of each Pod's address.
	hosts map[types.UID]byte
	// runs has each container's latest, by its ID.
	runs map[string]*run
}

type run struct {
	engine.Run
	pod   types.UID
	use   host.Figures
	timer *time.Timer
	exit  *engine.Exit
	ended func(engine.Exit)
}

// New returns the runtime of the node with a number below MaxNodes.
func New(node int) *Runtime {
	return &Runtime{node: node, hosts: map[types.UID]byte{}, runs: map[string]*run{}}
}

// Address returns the node's.
func (r *Runtime) Address() string { return r.address(1) }

func (r *Runtime) address(host byte) string {
	return netip.AddrFrom4([4]byte{10, byte(r.node >> 8), byte(r.node), host}).String()
}

// Fail ends every container with exit code 1.
func (r *Runtime) Fail() { r.endAll(1, func(*run) bool { return true }) }

// Version implements engine.Runtime.
func (*Runtime) Version(context.Context) (string, error) { return "simulated://1", nil }

// Gaps implements engine.Runtime.
func (*Runtime) Gaps(pod *corev1.Pod) (gaps engine.Gaps) {
	if _, _, err := script(pod); err != nil {
		gaps.Block(true, "", err.Error())
	}
	return gaps
}

// script returns how long a Pod's containers run, which is for ever if it is negative, and how they then end.
func script(pod *corev1.Pod) (life time.Duration, code int32, err error) {
	life = -1
	if text, set := pod.Annotations[exitCode]; set {
		n, err := strconv.ParseUint(text, 10, 8)
		if err != nil {
			return 0, 0, fmt.Errorf("the annotation %s must be a number from 0 to 255", exitCode)
		}
		life, code = 0, int32(n)
	}
	if text, set := pod.Annotations[runFor]; set {
		if life, err = time.ParseDuration(text); err != nil || life < 0 {
			return 0, 0, fmt.Errorf("the annotation %s must be a time such as 30s", runFor)
		}
	}
	return life, code, nil
}

// Prepare implements engine.Runtime.
func (r *Runtime) Prepare(_ context.Context, pod engine.Pod) ([]string, error) {
	if pod.Spec.HostNetwork {
		return nil, nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	taken := [255]bool{0: true, 1: true}
	for uid, host := range r.hosts {
		taken[host] = uid != pod.UID
	}
	free := slices.Index(taken[:], false)
	if free < 0 {
		return nil, errors.New("the node has no address left")
	}
	r.hosts[pod.UID] = byte(free)
	return []string{r.address(byte(free))}, nil
}

// Start implements engine.Runtime.
func (r *Runtime) Start(_ context.Context, pod engine.Pod, spec engine.Spec) (engine.Run, error) {
	c := spec.Container
	life, code, err := script(pod.Pod)
	if err != nil {
		return engine.Run{}, err
	}
	if slices.ContainsFunc(pod.Spec.InitContainers, func(init corev1.Container) bool { return init.Name == c.Name }) {
		if life, code = 0, 0; c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			life = -1
		}
	}
	id := func(attempt int32) string { return fmt.Sprintf("simulated://%s-%s-%d", pod.UID, c.Name, attempt) }
	// A container uses half of what it requests, and no less than an idle program.
	requests := c.Resources.Requests
	started := &run{Run: engine.Run{ID: id(spec.Attempt), ImageID: c.Image, Began: time.Now()}, pod: pod.UID, use: host.Figures{
		CPUTime: time.Duration(max(requests.Cpu().MilliValue()/2, 1)) * time.Millisecond, Memory: max(requests.Memory().Value()/2, 8<<20),
	}}
	r.mu.Lock()
	defer r.mu.Unlock()
	if earlier := r.runs[started.ID]; earlier != nil {
		return earlier.Run, nil
	}
	delete(r.runs, id(spec.Attempt-1))
	if r.runs[started.ID] = started; life >= 0 {
		started.timer = time.AfterFunc(life, func() { r.endAll(code, func(other *run) bool { return other == started }) })
	}
	return started.Run, nil
}

// endAll ends the chosen runs that have not ended.
func (r *Runtime) endAll(code int32, chosen func(*run) bool) {
	exit := engine.Exit{Code: code, At: time.Now()}
	var followers []func(engine.Exit)
	r.mu.Lock()
	for _, run := range r.runs {
		if run.exit != nil || !chosen(run) {
			continue
		}
		if run.exit = &exit; run.timer != nil {
			run.timer.Stop()
		}
		if run.ended != nil {
			followers = append(followers, run.ended)
		}
	}
	r.mu.Unlock()
	for _, ended := range followers {
		ended(exit)
	}
}

// Follow implements engine.Runtime.
func (r *Runtime) Follow(_ context.Context, of engine.Run, ended func(engine.Exit)) {
	r.mu.Lock()
	exit := new(engine.Lost(time.Now()))
	if run := r.runs[of.ID]; run != nil {
		exit, run.ended = run.exit, ended
	}
	r.mu.Unlock()
	if exit != nil {
		ended(*exit)
	}
}

// Stop implements engine.Runtime.
func (r *Runtime) Stop(_ context.Context, of engine.Run, _ time.Duration) error {
	r.endAll(0, func(run *run) bool { return run.ID == of.ID })
	return nil
}

// Release implements engine.Runtime.
func (r *Runtime) Release(_ context.Context, pod types.UID) error {
	r.endAll(137, func(run *run) bool { return run.pod == pod })
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.hosts, pod)
	for id, run := range r.runs {
		if run.pod == pod {
			delete(r.runs, id)
		}
	}
	return nil
}

// Usage implements engine.Runtime.
func (r *Runtime) Usage(_ context.Context, of engine.Run) (host.Figures, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	run := r.runs[of.ID]
	if run == nil {
		return host.Figures{}, errNothingRuns
	}
	// The run's own CPUTime is what it uses in a second.
	return host.Figures{CPUTime: time.Duration(float64(run.use.CPUTime) * time.Since(run.Began).Seconds()), Memory: run.use.Memory}, nil
}

// Exec implements engine.Runtime.
func (*Runtime) Exec(context.Context, engine.Run, []string, host.Streams) (int, error) {
	return 0, errNothingRuns
}

// Attach implements engine.Runtime.
func (*Runtime) Attach(context.Context, engine.Run, host.Streams) error { return errNothingRuns }

// Dial implements engine.Runtime.
func (*Runtime) Dial(context.Context, *corev1.Pod, int32) (net.Conn, error) {
	return nil, errNothingRuns
}
