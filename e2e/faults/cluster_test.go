//go:build scenario

package faults

import (
	"context"
	"crypto/tls"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"

	"github.com/keelson-io/keelson/internal/launch"
	"github.com/keelson-io/keelson/internal/servertest"
	"github.com/keelson-io/keelson/internal/testenv"
	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/etcd"
	"github.com/keelson-io/keelson/storage/postgres"
	"github.com/keelson-io/keelson/storage/sqlite"
)

// store is a running store. SQLite's has no servers.
type store struct {
	servers []*launch.Service
	// url returns the value of --storage that reaches the servers at the given addresses.
	url     func(addresses ...string) string
	restart func(context.Context) error
	etcd    *launch.Etcd
}

func startStore(t *testing.T, name string, etcdMembers int) *store {
	switch name {
	case "postgres":
		server, err := launch.StartPostgres(t.Context())
		testenv.Must(t, err)
		t.Cleanup(server.Close)
		url, err := server.NewDatabase(t.Context())
		testenv.Must(t, err)
		return &store{
			servers: []*launch.Service{&server.Service}, restart: server.Restart,
			url: func(addresses ...string) string { return server.Via(addresses[0], url) },
		}
	case "etcd":
		members, err := launch.StartEtcd(t.Context(), launch.EtcdOptions{Members: etcdMembers})
		testenv.Must(t, err)
		t.Cleanup(members.Close)
		return &store{
			servers: members.Members, restart: members.Restart, etcd: members,
			url: func(addresses ...string) string { return members.URL("keelson", addresses...) },
		}
	}
	return &store{url: func(...string) string { return "sqlite" }}
}

func (s *store) shared() bool { return len(s.servers) > 0 }

func (s *store) addresses() (all []string) {
	for _, server := range s.servers {
		all = append(all, server.Address)
	}
	return all
}

func openLog(ctx context.Context, url, dataDir string) (storage.Log, error) {
	switch scheme, _, _ := strings.Cut(url, ":"); scheme {
	case "postgres":
		return postgres.Open(ctx, url, postgres.Options{})
	case "etcd":
		return etcd.Open(ctx, url, etcd.Options{})
	}
	return sqlite.Open(ctx, filepath.Join(dataDir, "keelson.db"))
}

// cluster is the replicas on one store.
type cluster struct {
	t        *testing.T
	store    *store
	program  string
	replicas []*replica
}

// replica is a server, across its restarts.
type replica struct {
	dataDir string
	flags   []string
	// links carry its connections to the store's servers. With SQLite one carries those of its clients.
	links []*launch.Proxy
	runs  []*launch.Server
	// reach is how clients get to the present run.
	reach atomic.Pointer[reach]
}

type reach struct {
	url    string
	client *http.Client
}

// startCluster starts a replica for each list of flags, all at once on the empty store.
func startCluster(t *testing.T, s *store, program string, flags ...[]string) *cluster {
	c := &cluster{t: t, store: s, program: program}
	for _, own := range flags {
		r := &replica{dataDir: t.TempDir()}
		var via []string
		for _, address := range s.addresses() {
			link, err := launch.NewProxy(address)
			testenv.Must(t, err)
			r.links, via = append(r.links, link), append(via, link.Address)
		}
		r.flags = append([]string{"--storage", s.url(via...)}, own...)
		c.replicas = append(c.replicas, r)
	}
	t.Cleanup(c.close)
	var starting errgroup.Group
	for _, r := range c.replicas {
		starting.Go(func() error { return c.start(r) })
	}
	testenv.Must(t, starting.Wait())
	return c
}

func (c *cluster) start(r *replica) error {
	server, err := launch.Keelson(c.t.Context(), c.program, r.dataDir, r.flags...)
	if err != nil {
		return err
	}
	r.runs = append(r.runs, server)
	url := server.Config.Host
	if !c.store.shared() {
		link, err := launch.NewProxy(strings.TrimPrefix(url, "https://"))
		if err != nil {
			return err
		}
		r.each((*launch.Proxy).Close)
		r.links, url = []*launch.Proxy{link}, "https://"+link.Address
	}
	config, err := rest.TLSConfigFor(server.Config)
	r.reach.Store(&reach{url, httpClient(config)})
	return err
}

// httpClient speaks HTTP/1.1, where giving up on a request also gives up its connection.
func httpClient(config *tls.Config) *http.Client {
	return &http.Client{Transport: &http.Transport{TLSClientConfig: config, MaxIdleConnsPerHost: 32}}
}

func (c *cluster) close() {
	for i, r := range c.replicas {
		for _, run := range r.runs {
			run.Kill()
			if log := run.Log(); c.t.Failed() {
				c.t.Logf("replica %d wrote:\n%s", i, log[max(0, len(log)-4<<10):])
			}
		}
		r.each((*launch.Proxy).Close)
	}
}

func (r *replica) server() *launch.Server { return r.runs[len(r.runs)-1] }

func (r *replica) each(do func(*launch.Proxy)) {
	for _, link := range r.links {
		do(link)
	}
}

// open sends a request. Headers come as "Name: value".
func (r *reach) open(ctx context.Context, method, path string, body io.Reader, headers ...string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, r.url+path, body)
	if err != nil {
		return nil, err
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Add(name, value)
	}
	return r.client.Do(request)
}

// send returns the whole answer to a request, or code 0 if none came within the limit.
func (r *reach) send(limit time.Duration, method, path string, body io.Reader, headers ...string) servertest.Reply {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	response, err := r.open(ctx, method, path, body, headers...)
	if err != nil {
		return servertest.Reply{}
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		return servertest.Reply{}
	}
	return servertest.Reply{Code: response.StatusCode, Body: data}
}

func (r *replica) do(method, path, body string, headers ...string) servertest.Reply {
	return r.reach.Load().send(patience, method, path, strings.NewReader(body), headers...)
}

func (r *replica) must(t *testing.T, code int, method, path, body string, headers ...string) servertest.Reply {
	t.Helper()
	reply := r.do(method, path, body, headers...)
	if reply.Code != code {
		t.Fatalf("%s %s: got %d, want %d: %.600s", method, path, reply.Code, code, reply.Body)
	}
	return reply
}
