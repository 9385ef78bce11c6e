package keelson_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/api/catalog"
	"github.com/keelson-io/keelson/internal/api/rest"
	"github.com/keelson-io/keelson/internal/bootstrap"
	"github.com/keelson-io/keelson/internal/kinds"
	"github.com/keelson-io/keelson/internal/servertest"
	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/kind"
	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/memory"
)

// distantLog is one server's way to a log that others share. The tests on real stores are in e2e/faults.
type distantLog struct {
	storage.Log
	lag  time.Duration
	down atomic.Bool
	// appending, if set, is called before each Append.
	appending atomic.Pointer[func([]storage.Txn)]
}

func (*distantLog) Shared() bool { return true }

func (l *distantLog) reach(err error) error {
	if l.down.Load() {
		return fmt.Errorf("%w: no route to db.internal", storage.ErrUnavailable)
	}
	return err
}

func (l *distantLog) Head(ctx context.Context) (int64, error) {
	head, err := l.Log.Head(ctx)
	return head, l.reach(err)
}

func (l *distantLog) Snapshot(ctx context.Context, visit func(storage.Change) error) (int64, error) {
	if err := l.reach(nil); err != nil {
		return 0, err
	}
	return l.Log.Snapshot(ctx, visit)
}

func (l *distantLog) Follow(ctx context.Context, after int64) ([]storage.Change, error) {
	changes, err := l.Log.Follow(ctx, after)
	time.Sleep(l.lag)
	return changes, l.reach(err)
}

func (l *distantLog) Append(ctx context.Context, batch []storage.Txn) ([]storage.Result, error) {
	if hook := l.appending.Load(); hook != nil {
		(*hook)(batch)
	}
	if err := l.reach(nil); err != nil {
		return nil, err
	}
	return l.Log.Append(ctx, batch)
}

func awaitCode(t *testing.T, s *servertest.Server, code int, path string) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); s.Do("GET", path, "").Code != code; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Must(code, "GET", path, "")
		}
	}
}

const defaultMaps = "/api/v1/namespaces/default/configmaps"

func named(name string) string { return fmt.Sprintf(`{"metadata":{"name":%q}}`, name) }

func TestAReplicaThatLagsServesThePresent(t *testing.T) {
	log, none := memory.New(), []string{"none"}
	first := servertest.Start(t, keelson.Config{Storage: &distantLog{Log: log}, Controllers: none})
	slow := servertest.Start(t, keelson.Config{Storage: &distantLog{Log: log, lag: 20 * time.Millisecond}, Controllers: none})

	first.Must(201, "POST", defaultMaps, named("a"))
	slow.Must(200, "GET", defaultMaps+"/a", "")
	first.Must(200, "DELETE", defaultMaps+"/a", "")
	slow.Must(201, "POST", defaultMaps, named("a"))
	changed := first.Must(200, "PUT", defaultMaps+"/a", `{"metadata":{"name":"a"},"data":{"k":"1"}}`)
	slow.Must(200, "PUT", defaultMaps+"/a", strings.Replace(string(changed.Body), `"1"`, `"2"`, 1))

	const bindings = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings"
	first.Must(201, "POST", bindings, `{"metadata":{"name":"ann"},"roleRef":{"kind":"ClusterRole","name":"cluster-admin"},
		"subjects":[{"kind":"User","name":"ann"}]}`)
	slow.Must(200, "GET", defaultMaps, "", "Impersonate-User: ann")
	first.Must(200, "DELETE", bindings+"/ann", "")
	slow.Must(403, "GET", defaultMaps+"?resourceVersion=0", "", "Impersonate-User: ann")
}

func TestAReplicaWithoutItsStoreIsUnreadyAndComesBack(t *testing.T) {
	log := &distantLog{Log: memory.New()}
	s := servertest.Start(t, keelson.Config{Storage: log, Controllers: []string{"none"}})
	s.Must(201, "POST", defaultMaps, named("a"))

	log.down.Store(true)
	for path, code := range map[string]int{
		"/readyz": 503, defaultMaps: 503, defaultMaps + "/a": 503, defaultMaps + "?watch=1&resourceVersion=0": 503, "/apis": 503,
		"/livez": 200, "/version": 200, "/metrics": 200, defaultMaps + "?resourceVersion=0": 200,
	} {
		s.Must(code, "GET", path, "")
	}
	if refusal := s.Must(503, "POST", defaultMaps, named("a")); strings.Contains(string(refusal.Body), "db.internal") {
		t.Errorf("an answer before authentication names the store: %s", refusal.Body)
	}

	log.down.Store(false)
	awaitCode(t, s, http.StatusOK, "/readyz")
	s.Must(201, "POST", defaultMaps, named("b"))
}

func TestReplicasThatStartAtOnceAgree(t *testing.T) {
	log := memory.New()
	servers := make([]*keelson.Server, 3)
	var starting sync.WaitGroup
	for i := range servers {
		starting.Go(func() {
			var err error
			if servers[i], err = keelson.Start(t.Context(), keelson.Config{
				Storage: &distantLog{Log: log, lag: time.Millisecond}, Controllers: []string{"none"}, Logger: slog.New(slog.DiscardHandler),
				ServiceRanges: []netip.Prefix{netip.MustParsePrefix(fmt.Sprintf("10.%d.0.0/16", i))},
			}); err != nil {
				t.Error(err)
			} else {
				t.Cleanup(func() { _ = servers[i].Stop() })
			}
		})
	}
	if starting.Wait(); t.Failed() {
		return
	}
	for _, other := range servers[1:] {
		if !slices.Equal(other.RESTConfig().CAData, servers[0].RESTConfig().CAData) {
			t.Error("two replicas have different authorities")
		}
	}
	s := servertest.Start(t, keelson.Config{Storage: &distantLog{Log: log}, Controllers: []string{"none"}})
	cidr := s.Must(200, "GET", "/apis/networking.k8s.io/v1/servicecidrs/kubernetes", "").At("spec.cidrs.0")
	address := s.Must(200, "GET", "/api/v1/namespaces/default/services/kubernetes", "").At("spec.clusterIP")
	if netip.MustParsePrefix(cidr).Addr().Next().String() != address {
		t.Errorf("the kubernetes Service has the address %s, and its range is %s", address, cidr)
	}
}

// advertiser is as much of a replica as keeps the endpoints. Its address is only ever data.
func advertiser(t *testing.T, log storage.Log, address string) (service *rest.Service, leave func()) {
	logger := slog.New(slog.NewTextHandler(t.Output(), nil))
	store, err := state.Open(t.Context(), log, logger, state.Options{})
	if err != nil {
		t.Fatal(err)
	}
	var running, advertising sync.WaitGroup
	t.Cleanup(running.Wait)
	t.Cleanup(advertising.Wait)
	running.Go(func() { _ = store.Run(t.Context()) })
	service = &rest.Service{Store: store, Catalogs: catalog.NewSource(kinds.All(kinds.Options{}), nil, state.NewCache(1<<20))}
	ranges := []netip.Prefix{netip.MustParsePrefix("10.96.0.0/12")}
	cluster := bootstrap.Cluster{ServiceRanges: ranges, Address: netip.MustParseAddrPort(address)}
	if err := bootstrap.Objects(t.Context(), service, cluster, logger); err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	advertising.Go(func() { _ = bootstrap.Advertise(ctx, service, cluster.Address, logger) })
	return service, func() {
		stop()
		advertising.Wait()
	}
}

func TestTheEndpointsFollowTheReplicas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const slicesResource = "endpointslices.discovery.k8s.io"
		log := memory.New()
		stayer, _ := advertiser(t, &distantLog{Log: log}, "192.0.2.2:6443")
		expect := func(after time.Duration, want string) (revision int64) {
			t.Helper()
			time.Sleep(after)
			root := stayer.Reader(0)
			found, err := kind.List[*discoveryv1.EndpointSlice](root, slicesResource, "default")
			var got []string
			for _, slice := range found {
				for _, endpoint := range slice.Endpoints {
					got = append(got, fmt.Sprint(endpoint.Addresses[0], " ", *slice.Ports[0].Port))
				}
			}
			if err != nil || strings.Join(got, ", ") != want {
				t.Errorf("the endpoints are %q, %v; want %q", got, err, want)
			}
			return max(root.Revision(slicesResource), root.Revision("endpoints"))
		}
		doomed := &distantLog{Log: log}
		advertiser(t, doomed, "192.0.2.1:6443")
		_, leave := advertiser(t, &distantLog{Log: log}, "[2001:db8::1]:7443")

		const all = "192.0.2.1 6443, 192.0.2.2 6443, 2001:db8::1 7443"
		if settled, later := expect(5*time.Second, all), expect(2*time.Minute, all); later != settled {
			t.Error("the endpoints were written again while nothing changed")
		}
		leave()
		expect(time.Second, "192.0.2.1 6443, 192.0.2.2 6443")
		doomed.down.Store(true)
		expect(45*time.Second, "192.0.2.2 6443")
		doomed.down.Store(false)
		expect(5*time.Second, "192.0.2.1 6443, 192.0.2.2 6443")
	})
}
