package authn

import (
	"context"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/keelson-io/keelson/internal/guard/pki"
)

// maxIntermediates is how many certificates may stand between a client's and a given authority.
const maxIntermediates = 8

// peerKey finds a connection's *atomic.Pointer[peer] in the context of a request.
type peerKey struct{}

// peer is a client certificate that has been verified.
type peer struct {
	Identity
	certificate *x509.Certificate
	// given is the edition of the client CA file that vouches for it, or nil if the server's own authority does.
	given *clientCAs
}

// ConnContext is the function of that name in http.Server. It gives a connection a place to remember its
// verified certificate; without it every request pays for the signature check.
func ConnContext(ctx context.Context, _ net.Conn) context.Context {
	return context.WithValue(ctx, peerKey{}, new(atomic.Pointer[peer]))
}

// certificateUser relies on TLS for the proof that the client holds the key of the first certificate.
func (a *Authenticator) certificateUser(ctx context.Context, offered []*x509.Certificate, workspace int64) (Identity, error) {
	now := a.now()
	remembered, _ := ctx.Value(peerKey{}).(*atomic.Pointer[peer])
	if remembered != nil {
		p := remembered.Load()
		if p != nil && p.certificate == offered[0] && !now.After(p.Until) && (p.Workspace == 0 || p.Workspace == workspace) &&
			(p.given == nil || p.given == a.sources.clientCAs.Current(now)) {
			return p.Identity, nil
		}
	}
	p, err := a.verifyCertificate(offered, workspace, now)
	if err != nil {
		return Identity{}, fmt.Errorf("client certificate: %w", err)
	}
	if remembered != nil {
		remembered.Store(p)
	}
	return p.Identity, nil
}

func (a *Authenticator) verifyCertificate(offered []*x509.Certificate, workspace int64, now time.Time) (*peer, error) {
	p := &peer{certificate: offered[0]}
	// The name only says which authority to try.
	if pki.WorkspaceOf(p.certificate) == workspace {
		p.Workspace = workspace
	}
	options := x509.VerifyOptions{
		Roots: a.authority.Current().For(p.Workspace).Pool(), CurrentTime: now,
		KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	chains, err := p.certificate.Verify(options)
	if errors.As(err, new(x509.UnknownAuthorityError)) && p.Workspace == 0 {
		if p.given = a.sources.clientCAs.Current(now); p.given != nil {
			options.Roots, options.Intermediates = p.given.roots, x509.NewCertPool()
			for _, intermediate := range offered[1:min(len(offered), 1+maxIntermediates)] {
				options.Intermediates.AddCert(intermediate)
			}
			chains, err = p.certificate.Verify(options)
		}
	}
	if err != nil {
		return nil, err
	}
	subject := p.certificate.Subject
	if subject.CommonName == "" {
		return nil, errors.New("it has no common name to serve as the user's name")
	}
	p.Until = slices.MinFunc(chains[0], func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) }).NotAfter
	p.User = &user.DefaultInfo{
		Name:   subject.CommonName,
		UID:    subjectUID(subject),
		Groups: withStanding(subject.CommonName, subject.Organization),
		Extra:  map[string][]string{user.CredentialIDKey: {fmt.Sprintf("X509SHA256=%x", sha256.Sum256(p.certificate.Raw))}},
	}
	return p, nil
}

// subjectUID returns the attribute that Kubernetes has registered for a user's uid, if the subject has it.
func subjectUID(subject pkix.Name) string {
	for _, attribute := range subject.Names {
		if uid, isText := attribute.Value.(string); isText && attribute.Type.String() == "1.3.6.1.4.1.57683.2" {
			return uid
		}
	}
	return ""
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
