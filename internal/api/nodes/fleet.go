// Package nodes is the server's side of its nodes: the streams that lead to them (logs, exec, attach, port-forward and
// the proxies), the agents' tunnels and reports, the watch for silence, and the figures behind kubectl top.
//
// Reports and tunnels are in the memory of the replica that an agent talks to, and nowhere else. A replica that needs
// one asks the others. It writes only Nodes' status and their Leases.
package nodes

import (
	"context"
	"crypto/x509"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiserver/pkg/authentication/user"

	keelsonv1 "github.com/keelson-io/keelson/apis/keelson/v1"
	"github.com/keelson-io/keelson/internal/agent/pace"
	"github.com/keelson-io/keelson/internal/api/rest"
	"github.com/keelson-io/keelson/internal/guard/authz"
	"github.com/keelson-io/keelson/internal/guard/pki"
	"github.com/keelson-io/keelson/internal/tunnel"
	"github.com/keelson-io/keelson/kind"
)

// Config is what a Fleet needs of its server.
type Config struct {
	Service   *rest.Service
	Authority pki.Source
	// ClientCAs returns the authorities whose client certificates the server trusts, in PEM.
	ClientCAs func() []byte
	// Dialer returns the way to the addresses that a workspace's objects name.
	Dialer func(workspace int64) func(ctx context.Context, network, address string) (net.Conn, error)
	// Address is this replica's among those that Replicas returns.
	Address  netip.AddrPort
	Replicas func() []netip.AddrPort
	// Busy says how near the server is to its capacity, from 0 to 1.
	Busy          func() float64
	DisablePacing bool

	// KubeletCAs, if set, also vouch for the root workspace's kubelets. TrustAnyKubelet has none of those verified.
	KubeletCAs      *x509.CertPool
	TrustAnyKubelet bool
	Logger          *slog.Logger
}

// Fleet is the nodes of all workspaces, as one replica knows them. Its Config must be set before it serves or runs.
type Fleet struct {
	Config

	asNodeClient, asReplica identity
	toReplicas              *http.Transport
	serving                 struct {
		sync.Mutex
		*pki.Serving
	}

	// woken tells the monitor that there may be a node.
	woken chan struct{}

	mu    sync.Mutex
	nodes map[nodeID]*node
}

// New returns a Fleet that knows no node.
func New() *Fleet {
	f := &Fleet{
		woken:        make(chan struct{}, 1),
		asNodeClient: identity{user: authz.NodeClient},
		asReplica:    identity{user: replicaUser, groups: []string{user.SystemPrivilegedGroup}},
	}
	f.toReplicas = &http.Transport{DialTLSContext: f.dialReplica, MaxIdleConnsPerHost: 16, IdleConnTimeout: time.Minute}
	return f
}

type nodeID struct {
	workspace int64
	name      string
}

// node is what this replica holds of one. Fleet.mu guards it.
type node struct {
	// report never changes. The agent last sent or confirmed it at reported.
	report   *keelsonv1.NodeReport
	reported time.Time
	// inStep is the revision at which the Node was found to say what the report says.
	inStep int64

	tunnel *tunnel.Dialer
	opened time.Time

	// heard is the last sign of life by this replica's clock: a report, or a new version of the Lease. Time that is
	// excused moves it forward.
	heard time.Time
	lease int64
	// mourned is the revision at which the Node of a silent node was found to need no change.
	mourned int64
	// polled and swept are when the monitor last asked the node, and last looked at it.
	polled, swept time.Time
	// attended is set while a poll or a write of the monitor's is under way.
	attended bool
}

// with runs a function on a node's record, which it makes if there is none.
func (f *Fleet) with(id nodeID, use func(*node)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	n := f.nodes[id]
	if n == nil {
		if f.nodes == nil {
			f.nodes = map[nodeID]*node{}
		}
		n = new(node)
		f.nodes[id] = n
		f.wake()
	}
	use(n)
}

func (f *Fleet) advice() pace.Advice {
	if f.DisablePacing {
		return pace.Advice{Heartbeat: pace.Heartbeat}
	}
	f.mu.Lock()
	count := len(f.nodes)
	f.mu.Unlock()
	return pace.Advise(count, f.Busy())
}

// Extend gives Pods, Services and Nodes their streams, and has a kubelet's Lease wake the monitor.
func (f *Fleet) Extend(kinds []*kind.Kind) {
	upgrades, all := []string{"create", "get"}, []string{"create", "delete", "get", "patch", "update"}
	for _, k := range kinds {
		switch k.GroupResource().String() {
		case leases:
			k.Commit = func(c *kind.Call, _, _ kind.Object) error {
				if c.Namespace == corev1.NamespaceNodeLease {
					f.wake()
				}
				return nil
			}
		case "pods":
			k.Streams = []kind.Stream{
				{Name: "log", Verbs: []string{"get"}, Kind: "Pod", Serve: f.serveLog},
				{Name: "exec", Verbs: upgrades, Kind: "PodExecOptions", Options: execOptions, Serve: f.serveExec, NeedsCreate: true},
				{Name: "attach", Verbs: upgrades, Kind: "PodAttachOptions", Options: attachOptions, Serve: f.serveAttach, NeedsCreate: true},
				{
					Name: "portforward", Verbs: upgrades, Kind: "PodPortForwardOptions", Options: portForwardOptions,
					Serve: f.servePortForward, NeedsCreate: true,
				},
				{Name: "proxy", Verbs: all, Kind: "PodProxyOptions", Options: podProxyOptions, Serve: f.servePodProxy, Subpaths: true},
			}
		case "services":
			k.Streams = []kind.Stream{
				{Name: "proxy", Verbs: all, Kind: "ServiceProxyOptions", Options: serviceProxyOptions, Serve: f.serveServiceProxy, Subpaths: true},
			}
		case "nodes":
			k.Streams = []kind.Stream{
				{Name: "proxy", Verbs: all, Kind: "NodeProxyOptions", Options: nodeProxyOptions, Serve: f.serveNodeProxy, Subpaths: true},
				{Name: "report", Verbs: upgrades, Kind: "NodeReport", Serve: f.serveReport, Brief: true, Unlisted: true},
				{Name: "tunnel", Verbs: []string{"create"}, Kind: "Node", Serve: f.serveTunnel, Unlisted: true},
			}
		}
	}
}
