package webhook

import (
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/internal/guard/pki"
	"github.com/keelson-io/keelson/kind"
)

// onLoopback is a cluster with one Service, whose endpoints no API server would take.
type onLoopback struct {
	kind.Reader
	slices []kind.Object
}

func (c *onLoopback) Get(_, _, name string) (kind.Object, error) {
	ports := []corev1.ServicePort{{Port: 443, Protocol: corev1.ProtocolTCP}}
	return &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.ServiceSpec{Ports: ports}}, nil
}

func (c *onLoopback) WorkspaceID() int64 { return 0 }

func (c *onLoopback) List(_, _ string) ([]kind.Object, error) { return c.slices, nil }

func TestDeadBackendsFailNoCallWhileOneIsWell(t *testing.T) {
	authority, err := pki.NewAuthority(time.Now())
	if err != nil {
		t.Fatal(err)
	}
	serving, _ := pki.NewServing(authority, []string{"hook.default.svc"}, time.Now)
	cluster := &onLoopback{}
	backend := func(handler http.HandlerFunc) *httptest.Server {
		server := httptest.NewUnstartedServer(handler)
		server.TLS, server.Config.ErrorLog = &tls.Config{GetCertificate: serving.GetCertificate}, log.New(io.Discard, "", 0)
		server.StartTLS()
		t.Cleanup(server.Close)
		cluster.slices = append(cluster.slices, &discoveryv1.EndpointSlice{
			ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{discoveryv1.LabelServiceName: "hook"}},
			Ports:      []discoveryv1.EndpointPort{{Port: new(int32(server.Listener.Addr().(*net.TCPAddr).Port))}},
			Endpoints:  []discoveryv1.Endpoint{{Addresses: []string{"127.0.0.1"}}},
		})
		return server
	}
	backend(nil).Close()
	backend(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	backend(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = io.WriteString(w, r.Host+" "+string(body))
	})

	target := Target{Service: &Service{Namespace: "default", Name: "hook", Port: 443}, CABundle: authority.CertificatePEM()}
	for range 20 {
		var client Client // A new one knows nothing of the backends' health.
		answer, err := client.Post(t.Context(), cluster, target, Limits{Timeout: time.Minute, AnswerBytes: 100}, []byte("review"))
		if client.Close(); string(answer) != "hook.default.svc:443 review" {
			t.Fatalf("got %q, %v", answer, err)
		}
	}
}
