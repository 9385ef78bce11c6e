package keelson_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/controller/controllertest"
	"github.com/keelson-io/keelson/internal/servertest"
)

const whoAmI = "/apis/authentication.k8s.io/v1/selfsubjectreviews"

func bearing(c *controllertest.Cluster, token string) *servertest.Server {
	return c.As(func(config *rest.Config) { config.BearerToken = token })
}

// certifiedBy has a workspace sign a request, and returns the certificate and its key in PEM.
func certifiedBy(t *testing.T, c *controllertest.Cluster, signer, usage string, template *x509.CertificateRequest) (certificate, key []byte) {
	private := ok(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(t)
	asked := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: ok(x509.CreateCertificateRequest(rand.Reader, template, private))(t)})
	path := signingRequests + "/" + c.Create(signingRequests, fmt.Sprintf(
		"{metadata: {generateName: a-}, spec: {request: %s, signerName: kubernetes.io/%s, usages: [digital signature, %s]}}",
		base64.StdEncoding.EncodeToString(asked), signer, usage)).At("metadata.name")
	c.Patch(path+"/approval", `{"status":{"conditions":[{"type":"Approved","status":"True"}]}}`)
	controllertest.Until(t, "whether there is a certificate", true, func() bool { return c.Get(path).At("status.certificate") != "" })
	return ok(base64.StdEncoding.DecodeString(c.Get(path).At("status.certificate")))(t),
		pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: ok(x509.MarshalECPrivateKey(private))(t)})
}

const bootstrapToken = "abcdef.0123456789abcdef"

func addBootstrapToken(c *controllertest.Cluster) {
	c.Create("/api/v1/namespaces/kube-system/secrets", `{metadata: {name: bootstrap-token-abcdef}, type: bootstrap.kubernetes.io/token,
  stringData: {token-id: abcdef, token-secret: 0123456789abcdef, usage-bootstrap-authentication: "true"}}`)
}

func TestACredentialCountsOnlyInTheWorkspaceThatIssuedIt(t *testing.T) {
	root := controllertest.Start(t)
	a, b := tenantOf(root, "a"), tenantOf(root, "b")
	// All workspaces have this account, and with the same uid.
	token := a.Create(inDefault+"/serviceaccounts/default/token", "{}").At("status.token")
	addBootstrapToken(a)
	certificate, key := certifiedBy(t, a, "kube-apiserver-client", "client auth", &x509.CertificateRequest{Subject: pkix.Name{CommonName: "ann"}})
	credentials := map[string]*servertest.Server{
		"the administrator's certificate": a.Server, "a service account's token": bearing(a, token),
		"a bootstrap token":    bearing(a, bootstrapToken),
		"a signed certificate": a.As(func(c *rest.Config) { c.CertData, c.KeyData = certificate, key }),
	}
	expect := func(code int, workspaces ...string) {
		t.Helper()
		for what, s := range credentials {
			for _, name := range workspaces {
				if got := s.In(name).Do("POST", whoAmI, "{}").Code; got != code {
					t.Errorf("%s gets %d in the workspace %q, want %d", what, got, name, code)
				}
			}
		}
	}
	// What has been verified is remembered, for a connection and for a token.
	expect(201, "a")
	expect(401, "", "b", "none")
	expect(201, "a")
	a.In("").Must(401, "GET", workspaces, "", "Impersonate-User: admin", "Impersonate-Group: system:masters")
	a.In("*").Must(401, "GET", "/keelson/v1/metadata", "")

	root.Await(inDefault+"/serviceaccounts/default", "kind", "ServiceAccount")
	rootToken := root.Create(inDefault+"/serviceaccounts/default/token", "{}").At("status.token")
	if !signsIn(a, token) || signsIn(b, token) || signsIn(root, token) || signsIn(a, rootToken) || signsIn(b, bootstrapToken) {
		t.Error("a TokenReview knows another workspace's token, or not its own")
	}
	keyOf := func(c *controllertest.Cluster) string { return c.Get("/openid/v1/jwks").At("keys.0.x") }
	if keyOf(a) == keyOf(b) || keyOf(a) == keyOf(root) {
		t.Error("one who verifies the tokens of a workspace would accept another's")
	}

	root.Delete(workspaces + "/a")
	root.AwaitGone(workspaces + "/a")
	root.NewWorkspace("a")
	expect(401, "a")
}

func TestWhatAWorkspaceSignsIsNotVouchedForByTheRoot(t *testing.T) {
	root := controllertest.Start(t)
	a := tenantOf(root, "a")
	signed, _ := certifiedBy(t, a, "kubelet-serving", "server auth", &x509.CertificateRequest{
		Subject: pkix.Name{CommonName: "system:node:n", Organization: []string{"system:nodes"}}, DNSNames: []string{"localhost"},
	})
	block, _ := pem.Decode(signed)
	verify := func(authority string) error {
		pool := x509.NewCertPool()
		pool.AppendCertsFromPEM([]byte(authority))
		_, err := ok(x509.ParseCertificate(block.Bytes))(t).Verify(x509.VerifyOptions{Roots: pool, DNSName: "localhost"})
		return err
	}
	if verify(string(root.RESTConfig().CAData)) == nil {
		t.Error("a tenant can pose as the server")
	}
	if err := verify(a.Get("/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication").At("data.client-ca-file")); err != nil {
		t.Errorf("the authority that the workspace publishes is not its own: %v", err)
	}
}

func TestAWorkspaceHasNoRouteThatIsAboutTheWholeServer(t *testing.T) {
	root := controllertest.Start(t, "none")
	a := tenantOf(root, "a")
	for _, path := range []string{
		"/metrics", "/debug/pprof/heap", "/keelson/v1/backup", "/keelson/v1/certificates", workspaces, "/clusters/*/keelson/v1/metadata",
		"/clusters/a/api", "/../../metrics", "/%2e%2e/%2e%2e/metrics",
	} {
		a.Must(404, "GET", path, "")
	}
	for _, path := range []string{"/keelson/v1/token-keys", "/keelson/v1/certificates/renewal"} {
		a.Must(405, "POST", path, "")
	}
	a.Must(400, "POST", "/keelson/v1/import", `{"apiVersion":"keelson.dev/v1","kind":"Workspace","metadata":{"name":"b"}}`)
	a.Must(200, "POST", "/keelson/v1/import", `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"m","namespace":"default","uid":"u"}}`)
	a.Get(tenantMaps + "/m")
	root.Must(404, "GET", tenantMaps+"/m", "")

	a.Define("things", "Thing")
	a.Get("/apis/example.com/v1/things")
	for c, want := range map[*controllertest.Cluster]bool{a: true, root: false, tenantOf(root, "b"): false} {
		for _, path := range []string{"/apis", "/openapi/v3"} {
			if strings.Contains(string(c.Get(path).Body), "example.com") != want {
				t.Errorf("%s: whether it has a tenant's group is not %v", path, want)
			}
		}
	}
	if strings.Contains(string(root.Get("/metrics").Body), "things") {
		t.Error("a tenant makes up the labels of metrics")
	}
}

func TestAUserOfTheRootHasInAWorkspaceOnlyWhatIsGranted(t *testing.T) {
	tokens := filepath.Join(t.TempDir(), "tokens.csv")
	if err := os.WriteFile(tokens, []byte("t-ann,ann,1\nt-node,system:node:n,2,system:nodes\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	root := controllertest.StartWith(t, keelson.Config{TokenFile: tokens, Controllers: []string{"none"}})
	a := tenantOf(root, "a")
	root.NewWorkspace("b")
	ann := bearing(a, "t-ann")
	grant := func(c *controllertest.Cluster, name, rule string) {
		c.Create(rbacV1+"/clusterroles", fmt.Sprintf("{metadata: {name: %s}, rules: [%s]}", name, rule))
		c.Create(rbacV1+"/clusterrolebindings", fmt.Sprintf(
			"{metadata: {name: %s}, roleRef: {kind: ClusterRole, name: %[1]s}, subjects: [{kind: User, name: ann}]}", name))
	}
	grant(root, "maps", `{verbs: [list], apiGroups: [""], resources: [configmaps]}`)
	ann.Must(403, "GET", tenantMaps, "")
	ann.Must(403, "GET", "/apis", "")
	bearing(a, "t-node").Must(403, "GET", "/api/v1/services", "")

	grant(a, "secrets", `{verbs: [list], apiGroups: [""], resources: [secrets]}`)
	ann.Must(200, "GET", inDefault+"/secrets", "")
	ann.In("").Must(403, "GET", inDefault+"/secrets", "")
	grant(root, "access", "{verbs: [access, create], apiGroups: [keelson.dev], resources: [workspaces]}")
	ann.Must(200, "GET", "/apis", "")
	ann.Must(403, "GET", tenantMaps, "")
	ann.Must(403, "POST", "/keelson/v1/credentials", "")
	ann.In("").Must(403, "POST", workspaces, `{"metadata":{"name":"c"},"spec":{"from":{"name":"a"}}}`)

	grant(root, "own", "{verbs: [admin], apiGroups: [keelson.dev], resources: [workspaces], resourceNames: [a]}")
	ann.Must(200, "POST", "/keelson/v1/credentials", "")
	ann.In("b").Must(403, "GET", tenantMaps, "")
	next := watchOf(t, root.With(ann), inDefault+"/pods?watch=true")
	root.Delete(rbacV1 + "/clusterrolebindings/own")
	wantText(t, "the watch, once the root has taken the right away,", next(), "ERROR Forbidden")
}

func TestTheWebhooksOfAWorkspaceReachOnlyWhatTheOperatorAllows(t *testing.T) {
	var connections atomic.Int32
	hook := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "", http.StatusTeapot) }))
	hook.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	hook.StartTLS()
	defer hook.Close()
	bundle := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: hook.Certificate().Raw}))
	call := func(c *controllertest.Cluster, url string) string {
		const configurations = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"
		c.Create(configurations, fmt.Sprintf(`{metadata: {name: a}, webhooks: [{name: a.example.com, sideEffects: None, admissionReviewVersions: [v1],
  clientConfig: {url: %q, caBundle: %s}, rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [secrets]}]}]}`, url, bundle))
		defer c.Delete(configurations + "/a")
		return c.Must(500, "POST", inDefault+"/secrets", named("s")).At("message")
	}
	address := hook.Listener.Addr().String()
	for _, egress := range [][]string{nil, {"192.0.2.0/24", "127.0.0.1:1"}} {
		root := controllertest.StartWith(t, keelson.Config{WorkspaceEgress: egress, Controllers: []string{"none"}})
		// The root's connection is there to be used again.
		if got := call(root, hook.URL); !strings.Contains(got, "status 418") {
			t.Fatalf("in the root: %s", got)
		}
		a, before := tenantOf(root, "a"), connections.Load()
		for _, url := range []string{hook.URL, strings.Replace(hook.URL, "127.0.0.1", "localhost", 1)} {
			if got := call(a, url); !strings.Contains(got, "--workspace-egress") || connections.Load() != before {
				t.Errorf("with the egress %q, %s: %s", egress, url, got)
			}
		}
	}
	root := controllertest.StartWith(t, keelson.Config{WorkspaceEgress: []string{address}, Controllers: []string{"none"}})
	if got := call(tenantOf(root, "a"), hook.URL); !strings.Contains(got, "status 418") {
		t.Errorf("at an address that is allowed: %s", got)
	}
}

func TestOnlyTheRootsMastersReadAllWorkspaces(t *testing.T) {
	root := controllertest.Start(t, "none")
	const everywhere = "/clusters/*/keelson/v1/metadata"
	root.Create(rbacV1+"/clusterrolebindings",
		"{metadata: {name: ann}, roleRef: {kind: ClusterRole, name: cluster-admin}, subjects: [{kind: User, name: ann}]}")
	root.Must(403, "GET", everywhere, "", "Impersonate-User: ann")
	a := tenantOf(root, "a")
	next := watchOf(t, root, everywhere)
	wantText(t, "the beginning", next()+", "+next(), "ADDED extension-apiserver-authentication, SYNCED")
	a.Create(inDefault+"/secrets", "{metadata: {name: s}}")
	wantText(t, "a change", next(), "ADDED s")
	root.Delete(workspaces + "/a")
	wantText(t, "the end", next(), "CLOSED")
}

func TestTheAuditLogTellsATenantFromTheRootsUserOfTheSameName(t *testing.T) {
	dir := t.TempDir()
	audit := keelson.Audit{PolicyFile: filepath.Join(dir, "policy.yaml"), Path: filepath.Join(dir, "audit.log")}
	const policy = "{apiVersion: audit.k8s.io/v1, kind: Policy, omitStages: [RequestReceived], rules: [{level: Metadata, verbs: [list], resources: [{resources: [secrets]}]}]}"
	if err := os.WriteFile(audit.PolicyFile, []byte(policy), 0o600); err != nil {
		t.Fatal(err)
	}
	root := controllertest.StartWith(t, keelson.Config{Audit: audit, Controllers: []string{"none"}})
	tenantOf(root, "a").Get("/api/v1/secrets?limit=1")
	root.In("a").Must(200, "GET", "/api/v1/secrets?limit=2", "")
	if err := root.Stop(); err != nil {
		t.Fatal(err)
	}
	var got []string
	for line := range strings.Lines(string(ok(os.ReadFile(audit.Path))(t))) {
		var event struct {
			RequestURI  string
			Annotations map[string]string
		}
		if err := json.Unmarshal([]byte(line), &event); err != nil {
			t.Fatal(err)
		}
		got = append(got, event.RequestURI+" "+event.Annotations["keelson.dev/workspace"]+" "+event.Annotations["keelson.dev/credential"])
	}
	slices.Sort(got)
	wantText(t, "the log", strings.Join(got, ", "), "/clusters/a/api/v1/secrets?limit=1 a , /clusters/a/api/v1/secrets?limit=2 a root")
}
