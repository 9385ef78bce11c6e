package keelson_test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/keelson-io/keelson"
	keelsonv1 "github.com/keelson-io/keelson/apis/keelson/v1"
	"github.com/keelson-io/keelson/internal/controller/controllertest"
)

const tenantAPI = "/apis/apiregistration.k8s.io/v1/apiservices/v1.example.com"

// backend is a server on loopback that counts its connections, and notes its last client's certificate.
type backend struct {
	port        int
	connections atomic.Int32
	client      atomic.Pointer[x509.Certificate]
}

func startBackend(t *testing.T) *backend {
	b := new(backend)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		b.client.Store(r.TLS.PeerCertificates[0])
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"user":%q}`, r.Header.Get("X-Remote-User"))
	}))
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	server.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelDebug)
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			b.connections.Add(1)
		}
	}
	server.StartTLS()
	t.Cleanup(server.Close)
	b.port = server.Listener.Addr().(*net.TCPAddr).Port
	return b
}

// addAPI makes the backend an aggregated server.
func (b *backend) addAPI(c *controllertest.Cluster) {
	c.Create(inDefault+"/services", "{metadata: {name: api}, spec: {type: ExternalName, externalName: localhost}}")
	c.Create("/apis/apiregistration.k8s.io/v1/apiservices", fmt.Sprintf(`{metadata: {name: v1.example.com}, spec: {group: example.com, version: v1,
  groupPriorityMinimum: 1, versionPriority: 1, insecureSkipTLSVerify: true, service: {namespace: default, name: api, port: %d}}}`, b.port))
}

// addNode makes the backend the agent of a node with a Pod, and returns the paths that lead there.
func (b *backend) addNode(c *controllertest.Cluster) (paths []string) {
	c.Create("/api/v1/nodes", fmt.Sprintf(`{metadata: {name: edge, labels: {%s: poll}},
  status: {addresses: [{type: InternalIP, address: 127.0.0.1}], daemonEndpoints: {kubeletEndpoint: {Port: %d}}}}`, keelsonv1.StatusModeLabel, b.port))
	c.Create(inDefault+"/pods", "{metadata: {name: p}, spec: {nodeName: edge, containers: [{name: c, image: i}]}}")
	return []string{"/api/v1/nodes/edge/proxy/healthz", "/api/v1/nodes/edge/report", inDefault + "/pods/p/log", inDefault + "/pods/p:80/proxy/"}
}

func TestTheAPIServicesAndNodesOfAWorkspaceAreReachedOnlyWhereTheOperatorAllows(t *testing.T) {
	b := startBackend(t)
	for _, egress := range [][]string{nil, {"127.0.0.1:1"}} {
		a := tenantOf(controllertest.StartWith(t, keelson.Config{WorkspaceEgress: egress}), "a")
		b.addAPI(a)
		controllertest.Until(t, "whether the APIService names the flag", true, func() bool {
			return strings.Contains(a.Get(tenantAPI).At("status.conditions.0.message"), "--workspace-egress")
		})
		a.Must(503, "GET", "/apis/example.com/v1/things", "")
		for _, path := range b.addNode(a) {
			if got := a.Must(503, "GET", path, "").At("message"); !strings.Contains(got, "--workspace-egress") {
				t.Errorf("with the egress %q, %s: %s", egress, path, got)
			}
		}
	}
	if n := b.connections.Load(); n > 0 {
		t.Errorf("an address that is not allowed has had %d connections", n)
	}
}

func TestAtAnAllowedAddressAWorkspaceSpeaksOnlyAsItself(t *testing.T) {
	b := startBackend(t)
	root := controllertest.StartWith(t, keelson.Config{WorkspaceEgress: []string{fmt.Sprintf("127.0.0.1:%d", b.port)}})
	a := tenantOf(root, "a")
	// Nodes honour the server's certificate, so it is shown to none that the workspace has not certified.
	for _, path := range b.addNode(a) {
		if got := a.Must(503, "GET", path+"?insecureSkipTLSVerifyBackend=true", "").At("message"); !strings.Contains(got, "x509") {
			t.Errorf("%s: %s", path, got)
		}
	}
	if b.client.Load() != nil {
		t.Error("a tenant has had the server call another's node")
	}

	b.addAPI(a)
	a.Await(tenantAPI, "status.conditions.0.status", "True")
	wantText(t, "the user", a.Get("/apis/example.com/v1/things").At("user"), "a-admin")
	proxy := b.client.Load()
	for name, c := range map[string]*controllertest.Cluster{"a": a, "root": root, "b": tenantOf(root, "b"), "copy": copyOf(root, "copy", "{name: a}")} {
		trusted := x509.NewCertPool()
		published := c.Get("/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication")
		trusted.AppendCertsFromPEM([]byte(published.At("data.requestheader-client-ca-file")))
		_, err := proxy.Verify(x509.VerifyOptions{Roots: trusted, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
		if (err == nil) != (name == "a") {
			t.Errorf("a server that trusts the front proxy of %s says of that of a: %v", name, err)
		}
	}
}

func TestATenantsFailingWebhookRaisesNoErrorAndFillsNoLog(t *testing.T) {
	var log strings.Builder
	root := controllertest.StartWith(t, keelson.Config{Controllers: []string{"none"}, Logger: slog.New(slog.NewTextHandler(&log, nil))})
	a := tenantOf(root, "a")
	a.Create("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations", `{metadata: {name: a}, webhooks: [{name: a.example.com,
  sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {namespace: default, name: missing}},
  rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [secrets]}]}]}`)
	const writes = 20
	for range writes {
		a.Must(500, "POST", inDefault+"/secrets", named("s"))
	}
	if err := root.Stop(); err != nil {
		t.Fatal(err)
	}
	if n := strings.Count(log.String(), "workspace=a"); n == 0 || n >= writes/2 || strings.Contains(log.String(), "level=ERROR") {
		t.Errorf("the log has:\n%s", &log)
	}
}
