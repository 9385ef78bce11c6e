package presence

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	keelsonv1 "github.com/keelson-io/keelson/apis/keelson/v1"
	"github.com/keelson-io/keelson/internal/agent/host"
)

const (
	// A figure has changed once it is off by both a share of what was last reported and an amount.
	cpuShare, cpuAmount       = 0.10, 10e6
	memoryShare, memoryAmount = 0.05, 4 << 20

	// sharedFor is how long one measurement serves all who ask, and so the shortest window of a rate.
	sharedFor = time.Second
	// hostTimeout keeps a runtime that hangs from silencing the node.
	hostTimeout = 5 * time.Second
	// A node is under pressure with less memory left than this, and until it has twice as much again.
	memoryReserve = 100 << 20
)

// reports knows what there is to say about a node. It is safe for concurrent use.
type reports struct {
	host       host.Host
	mode       keelsonv1.StatusMode
	registered corev1.NodeStatus
	port       int32

	measuring sync.Mutex
	// rates is of the time between the last two samples, and nil before there are two.
	sample    host.Usage
	sampled   time.Time
	sampleErr error
	rates     *keelsonv1.NodeUsage

	mu        sync.Mutex
	condition condition
	// current never changes: a change makes a new one.
	current *keelsonv1.NodeReport
}

// condition is all that can change in a node's status while its agent runs.
type condition struct {
	unready  string
	pressure bool
}

func (r *reports) measure(ctx context.Context) (host.Usage, error) {
	r.measuring.Lock()
	defer r.measuring.Unlock()
	if time.Since(r.sampled) < sharedFor {
		return r.sample, r.sampleErr
	}
	// Others share the outcome, so it must not depend on the patience of this caller.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), hostTimeout)
	defer cancel()
	sample, err := r.host.Usage(ctx)
	if err != nil {
		sample = host.Usage{}
	}
	r.rates = rates(r.sample, sample)
	r.sample, r.sampled, r.sampleErr = sample, time.Now(), err
	return sample, err
}

// exact returns nil for a node that cannot measure. Its Health says whether that matters.
func (r *reports) exact(ctx context.Context) *keelsonv1.NodeUsage {
	_, _ = r.measure(ctx)
	r.measuring.Lock()
	defer r.measuring.Unlock()
	return r.rates
}

// rates leaves out a container that one of the samples lacks, or that has restarted in between.
func rates(before, after host.Usage) *keelsonv1.NodeUsage {
	window := after.Time.Sub(before.Time)
	if before.Time.IsZero() || window <= 0 {
		return nil
	}
	figures := func(before, after host.Figures) keelsonv1.Figures {
		used := max(after.CPUTime-before.CPUTime, 0)
		return keelsonv1.Figures{Nanocores: int64(float64(used) / window.Seconds()), MemoryBytes: after.Memory}
	}
	type container struct{ pod, name string }
	earlier := map[container]host.Figures{}
	for _, pod := range before.Pods {
		for _, c := range pod.Containers {
			earlier[container{string(pod.UID), c.Name}] = c.Figures
		}
	}
	usage := &keelsonv1.NodeUsage{Window: metav1.Duration{Duration: window.Round(time.Millisecond)}, Figures: figures(before.Node, after.Node)}
	for _, pod := range after.Pods {
		for _, c := range pod.Containers {
			if was, ran := earlier[container{string(pod.UID), c.Name}]; ran && was.CPUTime <= c.CPUTime {
				usage.Containers = append(usage.Containers,
					keelsonv1.ContainerUsage{Namespace: pod.Namespace, Pod: pod.Name, Name: c.Name, Figures: figures(was, c.Figures)})
			}
		}
	}
	slices.SortFunc(usage.Containers, compareNames)
	return usage
}

func compareNames(a, b keelsonv1.ContainerUsage) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Pod, b.Pod), cmp.Compare(a.Name, b.Name))
}

// alike reports whether what was said is still close enough. Comparing with that, and not with the last sample, keeps
// a slow drift from passing unseen.
func alike(said, now *keelsonv1.NodeUsage) bool {
	if said == nil || now == nil {
		return said == now
	}
	near := func(said, now int64, share, amount float64) bool {
		return float64(max(said-now, now-said)) <= max(share*float64(said), amount)
	}
	same := func(said, now keelsonv1.Figures) bool {
		return near(said.Nanocores, now.Nanocores, cpuShare, cpuAmount) && near(said.MemoryBytes, now.MemoryBytes, memoryShare, memoryAmount)
	}
	return same(said.Figures, now.Figures) && slices.EqualFunc(said.Containers, now.Containers, func(a, b keelsonv1.ContainerUsage) bool {
		return compareNames(a, b) == 0 && same(a.Figures, b.Figures)
	})
}

// depth is how closely refresh looks.
type depth int

const (
	health depth = iota
	significantFigures
	exactFigures
)

// refresh returns the same report as before, unless there is something new to say.
func (r *reports) refresh(ctx context.Context, d depth) *keelsonv1.NodeReport {
	r.mu.Lock()
	defer r.mu.Unlock()
	var usage *keelsonv1.NodeUsage
	if r.current != nil {
		usage = r.current.Usage
	}
	if d != health || usage == nil {
		if exact := r.exact(ctx); d == exactFigures || !alike(usage, exact) {
			usage = exact
		}
	}

	var now condition
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), hostTimeout)
	defer cancel()
	if err := r.host.Health(ctx); err != nil {
		now.unready = fmt.Sprintf("%.1000s", err)
	}
	if capacity := r.registered.Capacity.Memory().Value(); usage != nil && capacity > 0 {
		left := capacity - usage.MemoryBytes
		now.pressure = left < memoryReserve || r.condition.pressure && left < 2*memoryReserve
	}
	if r.current == nil || now != r.condition || usage != r.current.Usage {
		r.condition = now
		r.current = &keelsonv1.NodeReport{
			TypeMeta: metav1.TypeMeta{Kind: "NodeReport", APIVersion: keelsonv1.GroupVersion().String()},
			Edition:  rand.Text()[:12], Mode: r.mode, Status: r.status(), Usage: usage,
		}
	}
	return r.current
}

// status has no times: the server's clock gives them.
func (r *reports) status() *corev1.NodeStatus {
	ready := corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "AgentReady", Message: "the agent can run Pods"}
	if r.condition.unready != "" {
		ready.Status, ready.Reason, ready.Message = corev1.ConditionFalse, "RuntimeNotReady", r.condition.unready
	}
	memory := corev1.NodeCondition{Type: corev1.NodeMemoryPressure, Status: corev1.ConditionFalse, Reason: "SufficientMemory"}
	if r.condition.pressure {
		memory.Status, memory.Reason = corev1.ConditionTrue, "InsufficientMemory"
	}
	status := r.registered
	status.Conditions, status.DaemonEndpoints.KubeletEndpoint.Port = []corev1.NodeCondition{memory, ready}, r.port
	return &status
}
