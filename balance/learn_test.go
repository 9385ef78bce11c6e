package balance_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/keelson-io/keelson/balance"
)

func sliceOf(address string) string {
	host, port, _ := net.SplitHostPort(address)
	return fmt.Sprintf(`{"items":[{"ports":[{"name":"https","port":%s}],"endpoints":[{"addresses":[%q]}]}]}`, port, host)
}

func TestLearntEndpointsOutliveTheFirstAddressAndBadLists(t *testing.T) {
	var list atomic.Value
	var reads atomic.Int64
	f := newFleet(t, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, list.Load().(string))
		reads.Add(1)
	})
	first := f.servers[0]
	learnt := f.add(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, "endpointslices") {
			_, _ = io.WriteString(w, list.Load().(string))
			reads.Add(1)
		} else {
			_, _ = io.WriteString(w, "learnt")
		}
	}, "kubernetes.default.svc")
	list.Store(sliceOf(learnt.Address))

	file := filepath.Join(t.TempDir(), "cache", "endpoints.json")
	options := balance.Options{Endpoints: []string{first.url()}, Discover: true, SaveTo: file, Patience: 100 * time.Millisecond}
	stop := run(t, f.balancer(options))
	eventually(t, "the list is saved", func() bool {
		content, _ := os.ReadFile(file)
		return strings.Contains(string(content), learnt.Address)
	})
	for _, bad := range []string{`{"items":[]}`, sliceOf("0.0.0.0:1"), "<html>"} {
		list.Store(bad)
		before := reads.Load()
		eventually(t, "the bad list is read", func() bool { return reads.Load() > before+1 })
	}
	stop()

	first.Close()
	options.Patience = time.Minute
	if got := get(t, f.balancer(options), pods); got != "learnt" {
		t.Errorf("got %q", got)
	}
}

func TestAFileOfAnotherKindIsRefusedAndKept(t *testing.T) {
	for content, want := range map[string]string{`{"format":2,"learnt":[]}`: "format 2", "kind: Config": "holds no saved endpoints"} {
		file := filepath.Join(t.TempDir(), "endpoints")
		if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := balance.New(nil, balance.Options{Endpoints: []string{"127.0.0.1:1"}, SaveTo: file})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", content, err)
		}
	}
}

// resolverOf answers every question for an IPv4 address with the current one, and has no other.
func resolverOf(address *atomic.Value) *net.Resolver {
	return &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		client, server := net.Pipe()
		go func() {
			defer server.Close()
			question := make([]byte, 2048)
			n, err := server.Read(question)
			var m dnsmessage.Message
			if err != nil || m.Unpack(question[2:n]) != nil {
				return
			}
			if m.Response, m.Authoritative = true, true; m.Questions[0].Type == dnsmessage.TypeA {
				header := dnsmessage.ResourceHeader{Name: m.Questions[0].Name, Class: dnsmessage.ClassINET}
				m.Answers = []dnsmessage.Resource{{Header: header, Body: &dnsmessage.AResource{A: address.Load().([4]byte)}}}
			}
			answer, _ := m.Pack()
			_, _ = server.Write(append([]byte{byte(len(answer) >> 8), byte(len(answer))}, answer...))
		}()
		return client, nil
	}}
}

func TestANameIsLookedUpAgainAndVerified(t *testing.T) {
	f := newFleet(t)
	s := f.add(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.Host) }, "api.test")
	_, port, _ := net.SplitHostPort(s.Address)
	var address atomic.Value
	address.Store([4]byte{0, 0, 0, 0}) // What a blocked name resolves to, and no server's address.
	file := filepath.Join(t.TempDir(), "endpoints.json")
	saved := fmt.Appendf(nil, `{"format":1,"learnt":{"api.test:%s":[%q]}}`, port, f.add(breaks, "api.test").Address)
	if err := os.WriteFile(file, saved, 0o600); err != nil {
		t.Fatal(err)
	}
	b := f.balancer(balance.Options{
		Endpoints: []string{"https://api.test:" + port}, LookUp: true, Resolver: resolverOf(&address),
		SaveTo: file, Patience: 200 * time.Millisecond,
	})
	run(t, b)
	if _, _, err := do(t, b, http.MethodGet, pods, ""); err == nil {
		t.Fatal("the server at the saved address, which is broken, was not the one to be asked")
	}
	address.Store([4]byte{127, 0, 0, 1})
	eventually(t, "the new address answers", func() bool {
		_, host, _ := do(t, b, http.MethodGet, pods, "")
		return host == "api.test:"+port
	})
}

func TestACopyOfAConfigKeepsItsOwnCredentialsAndServer(t *testing.T) {
	whoami := func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.TLS.PeerCertificates[0].Subject.CommonName+" "+r.Header.Get("Authorization"))
	}
	f := newFleet(t, whoami, whoami, says("another cluster"))
	f.servers[0].Close()
	as := func(config *rest.Config, user string) *rest.Config {
		credentials, err := f.authority.Client(user, nil, time.Now())
		if err != nil {
			t.Fatal(err)
		}
		config = rest.CopyConfig(config)
		config.TLSClientConfig = rest.TLSClientConfig{CAData: credentials.Authority, CertData: credentials.Certificate, KeyData: credentials.Key}
		config.BearerToken = user
		return config
	}
	ask := func(config *rest.Config) string {
		transport, err := rest.TransportFor(config)
		if err != nil {
			t.Fatal(err)
		}
		return get(t, transport, config.Host+"/api")
	}
	admin := as(&rest.Config{Host: f.servers[0].url()}, "admin")
	options := balance.Options{Endpoints: []string{f.servers[0].url(), f.servers[1].url()}, Patience: time.Minute}
	if err := balance.Configure(t.Context(), admin, options); err != nil {
		t.Fatal(err)
	}
	elsewhere := rest.CopyConfig(admin)
	elsewhere.Host = f.servers[2].url()
	got := []string{ask(admin), ask(as(admin, "viewer")), ask(elsewhere)}
	if want := []string{"admin Bearer admin", "viewer Bearer viewer", "another cluster"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestEndpointsInAKubeconfig(t *testing.T) {
	const kubeconfig = `
current-context: plain
contexts: [{name: plain, context: {cluster: plain}}, {name: listed, context: {cluster: listed}}, {name: bad, context: {cluster: bad}}]
clusters:
- {name: plain, cluster: {server: "https://a"}}
- {name: listed, cluster: {server: "https://a", extensions: [{name: keelson.dev/endpoints, extension: {endpoints: ["https://b", "c:1"]}}]}}
- {name: bad, cluster: {server: "https://a", extensions: [{name: keelson.dev/endpoints, extension: {endpoints: ["http://u:secret@b"]}}]}}
`
	loaded, err := clientcmd.Load([]byte(kubeconfig))
	if err != nil {
		t.Fatal(err)
	}
	for context, want := range map[string]string{
		"":        "[] <nil>",
		"missing": "[] <nil>",
		"listed":  "[https://b c:1] <nil>",
		"bad":     `[] in the extension keelson.dev/endpoints of cluster "bad", endpoint 1 of 1 does not use TLS; give https://HOST:PORT`,
	} {
		if got := fmt.Sprintln(balance.KubeconfigEndpoints(*loaded, context)); got != want+"\n" {
			t.Errorf("%q: got %s", context, got)
		}
	}
}

func TestALoneServerIsSparedItsChecksUntilANodeLearnsOfAnother(t *testing.T) {
	var published atomic.Value
	var reads atomic.Int64
	published.Store(`{}`)
	f := newFleet(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, "endpointslices") {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		reads.Add(1)
		_, _ = io.WriteString(w, published.Load().(string))
	})
	first, second := f.servers[0], f.add(says("second"), "kubernetes.default.svc")
	b := f.balancer(balance.Options{Endpoints: []string{first.url()}, Discover: true, SpareLoneServer: true, Patience: 100 * time.Millisecond})
	run(t, b)
	eventually(t, "the Endpoints have been read twice", func() bool { return reads.Load() > 1 })
	if checks := first.checks.Load(); checks > 0 {
		t.Errorf("the only server was checked %d times", checks)
	}
	host, port, _ := net.SplitHostPort(second.Address)
	published.Store(fmt.Sprintf(`{"subsets":[{"ports":[{"name":"https","port":%s}],"addresses":[{"ip":%q}]}]}`, port, host))
	eventually(t, "both are checked", func() bool { return first.checks.Load() > 0 && second.checks.Load() > 0 })
}
