package kindserver

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/keelson-io/keelson/internal/api/delegate"
	"github.com/keelson-io/keelson/internal/guard/authn"
	"github.com/keelson-io/keelson/internal/guard/pki"
	"github.com/keelson-io/keelson/kind"
)

const (
	// renewPeriod leaves a week's certificate many attempts.
	renewPeriod  = time.Hour
	renewTimeout = 30 * time.Second
)

// trust is how Keelson and this process know each other. The key never leaves memory.
type trust struct {
	keelson *link
	place   delegate.Place

	serving    atomic.Pointer[tls.Certificate]
	frontProxy atomic.Pointer[x509.CertPool]
	// verified is the last certificate that was found good, which spares the requests of its connection the check.
	verified atomic.Pointer[x509.Certificate]
}

func (t *trust) renew(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, renewTimeout)
	defer cancel()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	request, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, key)
	if err != nil {
		return err
	}
	var given delegate.Trust
	if err := t.keelson.call(ctx, "certify", delegate.Enrollment{Place: t.place, Request: request}, &given); err != nil {
		return fmt.Errorf("get a certificate for the group %s: %w", t.keelson.group, err)
	}
	pool := x509.NewCertPool()
	block, _ := pem.Decode(given.Certificate)
	if block == nil || !pool.AppendCertsFromPEM(given.FrontProxy) {
		return errors.New("the answer to a request for a certificate holds none")
	}
	t.serving.Store(&tls.Certificate{Certificate: [][]byte{block.Bytes}, PrivateKey: key})
	t.frontProxy.Store(pool)
	return nil
}

func (t *trust) keep(ctx context.Context, logger *slog.Logger) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(renewPeriod):
		}
		if err := t.renew(ctx); err != nil && ctx.Err() == nil {
			logger.Warn("cannot renew the serving certificate", "error", err)
		}
	}
}

func (t *trust) certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	return t.serving.Load(), nil
}

// Authenticate believes the headers of a request that comes from Keelson, and takes no other credential.
func (t *trust) Authenticate(r *http.Request, _ kind.Reader) (authn.Identity, error) {
	// A probe and a conversion tell nothing and change nothing, and their callers have no credentials.
	if slices.Contains([]string{"/livez", "/readyz", "/healthz", delegate.ConvertPath}, r.URL.Path) {
		return authn.Identity{User: &user.DefaultInfo{Name: user.Anonymous, Groups: []string{user.SystemPrivilegedGroup}}}, nil
	}
	if len(r.TLS.PeerCertificates) == 0 {
		return authn.Identity{}, errors.New("the request has not come through Keelson")
	}
	peer := r.TLS.PeerCertificates[0]
	if t.verified.Load() != peer || time.Now().After(peer.NotAfter) {
		_, err := peer.Verify(x509.VerifyOptions{Roots: t.frontProxy.Load(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
		if err != nil || peer.Subject.CommonName != pki.FrontProxyName {
			return authn.Identity{}, errors.Join(errors.New("the client's certificate is not Keelson's"), err)
		}
		t.verified.Store(peer)
	}
	who := &user.DefaultInfo{
		Name: r.Header.Get("X-Remote-User"), UID: r.Header.Get("X-Remote-Uid"), Groups: r.Header["X-Remote-Group"], Extra: map[string][]string{},
	}
	for name, values := range r.Header {
		if escaped, isExtra := strings.CutPrefix(strings.ToLower(name), "x-remote-extra-"); isExtra {
			key, err := url.PathUnescape(escaped)
			if err != nil {
				return authn.Identity{}, err
			}
			who.Extra[key] = values
		}
	}
	if who.Name == "" {
		return authn.Identity{}, errors.New("the request names no user")
	}
	return authn.Identity{User: who}, nil
}
