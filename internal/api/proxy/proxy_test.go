package proxy_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/keelson-io/keelson/internal/api/proxy"
)

// through sends a request to a backend by way of Forward, whose error becomes a 502.
func through(t *testing.T, to proxy.Target, header http.Header, backend http.HandlerFunc) reply {
	far := httptest.NewServer(backend)
	t.Cleanup(far.Close)
	to.URL = &url.URL{Scheme: "http", Host: "backend", Path: "/there", RawQuery: "a=b;c"}
	to.Transport = proxy.Dialing(func(ctx context.Context) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", far.Listener.Addr().String())
	})
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := proxy.Forward(w, r, to); err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
		}
	}))
	t.Cleanup(front.Close)
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, front.URL+"/here", nil)
	request.Header = header
	answer, err := front.Client().Transport.RoundTrip(request)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { answer.Body.Close() })
	return reply{answer}
}

// reply is closed when its test ends.
type reply struct{ *http.Response }

func TestNoCredentialOrClaimOfTheClientPasses(t *testing.T) {
	sent := http.Header{
		"Authorization": {"Bearer secret"}, "Impersonate-User": {"secret"}, "X-Remote-User": {"secret"}, "X_remote_group": {"secret"},
		"X-Remote-Extra-Scopes": {"secret"}, "Sec-Websocket-Protocol": {"base64url.bearer.authorization.k8s.io.secret, v5.channel.k8s.io"},
		// Naming a header here asks a proxy to drop it.
		"Connection": {"X-Remote-Group"},
	}
	answer := through(t, proxy.Target{Header: http.Header{"X-Remote-Group": {"crew"}}}, sent, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.RequestURI, r.Header)
	})
	body, _ := io.ReadAll(answer.Body)
	for _, want := range []string{"/there?a=b;c", "X-Remote-Group:[crew]", "Sec-Websocket-Protocol:[v5.channel.k8s.io]"} {
		if seen := string(body); !strings.Contains(seen, want) || strings.Contains(seen, "secret") {
			t.Errorf("the backend saw %s, want %s and no secret", seen, want)
		}
	}
}

func TestAStreamArrivesAsItIsWritten(t *testing.T) {
	answer := through(t, proxy.Target{Stream: true}, http.Header{}, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "first")
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	if line, err := bufio.NewReader(answer.Body).ReadString('\n'); line != "first\n" {
		t.Errorf("read %q, %v", line, err)
	}
}

func TestAnUpgradeCarriesBytesBothWays(t *testing.T) {
	upgrade := http.Header{"Connection": {"Upgrade"}, "Upgrade": {"SPDY/3.1"}}
	answer := through(t, proxy.Target{Stream: true}, upgrade, func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\n\r\n")
		_, _ = io.Copy(conn, conn)
	})
	conn, upgraded := answer.Body.(io.ReadWriter)
	if !upgraded {
		t.Fatalf("the answer is %s", answer.Status)
	}
	fmt.Fprintln(conn, "echo")
	if line, err := bufio.NewReader(conn).ReadString('\n'); line != "echo\n" {
		t.Errorf("read %q, %v", line, err)
	}
}

func TestARedirectCanBeRefused(t *testing.T) {
	var refusal error
	inspect := func(answer *http.Response) error { refusal = proxy.RefuseRedirects(answer); return refusal }
	answer := through(t, proxy.Target{Inspect: inspect}, http.Header{}, func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, "/api/v1/secrets", http.StatusTemporaryRedirect)
	})
	if answer.StatusCode != http.StatusBadGateway || answer.Header.Get("Location") != "" || !errors.Is(refusal, proxy.ErrRedirect) {
		t.Errorf("the answer is %s with %v", answer.Status, answer.Header)
	}
}
