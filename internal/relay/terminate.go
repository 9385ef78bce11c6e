package relay

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/keelson-io/keelson/balance"
	"github.com/keelson-io/keelson/internal/guard/pki"
)

// User names the only user in a Terminator's kubeconfig.
const User = "keelson-proxy"

const headerTimeout = 10 * time.Second

// Terminator ends its clients' TLS and makes their requests with credentials of its own, so that it can
// repeat them and move watches. It admits only clients that have its kubeconfig.
type Terminator struct {
	server *http.Server
	client *pki.Credentials
}

// NewTerminator returns one that is known as host, and reaches the servers as a balanced config does. Its keys
// are new, and end with it.
func NewTerminator(config *rest.Config, host string, logger *slog.Logger) (*Terminator, error) {
	target, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	transport, err := rest.TransportFor(config)
	if err != nil {
		return nil, err
	}
	// A request that changes protocols needs HTTP/1.1, also where a single server leaves no balancer to see to that.
	plain := rest.CopyConfig(config)
	plain.NextProtos = []string{"http/1.1"}
	upgrades, err := rest.TransportFor(plain)
	if err != nil {
		return nil, err
	}
	authority, err := pki.NewAuthority(time.Now())
	if err != nil {
		return nil, err
	}
	serving, err := pki.NewServing(authority, []string{host}, time.Now)
	if err != nil {
		return nil, err
	}
	client, err := authority.Client(User, nil, time.Now())
	if err != nil {
		return nil, err
	}
	quiet := slog.NewLogLogger(logger.Handler(), slog.LevelDebug)
	proxy := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.Out.Header.Del("Authorization")
		},
		Transport: byUpgrade{transport, upgrades}, FlushInterval: -1, ErrorHandler: answerFailure, ErrorLog: quiet,
	}
	return &Terminator{client: client, server: &http.Server{
		Handler: proxy, ReadHeaderTimeout: headerTimeout, ErrorLog: quiet,
		TLSConfig: &tls.Config{
			MinVersion: tls.VersionTLS12, GetCertificate: serving.GetCertificate,
			ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: authority.Pool(),
		},
	}}, nil
}

// Kubeconfig returns the file that a client needs to reach the terminator at a URL.
func (t *Terminator) Kubeconfig(url string) []byte { return t.client.Kubeconfig(url) }

// Serve answers on a listener until ctx ends, and closes it.
func (t *Terminator) Serve(ctx context.Context, listener net.Listener) error {
	t.server.BaseContext = func(net.Listener) context.Context { return ctx }
	defer context.AfterFunc(ctx, func() { _ = t.server.Close() })()
	if err := t.server.ServeTLS(listener, "", ""); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

type byUpgrade struct{ ordinary, upgrades http.RoundTripper }

func (t byUpgrade) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Header.Get("Upgrade") != "" {
		return t.upgrades.RoundTrip(r)
	}
	return t.ordinary.RoundTrip(r)
}

// answerFailure sends no Retry-After, which would make client-go repeat a write.
func answerFailure(w http.ResponseWriter, _ *http.Request, err error) {
	status := metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusFailure,
		Code: http.StatusServiceUnavailable, Reason: metav1.StatusReasonServiceUnavailable,
		Message: "the proxy reached no server: " + err.Error(),
	}
	if errors.Is(err, balance.ErrOutcomeUnknown) {
		status.Code, status.Reason, status.Message = http.StatusGatewayTimeout, metav1.StatusReasonTimeout, err.Error()
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(int(status.Code))
	_ = json.NewEncoder(w).Encode(status) // The client may have gone.
}
