package api_test

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/guard/pki"
	"github.com/keelson-io/keelson/internal/servertest"
)

// The tests of a real aggregated server are in examples/ladder/aggregated. These have one that says what it was sent.

const (
	trustMap     = "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication"
	farVersion   = "/apis/far.example/v1"
	farService   = apiServices + "/v1.far.example"
	inAggregated = "Accept: application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
)

// until waits for an answer to have a text in it.
func until(t *testing.T, s *servertest.Server, path, text string, headers ...string) servertest.Reply {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		if reply := s.Do("GET", path, "", headers...); strings.Contains(string(reply.Body), text) {
			return reply
		} else if time.Now().After(deadline) || t.Failed() {
			t.Fatalf("%s never had %s: %.2000s", path, text, reply.Body)
		}
	}
}

// mirrors are the servers behind one Service, which trust the front proxy of one workspace.
type mirrors struct {
	authority *pki.Authority
	servers   []*httptest.Server
	// owned, if set, is the owner reference of their one object, and deleted is set once that has been deleted.
	owned   atomic.Pointer[string]
	deleted atomic.Bool
	// hanging is set once a request has come that gets no answer.
	hanging atomic.Bool
}

func startMirrors(t *testing.T, s *servertest.Server, prefix string, count int) *mirrors {
	m := &mirrors{authority: must(pki.NewAuthority(time.Now()))}
	serving, trusted := must(pki.NewServing(m.authority, []string{"far.default.svc"}, time.Now)), x509.NewCertPool()
	trusted.AppendCertsFromPEM([]byte(s.Must(200, "GET", prefix+trustMap, "").At("data.requestheader-client-ca-file")))
	for range count {
		server := httptest.NewUnstartedServer(m)
		server.EnableHTTP2, server.Config.ErrorLog = true, log.New(io.Discard, "", 0)
		server.TLS = &tls.Config{
			GetCertificate: serving.GetCertificate,
			ClientAuth:     tls.RequireAndVerifyClientCert, ClientCAs: trusted, NextProtos: []string{"h2", "http/1.1"},
		}
		server.StartTLS()
		t.Cleanup(func() { kill(server) })
		m.servers = append(m.servers, server)
	}
	return m
}

func kill(server *httptest.Server) { _ = server.Config.Close() }

// addEndpoint gives loopback as a name, since it is refused as an address.
func addEndpoint(s *servertest.Server, prefix, service string, i int, at net.Addr) {
	s.Must(201, "POST", prefix+"/apis/discovery.k8s.io/v1/namespaces/default/endpointslices", fmt.Sprintf(
		`{"metadata":{"name":"%s-%d","labels":{"kubernetes.io/service-name":%[1]q}},"addressType":"FQDN",`+
			`"endpoints":[{"addresses":["127.0.0.1"]}],"ports":[{"port":%[3]d}]}`, service, i, at.(*net.TCPAddr).Port))
}

func (m *mirrors) register(s *servertest.Server, prefix string) {
	s.Must(201, "POST", prefix+"/api/v1/namespaces/default/services", `{"metadata":{"name":"far"},"spec":{"ports":[{"port":443}]}}`)
	for i, server := range m.servers {
		addEndpoint(s, prefix, "far", i, server.Listener.Addr())
	}
	s.Must(201, "POST", prefix+apiServices, fmt.Sprintf(`{"metadata":{"name":"v1.far.example"},"spec":{"group":"far.example","version":"v1",`+
		`"groupPriorityMinimum":17900,"versionPriority":1,"service":{"namespace":"default","name":"far"},"caBundle":%q}}`,
		base64.StdEncoding.EncodeToString(m.authority.CertificatePEM())))
}

func (m *mirrors) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	const echo = `{"metadata":{"namespace":"default","name":"one","uid":"1","resourceVersion":"1","ownerReferences":[%s]}}`
	switch owner := m.owned.Load(); {
	case r.URL.Path == farVersion:
		fmt.Fprint(w, `{"resources":[{"name":"echoes/shell","namespaced":true,"kind":"Shell","verbs":["get"]},`+
			`{"name":"echoes","namespaced":true,"kind":"Echo","verbs":["get","list","watch","delete"]}]}`)
	case r.URL.Query().Has("hang"):
		m.hanging.Store(true)
		<-r.Context().Done()
	case r.URL.Query().Has("watch"):
		if owner != nil {
			fmt.Fprintf(w, `{"type":"ADDED","object":`+echo+"}\n", *owner)
		}
		fmt.Fprintln(w, `{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"1","annotations":{"k8s.io/initial-events-end":"true"}}}}`)
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	case strings.HasSuffix(r.URL.Path, "/echoes"):
		fmt.Fprint(w, `{"items":[]}`)
	case strings.HasSuffix(r.URL.Path, "/one"):
		m.deleted.CompareAndSwap(false, r.Method == http.MethodDelete)
		fmt.Fprintf(w, echo, *owner)
	case strings.HasSuffix(r.URL.Path, "/away"):
		http.Redirect(w, r, "/api/v1/secrets", http.StatusTemporaryRedirect)
	case strings.HasSuffix(r.URL.Path, "/shell"):
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\n\r\n")
		_, _ = io.Copy(conn, conn)
	default:
		body, _ := io.ReadAll(r.Body)
		peer := r.TLS.PeerCertificates[0]
		_ = json.NewEncoder(w).Encode(map[string]any{
			"header": r.Header, "uri": r.RequestURI, "body": string(body), "peer": peer.Subject.CommonName, "serial": peer.SerialNumber.String(),
		})
	}
}

const echoes = farVersion + "/namespaces/default/echoes"

func TestAnAggregatedServerLearnsWhoCallsAndNothingElse(t *testing.T) {
	admin, guest := startGuarded(t, keelson.Config{})
	startMirrors(t, admin, "", 1).register(admin, "")
	until(t, admin, farService, `"reason":"Passed","message":"all checks passed"`)
	ann := []string{"Authorization: Bearer token-of-ann", "X-Remote-Group: system:masters", "X-Remote-Extra-Scope: all"}
	guest.Must(403, "GET", echoes+"/x", "", ann...)
	admin.Must(201, "POST", "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings",
		`{"metadata":{"name":"ann"},"roleRef":{"kind":"ClusterRole","name":"cluster-admin"},"subjects":[{"kind":"User","name":"ann"}]}`)
	seen := guest.Must(200, "PUT", echoes+"/a%2Cb?c=d", "text", ann...)
	expect(t, seen, "header.X-Remote-User", `["ann"]`, "header.X-Remote-Uid", `["1"]`, "header.X-Remote-Group", `["system:authenticated"]`,
		"header.X-Remote-Extra-Scope", "", "header.Authorization", "", "uri", echoes+"/a%2Cb?c=d", "body", "text", "peer", pki.FrontProxyName)
	expect(t, admin.Must(200, "GET", echoes+"/x", "", "Impersonate-User: ann"),
		"header.X-Remote-User", `["ann"]`, "header.Impersonate-User", "")
	admin.Must(502, "GET", echoes+"/away", "")
	admin.Must(404, "GET", echoes+"/x/proxy/../../../secrets", "")

	admin.Must(200, "POST", pki.RenewalPath, "")
	if admin.Must(200, "GET", echoes+"/x", "").At("serial") == seen.At("serial") {
		t.Error("the front proxy's certificate was not renewed")
	}

	next := open(t, guest, echoes+"?watch=1", ann...)
	expect(t, next(), "type", "BOOKMARK")
	admin.Must(200, "DELETE", "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/ann", "")
	expect(t, next(), "type", "")
}

func TestOneDeadServerInThreeFailsNoRequest(t *testing.T) {
	s := start(t)
	m := startMirrors(t, s, "", 3)
	m.register(s, "")
	until(t, s, farService, `"Passed"`)
	upgrading := *s
	upgrading.Client = http1(s)
	for round, server := range m.servers[:2] {
		for range 30 {
			s.Must(200, "GET", echoes+"/x", "")
		}
		// A write that meets a connection in the instant of its death has an unknown outcome. Reads find that out first.
		kill(server)
		for i := range 60 {
			s.Must(200, []string{"GET", "PUT"}[i/30], echoes+"/x", "")
		}
		answer := must(upgrading.Open("GET", echoes+"/x/shell", "", "Connection: Upgrade", "Upgrade: SPDY/3.1")) //nolint:bodyclose // The body is conn.
		conn, upgraded := answer.Body.(io.ReadWriteCloser)
		if !upgraded {
			t.Fatalf("with %d dead, an upgrade got %s", round+1, answer.Status)
		}
		fmt.Fprintln(conn, "hello")
		if line, err := bufio.NewReader(conn).ReadString('\n'); line != "hello\n" {
			t.Errorf("read %q, %v", line, err)
		}
		conn.Close()
	}
}

func TestADeadAggregatedServerHoldsUpOnlyTheDeletionOfNamespaces(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, keelson.Config{})
	m := startMirrors(t, s, "", 1)
	m.register(s, "")
	// Its priority puts it after apiregistration.k8s.io, and before apps.
	expect(t, until(t, s, "/apis", `"resource":"echoes"`, inAggregated), "items.1.metadata.name", "far.example",
		"items.1.versions.0.resources.0.singularResource", "echo", "items.1.versions.0.resources.0.subresources.0.subresource", "shell")
	expect(t, s.Must(200, "GET", "/apis", ""), "groups.1.preferredVersion.groupVersion", "far.example/v1", "groups.2.name", "apps")
	expect(t, s.Must(200, "GET", "/apis/far.example", ""), "kind", "APIGroup")
	until(t, s, "/keelson/v1/apis", `"resource":"echoes","versions":["v1"],"rung":"aggregated","healthy":true`)

	kill(m.servers[0])
	until(t, s, farService, `"reason":"FailedDiscoveryCheck","message":"failing or missing response from https://far.default.svc:443`)
	s.Must(503, "GET", echoes, "")
	expect(t, s.Must(200, "GET", "/apis", "", inAggregated),
		"items.1.versions.0.freshness", "Stale", "items.2.versions.0.freshness", "Current")
	s.Must(200, "GET", "/openapi/v3", "")
	until(t, s, "/keelson/v1/apis", `"resource":"*","versions":["v1"],"rung":"aggregated","healthy":false`)

	const maps = "/api/v1/namespaces/default/configmaps"
	uid := s.Must(201, "POST", maps, named("owner")).At("metadata.uid")
	s.Must(201, "POST", maps,
		`{"metadata":{"name":"owned","ownerReferences":[{"apiVersion":"v1","kind":"ConfigMap","name":"owner","uid":"`+uid+`"}]}}`)
	s.Must(200, "DELETE", maps+"/owner?propagationPolicy=Foreground", "")
	until(t, s, maps+"/owner", `"NotFound"`)
	until(t, s, maps+"/owned", `"NotFound"`)

	s.Must(201, "POST", "/api/v1/namespaces", named("waiting"))
	s.Must(200, "DELETE", "/api/v1/namespaces/waiting", "")
	expect(t, until(t, s, "/api/v1/namespaces/waiting", "far.example/v1"),
		"status.conditions.0.type", "NamespaceDeletionDiscoveryFailure", "status.conditions.0.status", "True")
	s.Must(200, "DELETE", farService, "")
	until(t, s, "/api/v1/namespaces/waiting", `"NotFound"`)
}

func TestAnAPIServiceSaysWhatItsServiceLacks(t *testing.T) {
	s := start(t)
	s.Must(201, "POST", apiServices, `{"metadata":{"name":"v1.far.example"},"spec":{"group":"far.example","version":"v1",`+
		`"groupPriorityMinimum":1,"versionPriority":1,"service":{"namespace":"default","name":"far"}}}`)
	probe := func(reason, message string) {
		t.Helper()
		expect(t, s.Must(200, "GET", "/keelson/v1/probe/v1.far.example", ""), "status", "False", "reason", reason, "message", message)
	}
	const services = "/api/v1/namespaces/default/services"
	probe("ServiceNotFound", `service/far in "default" is not present`)
	s.Must(201, "POST", services, `{"metadata":{"name":"far"},"spec":{"ports":[{"port":80}]}}`)
	probe("ServicePortError", `service/far in "default" is not listening on port 443`)
	s.Must(200, "PATCH", services+"/far", `{"spec":{"ports":[{"name":"tls","port":443}]}}`, mergePatch)
	probe("EndpointsNotFound", `cannot find endpointslices for service/far in "default"`)
	s.Must(201, "POST", "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices",
		`{"metadata":{"name":"far","labels":{"kubernetes.io/service-name":"far"}},"addressType":"IPv4"}`)
	probe("MissingEndpoints", `endpointslices for service/far in "default" have no addresses with port name "tls"`)
}

func TestAWorkspaceHasAFrontProxyAndACollectorOfItsOwn(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, keelson.Config{WorkspaceEgress: []string{"127.0.0.1"}})
	for _, name := range []string{"a", "b"} {
		s.Must(201, "POST", "/apis/keelson.dev/v1/workspaces", named(name))
	}
	m := startMirrors(t, s, "/clusters/a", 1)
	m.owned.Store(new(`{"apiVersion":"v1","kind":"ConfigMap","name":"gone","uid":"2"}`))
	for _, other := range []string{"", "/clusters/b"} {
		m.register(s, other)
		until(t, s, other+farService, "FailedDiscoveryCheck")
		s.Must(503, "GET", other+echoes+"/x", "")
	}
	m.register(s, "/clusters/a")
	until(t, s, "/clusters/a"+farService, `"Passed"`)
	expect(t, s.Must(200, "GET", "/clusters/a"+echoes+"/x", ""), "uri", echoes+"/x")
	for deadline := time.Now().Add(time.Minute); !m.deleted.Load(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("an aggregated object whose owner is gone was not collected")
		}
	}
}

func TestTheMetricsOfAnAPIServiceTakePrecedence(t *testing.T) {
	s := start(t)
	s.Must(201, "POST", "/api/v1/nodes", `{"metadata":{"name":"a","labels":{"keelson.dev/status-mode":"push"}}}`)
	const metrics = "/apis/metrics.k8s.io/v1beta1"
	expect(t, s.Must(200, "GET", metrics+"/nodes", ""), "kind", "NodeMetricsList")
	startMirrors(t, s, "", 1).register(s, "")
	until(t, s, farService, `"Passed"`) // By now the local APIServices have been made too.
	far := s.Must(200, "GET", farService, "")
	s.Must(201, "POST", apiServices, `{"metadata":{"name":"v1beta1.metrics.k8s.io"},"spec":{"group":"metrics.k8s.io","version":"v1beta1",`+
		`"groupPriorityMinimum":100,"versionPriority":100,"insecureSkipTLSVerify":true,"service":`+far.At("spec.service")+`}}`)
	until(t, s, metrics+"/nodes", `"uri":"`+metrics+`/nodes"`)
	if listed := strings.Count(string(s.Must(200, "GET", "/apis", "").Body), `"name":"metrics.k8s.io"`); listed != 1 {
		t.Errorf("discovery has the group %d times", listed)
	}
}

func TestAWatchThatEndsBeforeItsServerAnswersIsToldToTryAgain(t *testing.T) {
	s := start(t)
	m := startMirrors(t, s, "", 1)
	m.register(s, "")
	until(t, s, farService, `"Passed"`)
	code := make(chan int, 1)
	go func() { code <- s.Do("GET", echoes+"?watch=1&hang=1", "").Code }()
	for !m.hanging.Load() && len(code) == 0 {
		time.Sleep(10 * time.Millisecond)
	}
	s.Must(200, "DELETE", farService, "")
	if got := <-code; got != 503 || !m.hanging.Load() {
		t.Errorf("the watch got %d", got)
	}
}
