//go:build scenario && unix

package e2e

import (
	"net/url"
	"path/filepath"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/keelson-io/keelson/internal/launch"
	"github.com/keelson-io/keelson/internal/testenv"
)

// replica is an API server that keeps its port across restarts, behind a network that can fail.
type replica struct {
	*launch.Server
	network *launch.Proxy
	start   func(port string) (*launch.Server, error)
	port    string
}

func (r *replica) restart(t testing.TB) {
	t.Helper()
	server, err := r.start(r.port)
	if err != nil {
		t.Fatal(err)
	}
	r.Server = server
	t.Cleanup(server.Kill)
}

func (r *replica) endpoint() string { return "https://" + r.network.Address }

// replicaSet is several API servers on one store.
type replicaSet []*replica

func (set replicaSet) with(t testing.TB, start func(port string) (*launch.Server, error)) replicaSet {
	t.Helper()
	r := &replica{start: start}
	r.restart(t)
	address, err := url.Parse(r.Config.Host)
	if err == nil {
		r.network, err = launch.NewProxy(address.Host)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(r.network.Close)
	r.port = address.Port()
	return append(set, r)
}

func (set replicaSet) endpoints() (urls []string) {
	for _, r := range set {
		urls = append(urls, r.endpoint())
	}
	return urls
}

// config is an administrator's, for the first replica.
func (set replicaSet) config() *rest.Config {
	config := rest.CopyConfig(set[0].Config)
	config.Host = set[0].endpoint()
	return config
}

func keelsonsOnPostgres(t testing.TB, n int, more ...string) (set replicaSet) {
	postgres, err := launch.StartPostgres(t.Context())
	testenv.Must(t, err)
	t.Cleanup(postgres.Close)
	database, err := postgres.NewDatabase(t.Context())
	testenv.Must(t, err)
	binary := built.Path(t)
	for range n {
		dir := t.TempDir()
		set = set.with(t, func(port string) (*launch.Server, error) {
			flags := append([]string{"--storage", database, "--shutdown-delay-duration", "2s"}, more...)
			if port != "" {
				flags = append(flags, "--listen", "127.0.0.1:"+port)
			}
			return launch.Keelson(t.Context(), binary, dir, flags...)
		})
	}
	return set
}

func kubeAPIServersOnEtcd(t testing.TB, n int) (set replicaSet) {
	programs, dir := filepath.Dir(testenv.Program(t, "kube-apiserver")), t.TempDir()
	etcd, err := launch.StartEtcd(t.Context(), launch.EtcdOptions{})
	testenv.Must(t, err)
	t.Cleanup(etcd.Close)
	for range n {
		set = set.with(t, func(port string) (*launch.Server, error) {
			flags := []string{"--shutdown-delay-duration", "2s", "--shutdown-send-retry-after"}
			if port != "" {
				flags = append(flags, "--secure-port", port)
			}
			return launch.ReferenceOn(t.Context(), programs, dir, "http://"+etcd.Members[0].Address, flags...)
		})
	}
	return set
}
