package client

import (
	"crypto/x509"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/keelson-io/keelson/internal/testenv"
)

func TestAWatchPassesOnItsObjectsAndThenItsRefusal(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"type":"ADDED","object":{"metadata":{"name":"a","creationTimestamp":null,"managedFields":[{}]},`+
			`"status":{"startTime":"1970-01-01T00:01:00Z"}}}`+"\n"+
			`{"type":"ERROR","object":{"status":"Failure","reason":"Expired","code":410}}`+"\n")
	}))
	defer server.Close()
	options := Options{Servers: Servers{Endpoints: []string{server.URL}}, Authority: x509.NewCertPool()}
	options.Authority.AddCert(server.Certificate())
	c, err := New(options)
	testenv.Must(t, err)
	defer c.Close()
	var seen []*corev1.Pod
	err = Watch(t.Context(), c, "/api/v1/pods", nil, func(_ watch.EventType, pod *corev1.Pod) bool {
		seen = append(seen, pod)
		return true
	})
	if !apierrors.IsResourceExpired(err) || len(seen) != 1 {
		t.Fatalf("got %v and %v", seen, err)
	}
	if pod := seen[0]; pod.Name != "a" || !pod.CreationTimestamp.IsZero() || pod.Status.StartTime.Unix() != 60 {
		t.Errorf("got %v", pod)
	}
}

func TestAWatchThatItsServerEndsWaitsForItsCallerToComeBack(t *testing.T) {
	var calls atomic.Int32
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", plainJSON)
		if calls.Add(1) == 1 {
			_, _ = io.WriteString(w, `{"type":"MODIFIED","object":{"metadata":{"name":"a","resourceVersion":"7"}}}`+"\n")
		}
	}))
	defer server.Close()
	options := Options{Servers: Servers{Endpoints: []string{server.URL}}, Authority: x509.NewCertPool()}
	options.Authority.AddCert(server.Certificate())
	c, err := New(options)
	testenv.Must(t, err)
	defer c.Close()
	testenv.Must(t, Watch(t.Context(), c, "/api/v1/pods", nil, func(watch.EventType, *corev1.Pod) bool { return true }))
	if calls.Load() != 1 {
		t.Errorf("the server was called %d times", calls.Load())
	}
}
