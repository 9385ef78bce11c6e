package authn

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/oauth2-proxy/mockoidc"
	"golang.org/x/oauth2"
)

const configHead = "apiVersion: apiserver.config.k8s.io/v1\nkind: AuthenticationConfiguration\n"

// provider is an OpenID provider on loopback.
type provider struct {
	*mockoidc.MockOIDC
	client    *http.Client
	authority string
	down      atomic.Bool
	calls     atomic.Int32
	// mu keeps requests from a change of the provider's key.
	mu sync.Mutex
}

func newProvider(t *testing.T) *provider {
	// This server only lends its certificate, and a client that trusts it.
	lender := httptest.NewTLSServer(nil)
	defer lender.Close()
	p := &provider{MockOIDC: must(mockoidc.NewServer(nil)), client: lender.Client(), authority: pemOf(lender.Certificate())}
	p.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	must(0, p.AddMiddleware(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			p.mu.Lock()
			defer p.mu.Unlock()
			if p.calls.Add(1); p.down.Load() {
				w.WriteHeader(http.StatusServiceUnavailable)
				return
			}
			next.ServeHTTP(w, r)
		})
	}))
	must(0, p.Start(tls.NewListener(must(net.Listen("tcp", "127.0.0.1:0")), lender.TLS), lender.TLS))
	t.Cleanup(func() { _ = p.Server.Close() })
	return p
}

// entry returns the provider as an item of "jwt".
func (p *provider) entry(rest string) string {
	return fmt.Sprintf("- issuer: {url: %q, audiences: [%q], certificateAuthority: %q}\n  %s\n", p.Issuer(), p.ClientID, p.authority, rest)
}

// signIn goes through the authorization code flow, and returns the ID token.
func (p *provider) signIn(t *testing.T, who *mockoidc.MockUser) string {
	p.QueueUser(who)
	flow := oauth2.Config{
		ClientID: p.ClientID, ClientSecret: p.ClientSecret, RedirectURL: "https://127.0.0.1/back",
		Scopes:   []string{"openid", "email", "groups"},
		Endpoint: oauth2.Endpoint{AuthURL: p.AuthorizationEndpoint(), TokenURL: p.TokenEndpoint(), AuthStyle: oauth2.AuthStyleInParams},
	}
	//nolint:bodyclose // The linter cannot see through the helper.
	redirect := must(p.client.Get(flow.AuthCodeURL("state")))
	defer redirect.Body.Close()
	code := must(url.Parse(redirect.Header.Get("Location"))).Query().Get("code")
	return must(flow.Exchange(context.WithValue(t.Context(), oauth2.HTTPClient, p.client), code)).Extra("id_token").(string)
}

// trustingIssuers returns a site whose clock starts at the providers'.
func trustingIssuers(t *testing.T, entries ...string) (s *site, path string) {
	path = saved(t, configHead+"jwt:\n"+strings.Join(entries, ""))
	s = trusting(t, Options{ConfigFile: path})
	s.clock = time.Now()
	return s, path
}

const bySubject = `claimMappings: {username: {claim: sub, prefix: ""}, groups: {claim: groups, prefix: ""}}`

func staff() *mockoidc.MockUser {
	return &mockoidc.MockUser{Subject: "ann", Email: "ann@example.com", EmailVerified: true, Groups: []string{"staff"}}
}

func TestEachIssuerHasItsOwnMappingsAndRules(t *testing.T) {
	plain, mapped, stranger := newProvider(t), newProvider(t), newProvider(t)
	s, path := trustingIssuers(t, plain.entry(bySubject), mapped.entry(`claimMappings:
    username: {expression: "'corp:' + claims.email.split('@')[0]"}
    groups: {expression: "dyn(claims.groups).map(g, 'corp:' + g)"}
    uid: {claim: sub}
    extra: [{key: example.com/mail, valueExpression: claims.email}]
  claimValidationRules: [{expression: "claims.?email_verified.orValue(false) == true", message: unverified}]
  userValidationRules: [{expression: "user.username != 'corp:root'", message: reserved}]`))

	token := plain.signIn(t, staff())
	s.expect(t, "plain", bearer(token), ann)
	s.expect(t, "mapped", bearer(mapped.signIn(t, staff())), "corp:ann corp:staff system:authenticated")
	who := must(s.Review(t.Context(), mapped.signIn(t, staff()), nil, s.cluster)).User
	if who.GetUID() != "ann" || !slices.Equal(who.GetExtra()["example.com/mail"], []string{"ann@example.com"}) {
		t.Errorf("got %v", who)
	}

	parts, other := strings.Split(token, "."), strings.Split(plain.signIn(t, &mockoidc.MockUser{Subject: "root"}), ".")
	plain.ClientID = "another"
	for cause, token := range map[string]string{
		"unverified": mapped.signIn(t, &mockoidc.MockUser{Subject: "b", Email: "b@example.com", Groups: []string{"g"}}),
		"reserved": mapped.signIn(t, &mockoidc.MockUser{Subject: "r", Email: "root@x",
			EmailVerified: true, Groups: []string{"g"}}),
		errNotOurs.Error():  stranger.signIn(t, staff()),
		"expected audience": plain.signIn(t, staff()),
		"no key of":         parts[0] + "." + other[1] + "." + parts[2],
		"unsupported":       base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + parts[1] + ".",
	} {
		_, err := s.Review(t.Context(), token, nil, s.cluster)
		if err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), strings.Split(token, ".")[1]) {
			t.Errorf("got %v, want %s", err, cause)
		}
	}

	overwrite(path, configHead+"jwt:\n"+stranger.entry(bySubject))
	s.clock = s.clock.Add(time.Second)
	s.expect(t, "an issuer that was dropped", bearer(token), refused)
	s.expect(t, "an issuer that was added", bearer(stranger.signIn(t, staff())), ann)
}

func TestACachedIDTokenStillExpires(t *testing.T) {
	p := newProvider(t)
	s, _ := trustingIssuers(t, p.entry(bySubject))
	token := p.signIn(t, staff())
	expiry := must(s.Review(t.Context(), token, nil, s.cluster)).Until
	s.clock = expiry.Add(-time.Second)
	s.expect(t, "just before", bearer(token), ann)
	s.clock = expiry
	s.expect(t, "at its expiry", bearer(token), refused)
}

func TestAnIssuerMayBeDownAndChangeItsKey(t *testing.T) {
	p := newProvider(t)
	p.AccessTTL = time.Hour
	first, second := p.signIn(t, staff()), p.signIn(t, staff())
	p.down.Store(true)
	p.calls.Store(0)
	s, _ := trustingIssuers(t, p.entry(bySubject))
	if p.calls.Load() != 0 {
		t.Error("the issuer was called before any token came")
	}
	for range 5 {
		s.expect(t, "while it is down", bearer(first), refused)
	}
	if calls := p.calls.Load(); calls != 1 {
		t.Errorf("%d calls within the pause", calls)
	}

	p.down.Store(false)
	s.clock = s.clock.Add(fetchPause)
	s.expect(t, "once it is up", bearer(first), ann)
	p.down.Store(true)
	s.expect(t, "a new token by a known key, while it is down again", bearer(second), ann)

	p.down.Store(false)
	p.mu.Lock()
	p.Keypair = must(mockoidc.RandomKeypair(1024))
	p.mu.Unlock()
	s.clock = s.clock.Add(idTokenMemory)
	s.expect(t, "a token by its new key", bearer(p.signIn(t, staff())), ann)
	s.expect(t, "a token by the withdrawn key", bearer(first), refused)
}

func TestDiscoveryElsewhereMustNameTheIssuerAndKeysComeByTLS(t *testing.T) {
	p := newProvider(t)
	plain := httptest.NewServer(p.Server.Handler)
	defer plain.Close()
	for document, want := range map[[2]string]string{
		{p.Issuer(), p.JWKSEndpoint()}:                  ann,
		{p.Issuer() + "/other", p.JWKSEndpoint()}:       refused,
		{p.Issuer(), plain.URL + mockoidc.JWKSEndpoint}: refused,
	} {
		discovery := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, `{"issuer":%q,"jwks_uri":%q}`, document[0], document[1])
		}))
		s, _ := trustingIssuers(t, strings.Replace(p.entry(bySubject), "{url:", fmt.Sprintf("{discoveryURL: %q, url:", discovery.URL), 1))
		s.expect(t, fmt.Sprint(document), bearer(p.signIn(t, staff())), want)
		discovery.Close()
	}
}
