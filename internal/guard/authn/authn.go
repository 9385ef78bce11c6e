// Package authn says who is calling: by client certificate, by token, and by impersonation. It also issues
// the tokens of service accounts. It reads the cluster and never changes it or a request.
//
// A signature is checked once, for a connection or a token. What can change afterwards, which is the time
// and the objects that a token depends on, is checked for every request.
package authn

import (
	"encoding/base64"
	"errors"
	"net/http"
	"strings"
	"time"

	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/utils/lru"

	"github.com/keelson-io/keelson/internal/guard/pki"
	"github.com/keelson-io/keelson/kind"
)

// tokenProtocol starts the WebSocket subprotocol in which a browser, which cannot set headers, sends a token.
const tokenProtocol = "base64url.bearer.authorization.k8s.io."

// Authenticator knows the credentials of one authority. The users that it returns are shared: do not change them.
type Authenticator struct {
	now       func() time.Time
	authority pki.Source
	issuer    Issuer
	// verified maps the SHA-256 of a token whose signature was good to its *verifiedToken.
	verified *lru.Cache
	sources  Sources
}

// Identity is what a good credential proves.
type Identity struct {
	User user.Info
	// Audiences are those of the wanted ones that a token is meant for.
	Audiences []string
	// Until, if set, is when the credential lapses although the cluster has not changed.
	Until time.Time
	// Workspace is the id of the workspace that has issued the credential.
	Workspace int64
}

// Nested is a Reader of a workspace from which the root can be read, whose credentials count there too.
type Nested interface{ Root() kind.Reader }

// New returns an Authenticator that trusts authority.
func New(authority pki.Source, now func() time.Time) *Authenticator {
	issuer := Issuer{names: []string{Audience}, audiences: []string{Audience}}
	return &Authenticator{now: now, authority: authority, issuer: issuer, verified: lru.New(cachedTokens)}
}

// Authenticate returns the user of the first good credential, or the anonymous user if the request has
// none at all. An error means 401; it never holds a credential.
func (a *Authenticator) Authenticate(r *http.Request, cluster kind.Reader) (Identity, error) {
	var certificateErr error
	if r.TLS != nil && len(r.TLS.PeerCertificates) > 0 {
		who, err := a.certificateUser(r.Context(), r.TLS.PeerCertificates, cluster.WorkspaceID())
		if err == nil {
			return who, nil
		}
		certificateErr = err
	}
	token, err := bearerToken(r.Header)
	if token != "" {
		var who Identity
		who, err = a.Review(r.Context(), token, nil, cluster)
		if nested, ok := cluster.(Nested); ok && errors.Is(err, errNotOurs) && cluster.WorkspaceID() != 0 {
			who, err = a.Review(r.Context(), token, nil, nested.Root())
		}
		if err == nil {
			return who, nil
		}
	}
	if err = errors.Join(certificateErr, err); err != nil {
		return Identity{}, err
	}
	if !a.sources.admitsAnonymous(r.URL.Path, a.now()) {
		return Identity{}, errors.New("the request has no credentials")
	}
	anonymous := &user.DefaultInfo{Name: user.Anonymous, Groups: []string{user.AllUnauthenticated}}
	return Identity{User: anonymous, Workspace: cluster.WorkspaceID()}, nil
}

// bearerToken returns the token that a request brings, or "".
func bearerToken(header http.Header) (string, error) {
	scheme, token, _ := strings.Cut(header.Get("Authorization"), " ")
	if token = strings.TrimSpace(token); token != "" && strings.EqualFold(scheme, "Bearer") {
		return token, nil
	}
	if !strings.EqualFold(header.Get("Upgrade"), "websocket") {
		return "", nil
	}
	for _, offered := range header.Values("Sec-Websocket-Protocol") {
		for protocol := range strings.SplitSeq(offered, ",") {
			encoded, found := strings.CutPrefix(strings.TrimSpace(protocol), tokenProtocol)
			if !found {
				continue
			}
			decoded, err := base64.RawURLEncoding.DecodeString(encoded)
			if err != nil {
				return "", errors.New("the token in the WebSocket subprotocol is not base64url without padding")
			}
			return string(decoded), nil
		}
	}
	return "", nil
}
