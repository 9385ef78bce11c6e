package balance_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/keelson-io/keelson/balance"
	"github.com/keelson-io/keelson/internal/guard/pki"
	"github.com/keelson-io/keelson/internal/launch"
)

// The tests in this package use real TLS and HTTP/2, with handlers that answer as each test dictates.
// e2e/balancing has the tests against real API servers.

const pods = "https://cluster/api/v1/namespaces/default/pods"

// server is an HTTPS server behind a proxy that can fail.
type server struct {
	*launch.Proxy
	unready  atomic.Bool
	requests atomic.Int64
	// checks counts the requests for /readyz.
	checks atomic.Int64
}

func (s *server) url() string { return "https://" + s.Address }

type fleet struct {
	t         *testing.T
	authority *pki.Authority
	servers   []*server
}

func newFleet(t *testing.T, handlers ...http.HandlerFunc) *fleet {
	t.Parallel()
	authority, err := pki.NewAuthority(time.Now())
	if err != nil {
		t.Fatal(err)
	}
	f := &fleet{t: t, authority: authority}
	for _, handler := range handlers {
		f.add(handler, "127.0.0.1")
	}
	return f
}

func (f *fleet) add(handler http.HandlerFunc, names ...string) *server {
	serving, err := pki.NewServing(f.authority, names, time.Now)
	if err != nil {
		f.t.Fatal(err)
	}
	certificate, err := serving.GetCertificate(nil)
	if err != nil {
		f.t.Fatal(err)
	}
	s := &server{}
	backend := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/readyz" {
			s.requests.Add(1)
			handler(w, r)
		} else if s.checks.Add(1); s.unready.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	backend.EnableHTTP2, backend.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	backend.TLS = &tls.Config{
		Certificates: []tls.Certificate{*certificate}, NextProtos: []string{"h2", "http/1.1"}, ClientAuth: tls.RequestClientCert,
	}
	backend.StartTLS()
	if s.Proxy, err = launch.NewProxy(backend.Listener.Addr().String()); err != nil {
		f.t.Fatal(err)
	}
	f.t.Cleanup(func() {
		s.Close()
		backend.CloseClientConnections()
		backend.Close()
	})
	f.servers = append(f.servers, s)
	return s
}

func (f *fleet) roots() *x509.CertPool { return f.authority.Pool() }

// balancer returns one over all servers, unless the options name others. Nothing runs it.
func (f *fleet) balancer(options balance.Options) *balance.Balancer {
	if options.Endpoints == nil {
		for _, s := range f.servers {
			options.Endpoints = append(options.Endpoints, s.url())
		}
	}
	b, err := balance.New(&http.Transport{TLSClientConfig: &tls.Config{RootCAs: f.roots()}}, options)
	if err != nil {
		f.t.Fatal(err)
	}
	f.t.Cleanup(b.CloseIdleConnections)
	return b
}

// inOrder returns a balancer that tries the first server first, and does not mistake a busy machine for a fault.
func (f *fleet) inOrder() *balance.Balancer {
	return f.balancer(balance.Options{Policy: balance.LocalFirst, Patience: time.Minute})
}

// run runs a balancer until the test ends or the result is called.
func run(t *testing.T, b *balance.Balancer) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		b.Run(ctx)
	}()
	stop = func() {
		cancel()
		<-done
	}
	t.Cleanup(stop)
	return stop
}

func says(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }
}

func echoes(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) }

func breaks(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

// do returns an answer's code and body. The request's body cannot be had twice, as in a proxy.
func do(t *testing.T, rt http.RoundTripper, method, url, body string) (int, string, error) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, nil)
	if err != nil {
		t.Fatal(err)
	}
	if body != "" {
		request.Body = io.NopCloser(strings.NewReader(body))
	}
	response, err := (&http.Client{Transport: rt}).Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	return response.StatusCode, string(data), err
}

func get(t *testing.T, rt http.RoundTripper, url string) string {
	t.Helper()
	_, body, err := do(t, rt, http.MethodGet, url, "")
	if err != nil {
		t.Fatal(err)
	}
	return body
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
