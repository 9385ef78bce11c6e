package nodes

import (
	"context"
	"fmt"
	"hash/fnv"
	"math"
	"math/rand/v2"
	"net/netip"
	"runtime"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"

	keelsonv1 "github.com/keelson-io/keelson/apis/keelson/v1"
	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/internal/tunnel"
	"github.com/keelson-io/keelson/storage"
)

const (
	// grace is how long a node may be silent, as with the controller manager.
	grace = 50 * time.Second

	sweepPeriod = time.Second
	// replicaPeriod is how often a replica that knows of no node looks whether another has been called by one.
	replicaPeriod = 10 * time.Second
	// absence is the gap between two sweeps that shows that it was the server that was away.
	absence = 10 * time.Second
	// A server is saturated from this share of its capacity, which is all that flow control may leave to waiting requests,
	// or if a sweep is this late, which shows what others take of the machine and the store.
	saturation = 0.5
	lateSweep  = 200 * time.Millisecond
	// saturatedGrace is the grace while heartbeats may be waiting for the server. Dead nodes are still found in the end.
	saturatedGrace = 10 * grace
	// maxWrites is how many silent nodes are marked at once.
	maxWrites = 8
)

// monitor polls the nodes that ask for it, and marks those that are silent. Every replica has one, and they need no
// leader: each goes by its own clock and by the Leases, and a second mark changes nothing.
type monitor struct {
	*Fleet
	errands sync.WaitGroup
	writes  chan struct{}
	// swept is the last time that the server was known to be there.
	swept time.Time
}

// excused returns how much of the time since the last sweep does not count as silence, because the fault may be the server's.
func (m *monitor) excused(now time.Time) time.Duration {
	switch passed := now.Sub(m.swept); {
	case passed > absence:
		return math.MaxInt64
	case passed > sweepPeriod+lateSweep || m.Busy() >= saturation:
		return passed - passed/(saturatedGrace/grace)
	}
	return 0
}

// Run watches over the nodes until ctx ends. While there are none it sleeps.
func (f *Fleet) Run(ctx context.Context) error {
	m := &monitor{Fleet: f, writes: make(chan struct{}, maxWrites)}
	defer f.toReplicas.CloseIdleConnections()
	defer m.errands.Wait()
	for {
		var next <-chan time.Time
		woken := f.woken
		if m.sweep(ctx, time.Now()) {
			next, woken = time.After(sweepPeriod), nil
		} else if f.Service.Store.Shared() {
			next = time.After(replicaPeriod)
		}
		select {
		case <-next:
			// A timer's goroutine jumps the queue that requests wait in, and would be on time whatever its length.
			runtime.Gosched()
		case <-woken:
			// The write that woke it has yet to be stored.
			select {
			case <-time.After(sweepPeriod):
			case <-ctx.Done():
			}
		case <-ctx.Done():
			return nil
		}
	}
}

func (f *Fleet) wake() {
	select {
	case f.woken <- struct{}{}:
	default:
	}
}

// sweep looks at every node once, and reports whether there is any.
func (m *monitor) sweep(ctx context.Context, now time.Time) bool {
	view, replicas, interval := m.Service.Store.View(), m.Replicas(), m.advice().Heartbeat
	excused := m.excused(now)
	for workspace := range view.Workspaces("nodes") {
		leaseKey := storage.Key{Scope: storage.Scope{Workspace: workspace, Resource: leases}, Namespace: corev1.NamespaceNodeLease}
		for stored := range view.Collection(nodeID{workspace: workspace}.key().Scope).From("", "") {
			leaseKey.Name = stored.Name
			id, lease, mode := nodeID{workspace, stored.Name}, view.Get(leaseKey), modeOf(stored)
			if lease == nil && mode == "" {
				continue
			}
			m.with(id, func(n *node) {
				n.note(lease, now, excused, interval)
				switch silent := now.Sub(n.heard); {
				case n.attended:
				case silent >= grace && n.mourned != stored.Revision:
					m.attend(n, func() error { return m.mourn(ctx, id) })
				case mode != keelsonv1.StatusPoll && mode != keelsonv1.StatusBoth || now.Sub(n.polled) < interval:
				case silent >= pollAfter(mode, m.owns(id, replicas), interval):
					n.polled = now
					m.attend(n, func() error {
						_, err := m.poll(ctx, id)
						return err
					})
				}
			})
		}
	}
	if !m.forget(now) {
		return false
	}
	if m.hasStore(ctx) {
		m.swept = now
	}
	return true
}

// note takes in what a sweep sees of a node.
func (n *node) note(lease *state.Object, now time.Time, excused, interval time.Duration) {
	if lease != nil && lease.Revision != n.lease {
		n.lease, n.heard = lease.Revision, now
	}
	if n.swept = now; n.heard.IsZero() || now.Sub(n.heard) <= excused {
		n.heard = now
	} else {
		n.heard = n.heard.Add(excused)
	}
	if n.polled.IsZero() {
		n.polled = now.Add(-rand.N(interval))
	}
}

// hasStore reports whether the server can take heartbeats.
func (f *Fleet) hasStore(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, absence)
	defer cancel()
	return f.Service.Store.For(leases).Ping(ctx) == nil && f.Service.Store.Sync(ctx) == nil
}

// pollAfter returns the silence after which a replica polls a node. The others stand in for an owner that fails.
func pollAfter(mode keelsonv1.StatusMode, owner bool, interval time.Duration) time.Duration {
	switch {
	case !owner:
		return 2 * interval
	case mode == keelsonv1.StatusBoth:
		return interval * 3 / 2
	}
	return 0
}

// owns shares the nodes by rendezvous hashing, so that a replica's coming or going moves only its own share.
func (f *Fleet) owns(id nodeID, replicas []netip.AddrPort) bool {
	weight := func(replica netip.AddrPort) uint64 {
		hash := fnv.New64a()
		_, _ = fmt.Fprint(hash, replica, id.workspace, id.name)
		return rand.NewPCG(hash.Sum64(), 0).Uint64() // FNV alone mixes too little.
	}
	return !slices.ContainsFunc(replicas, func(other netip.AddrPort) bool { return weight(other) > weight(f.Address) })
}

// attend is called with Fleet.mu held. A node has one errand at a time, and so a dead one delays no other.
func (m *monitor) attend(n *node, errand func() error) {
	n.attended = true
	m.errands.Go(func() {
		if err := errand(); err != nil {
			m.Logger.Debug("a node could not be polled, or marked as silent", "error", err)
		}
		m.mu.Lock()
		defer m.mu.Unlock()
		n.attended = false
	})
}

// forget drops the records that a sweep has passed over, closes the tunnels of Nodes that are gone, and reports whether
// any record is left.
func (m *monitor) forget(now time.Time) bool {
	var orphans []*tunnel.Dialer
	m.mu.Lock()
	view := m.Service.Store.View()
	for id, n := range m.nodes {
		if n.swept.Equal(now) || view.Get(id.key()) != nil && (n.tunnel != nil || n.report != nil) {
			continue
		}
		if delete(m.nodes, id); n.tunnel != nil {
			orphans = append(orphans, n.tunnel)
		}
	}
	left := len(m.nodes) > 0
	m.mu.Unlock()
	for _, orphan := range orphans {
		orphan.Close()
	}
	return left
}

// mourn marks a silent node Unknown, if an agent or a kubelet runs it. Tests and simulators make Nodes that no one does.
func (m *monitor) mourn(ctx context.Context, id nodeID) error {
	m.writes <- struct{}{}
	defer func() { <-m.writes }()
	r := id.request("update", nil)
	r.User, r.UserAgent, r.Exempt = &user.DefaultInfo{Name: user.APIServerUser, Groups: []string{user.SystemPrivilegedGroup}}, "keelson", true
	var silent bool
	revision, err := m.editNode(ctx, r, func(node *corev1.Node) {
		// It may have called while others were being marked.
		if silent = m.isSilent(id); !silent || node.Labels[keelsonv1.StatusModeLabel] == "" && !m.hasKubelet(id) {
			return
		}
		for _, c := range node.Status.Conditions {
			if c.Status != corev1.ConditionUnknown && (c.Type == corev1.NodeReady || c.Type == corev1.NodeMemoryPressure ||
				c.Type == corev1.NodeDiskPressure || c.Type == corev1.NodePIDPressure) {
				c.Status, c.Reason, c.Message = corev1.ConditionUnknown, reasonSilent, "The node has stopped reporting."
				setCondition(&node.Status, c, metav1.Now())
			}
		}
	})
	if err == nil && silent {
		m.with(id, func(n *node) { n.mourned = revision })
	}
	return err
}

func (f *Fleet) isSilent(id nodeID) (silent bool) {
	f.with(id, func(n *node) { silent = time.Since(n.heard) >= grace })
	return silent
}

func (f *Fleet) hasKubelet(id nodeID) bool {
	lease, err := f.Service.Reader(id.workspace).Get(leases, corev1.NamespaceNodeLease, id.name)
	return err == nil && slices.ContainsFunc(lease.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool { return e.Manager == "kubelet" })
}
