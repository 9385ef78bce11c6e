package authn

import (
	"context"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apiserver/pkg/authentication/user"
)

// peerKey finds a connection's *atomic.Pointer[peer] in the context of a request.
type peerKey struct{}

// peer is a client certificate that has been verified.
type peer struct {
	certificate *x509.Certificate
	who         user.Info
}

// ConnContext is the function of that name in http.Server. It gives a connection a place to remember its
// verified certificate; without it every request pays for the signature check.
func ConnContext(ctx context.Context, _ net.Conn) context.Context {
	return context.WithValue(ctx, peerKey{}, new(atomic.Pointer[peer]))
}

// certificateUser relies on TLS for the proof that the client holds the certificate's key.
func (a *Authenticator) certificateUser(ctx context.Context, certificate *x509.Certificate) (user.Info, error) {
	now := a.now()
	remembered, _ := ctx.Value(peerKey{}).(*atomic.Pointer[peer])
	if remembered != nil {
		if p := remembered.Load(); p != nil && p.certificate == certificate && !now.After(certificate.NotAfter) {
			return p.who, nil
		}
	}
	who, err := a.verifyCertificate(certificate, now)
	if err == nil && remembered != nil {
		remembered.Store(&peer{certificate: certificate, who: who})
	}
	return who, err
}

func (a *Authenticator) verifyCertificate(certificate *x509.Certificate, now time.Time) (user.Info, error) {
	options := x509.VerifyOptions{Roots: a.roots, CurrentTime: now, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	if _, err := certificate.Verify(options); err != nil {
		return nil, fmt.Errorf("client certificate: %w", err)
	}
	subject := certificate.Subject
	if subject.CommonName == "" {
		return nil, errors.New("client certificate: it has no common name to serve as the user's name")
	}
	return &user.DefaultInfo{
		Name:   subject.CommonName,
		Groups: withStanding(subject.CommonName, subject.Organization),
		Extra:  map[string][]string{user.CredentialIDKey: {fmt.Sprintf("X509SHA256=%x", sha256.Sum256(certificate.Raw))}},
	}, nil
}

// withStanding adds the group that says whether a user is authenticated, unless groups already say so.
func withStanding(name string, groups []string) []string {
	standing := user.AllAuthenticated
	if name == user.Anonymous {
		standing = user.AllUnauthenticated
	}
	if !slices.Contains(groups, standing) && !slices.Contains(groups, user.AllUnauthenticated) {
		groups = slices.Concat(groups, []string{standing})
	}
	// The user is shared, so an append must never write into this array.
	return slices.Clip(groups)
}
