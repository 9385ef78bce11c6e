package webhook

import (
	"context"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/keelson-io/keelson/kind"
)

// objects is a namespace with one Service. A server would not store the loopback addresses that tests need.
type objects struct {
	kind.Reader
	byResource map[string][]kind.Object
}

func cluster(t *testing.T, service, endpoints string, slices ...string) objects {
	c := objects{byResource: map[string][]kind.Object{}}
	add := func(resource, text string, into kind.Object) {
		if err := yaml.UnmarshalStrict([]byte(text), into); err != nil {
			t.Fatal(err)
		}
		if into.SetName("hooks"); text != "" {
			c.byResource[resource] = append(c.byResource[resource], into)
		}
	}
	add("services", service, &corev1.Service{})
	add("endpoints", endpoints, &corev1.Endpoints{}) //nolint:staticcheck // People still write them.
	for _, slice := range slices {
		add("endpointslices.discovery.k8s.io", slice, &discoveryv1.EndpointSlice{})
	}
	return c
}

func (objects) WorkspaceID() int64 { return 0 }

func (c objects) Has(resource, _, _ string) bool { return len(c.byResource[resource]) > 0 }

func (c objects) List(resource, _ string) ([]kind.Object, error) { return c.byResource[resource], nil }

func (c objects) Get(resource, namespace, name string) (kind.Object, error) {
	if !c.Has(resource, namespace, name) {
		return nil, apierrors.NewNotFound(schema.GroupResource{Resource: resource}, name)
	}
	return c.byResource[resource][0], nil
}

const twoPorts = "spec: {ipFamilies: [IPv4], ports: [{name: dns, port: 443, protocol: UDP}, {name: tls, port: 443, protocol: TCP}]}"

func slice(service, family, port, endpoints string) string {
	return "{metadata: {labels: {kubernetes.io/service-name: " + service + "}}, addressType: " + family +
		", ports: [{name: dns, port: 53}, {name: tls, port: " + port + "}], endpoints: [" + endpoints + "]}"
}

func TestAServiceResolvesToEachOfItsReadyEndpointsAndNoOther(t *testing.T) {
	const byHand = "subsets: [{addresses: [{ip: 10.0.0.7}], notReadyAddresses: [{ip: 10.0.0.8}], ports: [{name: tls, port: 7}]}]"
	four := slice("hooks", "IPv4", "1",
		"{addresses: [10.0.0.1]}, {addresses: [10.0.0.2], conditions: {ready: true}}, {addresses: [10.0.0.3], conditions: {ready: false}}")
	six, foreign := slice("hooks", "IPv6", "6", "{addresses: ['fd00::1']}"), slice("other", "IPv4", "9", "{addresses: [10.0.0.9]}")
	for want, c := range map[string]objects{
		"10.0.0.1:1 10.0.0.2:1":     cluster(t, twoPorts, byHand, four, six, foreign),
		"[fd00::1]:6":               cluster(t, twoPorts, "", six),
		"10.0.0.7:7":                cluster(t, twoPorts, byHand, foreign),
		"example.com:443":           cluster(t, "spec: {type: ExternalName, externalName: example.com}", ""),
		`service "hooks" not found`: cluster(t, "", byHand),
		`no service port 443 found for service "hooks"`: cluster(t, "spec: {ports: [{port: 80, protocol: TCP}]}", byHand),
		`no endpoints available for service "hooks"`:    cluster(t, twoPorts, byHand, slice("hooks", "IPv4", "1", "")),
	} {
		got, err := Resolve(c, Service{Namespace: "default", Name: "hooks", Port: 443})
		if err != nil {
			got = []string{err.Error()}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("got %q, want %s", got, want)
		}
	}
}

func serve(t *testing.T, handler http.HandlerFunc) (*httptest.Server, Target, *Client) {
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	client := new(Client)
	t.Cleanup(server.Close)
	t.Cleanup(func() { _ = client.Close() })
	bundle := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return server, Target{URL: server.URL, CABundle: bundle}, client
}

func TestAServicesEndpointMustHaveACertificateForTheServiceNotForItsAddress(t *testing.T) {
	server, target, client := serve(t, func(http.ResponseWriter, *http.Request) {})
	address := netip.MustParseAddrPort(server.Listener.Addr().String())
	_, port, _ := strings.Cut(address.String(), ":")
	c := cluster(t, twoPorts, "", slice("hooks", "IPv4", port, "{addresses: [127.0.0.1]}"))
	limits := Limits{Timeout: time.Minute}
	if _, err := client.Post(t.Context(), c, target, limits, nil); err != nil {
		t.Fatal(err)
	}
	target.URL, target.Service = "", &Service{Namespace: "default", Name: "hooks", Port: 443}
	if _, err := client.Post(t.Context(), c, target, limits, nil); err == nil || !strings.Contains(err.Error(), "not hooks.default.svc") {
		t.Errorf("got %v", err)
	}
}

func TestACallIsBoundedInSizeAndTimeAndFollowsNoRedirect(t *testing.T) {
	server, target, client := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch body, _ := io.ReadAll(r.Body); r.URL.Path {
		case "/echo":
			_, _ = w.Write(body)
		case "/moved":
			http.Redirect(w, r, "/echo", http.StatusTemporaryRedirect)
		default:
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		}
	})
	post := func(path, body string, timeout time.Duration) (string, error) {
		target.URL = server.URL + path
		answer, err := client.Post(t.Context(), &objects{}, target, Limits{Timeout: timeout, AnswerBytes: 4}, []byte(body))
		return string(answer), err
	}
	if answer, err := post("/echo", "four", time.Minute); answer != "four" || err != nil {
		t.Errorf("an answer at the limit: %q, %v", answer, err)
	}
	if _, err := post("/echo", "four+", time.Minute); err == nil || !strings.Contains(err.Error(), "limit of 4 bytes") {
		t.Errorf("an answer past the limit: %v", err)
	}
	if _, err := post("/moved", "", time.Minute); err == nil || !strings.Contains(err.Error(), "307") {
		t.Errorf("a redirect: %v", err)
	}
	if _, err := post("/endless", "", 50*time.Millisecond); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("an answer that never ends: %v", err)
	}
}
