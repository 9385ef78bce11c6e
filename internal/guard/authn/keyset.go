package authn

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
	jose "gopkg.in/go-jose/go-jose.v2"
	"k8s.io/apiserver/pkg/apis/apiserver"
)

const (
	issuerTimeout  = 10 * time.Second
	maxIssuerBytes = 1 << 20
	// keysLast is how long keys are used without asking whether the issuer has withdrawn them.
	keysLast = 10 * time.Minute
	// fetchPause follows each fetch, so that made-up tokens cannot turn the server against an issuer.
	fetchPause = time.Second
	// stalePatience is how long a token that old keys vouch for waits for new ones.
	stalePatience = time.Second
)

// keySet holds the signing keys of one issuer. It fetches them when a token needs them, and keeps the last
// ones while the issuer is away.
type keySet struct {
	issuer, discoveryURL string
	client               *http.Client
	lifetime             context.Context
	now                  func() time.Time
	logger               *slog.Logger

	fetches singleflight.Group
	last    atomic.Pointer[fetchedKeys]
}

// fetchedKeys is the outcome of a fetch. A failed one carries the keys of the one before.
type fetchedKeys struct {
	keys   []jose.JSONWebKey
	at     time.Time
	failed bool
}

func newKeySet(lifetime context.Context, issuer apiserver.Issuer, now func() time.Time, logger *slog.Logger) *keySet {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if issuer.CertificateAuthority != "" {
		config.RootCAs = x509.NewCertPool()
		config.RootCAs.AppendCertsFromPEM([]byte(issuer.CertificateAuthority))
	}
	transport := &http.Transport{TLSClientConfig: config, Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}
	k := &keySet{
		issuer:       issuer.URL,
		discoveryURL: cmp.Or(issuer.DiscoveryURL, strings.TrimSuffix(issuer.URL, "/")+"/.well-known/openid-configuration"),
		client:       &http.Client{Transport: httpsOnly{transport}, Timeout: issuerTimeout},
		lifetime:     lifetime, now: now, logger: logger,
	}
	k.last.Store(&fetchedKeys{})
	return k
}

// httpsOnly also stops a redirect, or a discovery document, that points away from TLS.
type httpsOnly struct{ http.RoundTripper }

func (h httpsOnly) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Scheme != "https" {
		return nil, errors.New("an issuer is only reached by https")
	}
	return h.RoundTripper.RoundTrip(r)
}

// VerifySignature returns the payload of a token that one of the issuer's keys has signed.
func (k *keySet) VerifySignature(ctx context.Context, token string) ([]byte, error) {
	signed, err := jose.ParseSigned(token)
	if err != nil || len(signed.Signatures) != 1 {
		return nil, errors.New("the token is malformed")
	}
	known := k.last.Load()
	payload, good := known.verify(signed)
	if age := k.now().Sub(known.at); age >= fetchPause && (!good || known.failed || age >= keysLast) {
		if good {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, stalePatience)
			defer cancel()
		}
		select {
		case <-k.fetches.DoChan("", func() (any, error) { return nil, k.refresh(known) }):
		case <-ctx.Done():
		}
		known = k.last.Load()
		payload, good = known.verify(signed)
	}
	switch {
	case good:
		return payload, nil
	case known.failed:
		return nil, fmt.Errorf("the keys of %s cannot be fetched; the server's log has the cause", k.issuer)
	}
	return nil, fmt.Errorf("no key of %s has signed the token", k.issuer)
}

func (f *fetchedKeys) verify(signed *jose.JSONWebSignature) ([]byte, bool) {
	id := signed.Signatures[0].Header.KeyID
	for i := range f.keys {
		if id != "" && id != f.keys[i].KeyID {
			continue
		}
		if payload, err := signed.Verify(&f.keys[i]); err == nil {
			return payload, true
		}
	}
	return nil, false
}

// refresh replaces the known keys, unless another call just has.
func (k *keySet) refresh(known *fetchedKeys) error {
	if k.last.Load() != known {
		return nil
	}
	keys, err := k.fetch()
	if err != nil {
		if keys = known.keys; !known.failed && k.lifetime.Err() == nil {
			k.logger.Error("cannot fetch the keys of an issuer; later tokens will try again", "issuer", k.issuer, "error", err)
		}
	}
	k.last.Store(&fetchedKeys{keys: keys, at: k.now(), failed: err != nil})
	return err
}

func (k *keySet) fetch() (keys []jose.JSONWebKey, err error) {
	var discovery struct {
		Issuer string `json:"issuer"`
		Keys   string `json:"jwks_uri"`
	}
	if err := k.get(k.discoveryURL, &discovery); err != nil {
		return nil, err
	}
	if discovery.Issuer != k.issuer {
		return nil, fmt.Errorf("%s gives the issuer as %q; issuer.url must be exactly that", k.discoveryURL, discovery.Issuer)
	}
	var set struct {
		Keys []json.RawMessage `json:"keys"`
	}
	if err := k.get(discovery.Keys, &set); err != nil {
		return nil, err
	}
	for _, text := range set.Keys {
		// A key of an unknown type must not spoil the others.
		var key jose.JSONWebKey
		if key.UnmarshalJSON(text) == nil && key.IsPublic() && key.Use != "enc" {
			keys = append(keys, key)
		}
	}
	return keys, nil
}

func (k *keySet) get(url string, into any) error {
	request, err := http.NewRequestWithContext(k.lifetime, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := k.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answers %s", url, response.Status)
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, maxIssuerBytes)).Decode(into); err != nil {
		return fmt.Errorf("%s does not answer with JSON of at most %d bytes: %w", url, maxIssuerBytes, err)
	}
	return nil
}
