package nodes

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"

	keelsonv1 "github.com/keelson-io/keelson/apis/keelson/v1"
	"github.com/keelson-io/keelson/internal/api/catalog"
	"github.com/keelson-io/keelson/internal/api/rest"
	"github.com/keelson-io/keelson/internal/kinds"
	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/internal/testenv"
	"github.com/keelson-io/keelson/kind"
	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/memory"
)

// bubble is a store and a fleet with no network, so that a test owns the clock.
type bubble struct {
	*Fleet
	t    *testing.T
	log  *fickleLog
	busy atomic.Int32 // in percent
	stop func()
}

type fickleLog struct {
	storage.Log
	away, slow atomic.Bool
}

func (l *fickleLog) Head(ctx context.Context) (int64, error) {
	if l.away.Load() {
		return 0, storage.ErrUnavailable
	}
	if l.slow.Load() {
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
		}
	}
	return l.Log.Head(ctx)
}

func newBubble(t *testing.T) *bubble {
	b, logger := &bubble{Fleet: New(), t: t, log: &fickleLog{Log: memory.New()}}, slog.New(slog.DiscardHandler)
	store, err := state.Open(t.Context(), b.log, logger, state.Options{})
	testenv.Must(t, err)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { _ = store.Run(t.Context()) })
	served := kinds.All(kinds.Options{})
	b.Extend(served)
	b.Config = Config{
		Service:  &rest.Service{Store: store, Catalogs: catalog.NewSource(served, nil, state.NewCache(1<<20))},
		Replicas: func() []netip.AddrPort { return nil }, Busy: func() float64 { return float64(b.busy.Load()) / 100 }, Logger: logger,
	}
	b.create("test", "namespaces", "", `{"metadata":{"name":"kube-node-lease"}}`)
	b.stop = b.run(b.Fleet)
	return b
}

func (b *bubble) run(f *Fleet) (stop func()) {
	ctx, cancel := context.WithCancel(b.t.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = f.Run(ctx) })
	b.t.Cleanup(running.Wait)
	synctest.Wait()
	return func() {
		cancel()
		running.Wait()
	}
}

func (b *bubble) create(program, resource, namespace, body string) {
	_, err := b.Service.Do(b.t.Context(), &rest.Request{
		Endpoint: b.Service.Reader(0).Catalog.Stored(resource), Verb: "create", Namespace: namespace, Body: []byte(body),
		User: &user.DefaultInfo{Name: "test"}, UserAgent: program,
	})
	testenv.Must(b.t, err)
}

func (b *bubble) addNode(name, labels string) {
	b.create("test", "nodes", "", fmt.Sprintf(`{"metadata":{"name":%q,"labels":{%s}},"status":{"conditions":[{"type":"Ready","status":"True"}],
		"addresses":[{"type":"Hostname","address":%[1]q}],"daemonEndpoints":{"kubeletEndpoint":{"Port":1}}}}`, name, labels))
}

func (b *bubble) beat(whole bool) {
	const name = "a"
	report := &keelsonv1.NodeReport{Edition: "1"}
	if whole {
		report.Mode, report.Status = keelsonv1.StatusPush, &corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: "Ready", Status: "True"}}}
	}
	_, err := b.accept(b.t.Context(), nil, nodeID{name: name}, report)
	testenv.Must(b.t, err)
}

func (b *bubble) after(wait time.Duration, want string) {
	b.t.Helper()
	time.Sleep(wait)
	synctest.Wait()
	nodes, err := kind.List[*corev1.Node](b.Service.Reader(0), "nodes", "")
	var got []string
	for _, node := range nodes {
		got = append(got, fmt.Sprint(node.Name, "=", node.Status.Conditions[0].Status))
	}
	if strings.Join(got, " ") != want || err != nil {
		b.t.Fatalf("the nodes are %v (%v), want %s", got, err, want)
	}
}

func TestOnlyANodeThatSomethingRunsTurnsUnknown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBubble(t)
		b.addNode("bare", "")
		for _, program := range []string{"kubelet", "simulator"} {
			b.addNode(program, "")
			b.create(program+"/v1", leases, corev1.NamespaceNodeLease, fmt.Sprintf(`{"metadata":{"name":%q},"spec":{"holderIdentity":%[1]q}}`, program))
		}
		b.after(grace-time.Second, "bare=True kubelet=True simulator=True")
		b.after(3*time.Second, "bare=True kubelet=Unknown simulator=True")
		b.after(2*grace, "bare=True kubelet=Unknown simulator=True")
	})
}

func TestAHeartbeatWritesOnlyTheLeaseUntilItEndsASilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBubble(t)
		b.addNode("a", "")
		b.beat(true)
		revision := b.Service.Reader(0).Revision("nodes")
		for range 10 {
			b.after(20*time.Second, "a=True")
			b.beat(false)
		}
		if b.Service.Reader(0).Revision("nodes") != revision {
			t.Error("a heartbeat has changed the Node")
		}
		b.after(grace+2*time.Second, "a=Unknown")
		b.beat(false)
		b.after(0, "a=True")
	})
}

func TestNoNodeTurnsUnknownBecauseTheServerOrItsStoreWasAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBubble(t)
		b.addNode("a", "")
		b.beat(true)
		b.after(30*time.Second, "a=True")
		b.log.away.Store(true)
		b.after(5*time.Minute, "a=True")
		b.log.away.Store(false)
		b.after(grace-5*time.Second, "a=True")

		b.stop()
		time.Sleep(time.Hour)
		restarted := New()
		restarted.Config = b.Config
		b.run(restarted)
		b.after(grace-time.Second, "a=True")
		b.after(3*time.Second, "a=Unknown")
	})
}

func TestASaturatedServerIsSlowToBlameANode(t *testing.T) {
	for name, saturate := range map[string]func(*bubble){
		"busy": func(b *bubble) { b.busy.Store(60) },
		"late": func(b *bubble) { b.log.slow.Store(true) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				b := newBubble(t)
				b.addNode("a", "")
				b.beat(true)
				b.after(grace/2, "a=True")
				saturate(b)
				b.after(saturatedGrace*4/10, "a=True")
				b.after(saturatedGrace*2/10, "a=Unknown")
			})
		})
	}
}

func TestANodeThatCallsWhileItWaitsToBeMarkedIsNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBubble(t)
		b.addNode("a", "")
		b.beat(true)
		m := &monitor{Fleet: b.Fleet, writes: make(chan struct{}, 1)}
		testenv.Must(t, m.mourn(t.Context(), nodeID{name: "a"}))
		b.after(0, "a=True")
		b.after(grace+2*time.Second, "a=Unknown")
	})
}

func TestReplicasShareThePollingAndStandInForEachOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const nodes = 60
		b := newBubble(t)
		b.stop()
		for i := range nodes {
			b.addNode(fmt.Sprint("n", i), `"keelson.dev/status-mode":"poll"`)
		}
		replicas := []netip.AddrPort{netip.MustParseAddrPort("192.0.2.1:1"), netip.MustParseAddrPort("192.0.2.2:1")}
		var mu sync.Mutex
		polled := map[string][]int{}
		for i, address := range replicas {
			f := New()
			f.Config = b.Config
			f.Address, f.Replicas = address, func() []netip.AddrPort { return append([]netip.AddrPort{}, replicas...) }
			f.toReplicas.DialTLSContext = func(context.Context, string, string) (net.Conn, error) { return nil, errors.New("no network") }
			f.Dialer = func(int64) func(context.Context, string, string) (net.Conn, error) {
				return func(_ context.Context, _, node string) (net.Conn, error) {
					mu.Lock()
					defer mu.Unlock()
					polled[node] = append(polled[node], i)
					return nil, errors.New("no network")
				}
			}
			b.run(f)
		}
		shares := func(after time.Duration) (shares [2]int) {
			time.Sleep(after)
			synctest.Wait()
			mu.Lock()
			defer mu.Unlock()
			for _, pollers := range polled {
				var by [2]int
				for _, i := range pollers {
					by[i] = 1
				}
				shares[0], shares[1] = shares[0]+by[0], shares[1]+by[1]
			}
			return shares
		}
		if got := shares(19 * time.Second); got[0]+got[1] != nodes || min(got[0], got[1]) < nodes/4 {
			t.Errorf("the replicas poll %v of %d nodes", got, nodes)
		}
		if got := shares(2 * time.Second); got != [2]int{nodes, nodes} {
			t.Errorf("once the nodes are overdue, the replicas poll %v", got)
		}
	})
}

func TestAReportLeavesWhatOthersHaveAddedToANode(t *testing.T) {
	status := corev1.NodeStatus{
		Capacity: corev1.ResourceList{"example.com/dongle": {}},
		Conditions: []corev1.NodeCondition{
			{Type: "KernelDeadlock", Status: "False"}, {Type: "DiskPressure", Status: "Unknown", Reason: reasonNeverTold},
			{Type: "Ready", Status: "Unknown", Reason: reasonSilent},
		},
	}
	merge(&status, &corev1.NodeStatus{Capacity: corev1.ResourceList{"cpu": {}}, Conditions: []corev1.NodeCondition{{Type: "Ready", Status: "True"}}}, metav1.Now())
	if c := status.Conditions; len(status.Capacity) != 2 || len(c) != 2 || c[0].Type != "KernelDeadlock" || c[1].Status != "True" {
		t.Errorf("the status is %v", status)
	}
}

func FuzzAReportIsWholeOrAHeartbeatOrRefused(f *testing.F) {
	f.Add([]byte(`{"edition":"a","mode":"push","status":{},"age":"1s","tunnel":{}}`))
	f.Add([]byte(`{"edition":"a","mode":"x\u001b","status":{}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := readReport(bytes.NewReader(data))
		if err == nil && (r.Edition == "" || r.Age != nil || r.Tunnel != nil || r.Status != nil && !slices.Contains([]keelsonv1.StatusMode{"", "push", "poll", "both"}, r.Mode)) {
			t.Errorf("%q gives %v", data, r)
		}
	})
}

func FuzzAMessageHasAChannelOrNoData(f *testing.F) {
	f.Add([]byte("0aGk="), true)
	f.Add([]byte{endOfChannel, 0}, false)
	f.Fuzz(func(t *testing.T, message []byte, text bool) {
		if channel, data, err := parseMessage(message, text); err == nil && (channel > endOfChannel || len(data) > max(len(message)-1, 0)) {
			t.Errorf("%q gives %d and %q", message, channel, data)
		}
	})
}
