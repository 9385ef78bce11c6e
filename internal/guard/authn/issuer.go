package authn

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
)

const (
	// Audience is the default of the issuer's name, and so of the audience that a token needs to sign in.
	Audience = "https://kubernetes.default.svc"

	// DiscoveryPath and KeySetPath are where others learn how to verify tokens.
	DiscoveryPath = "/.well-known/openid-configuration"
	KeySetPath    = "/openid/v1/jwks"
)

// Issuer is what the server calls itself in service account tokens.
type Issuer struct {
	names, audiences []string
	keySetURL        string
}

// NewIssuer checks an issuer's settings, all of which may be empty. New tokens get the first of the
// names, and those with any of them are good. A token needs one of the audiences to sign in.
func NewIssuer(names, audiences []string, keySetURL string) (Issuer, error) {
	if len(names) == 0 {
		names = []string{Audience}
	}
	if len(audiences) == 0 {
		audiences = names
	}
	if slices.Contains(names, "") || slices.Contains(audiences, "") {
		return Issuer{}, errors.New("a service account issuer or an API audience is empty; give a name such as " + Audience)
	}
	for _, name := range names {
		if _, err := url.Parse(name); err != nil && strings.Contains(name, ":") {
			return Issuer{}, fmt.Errorf("the service account issuer %q has a colon but is no URL; give one such as %s", name, Audience)
		}
	}
	if keySetURL != "" && httpsURL(keySetURL) == nil {
		return Issuer{}, fmt.Errorf("the key set's address %q is no https URL; give one such as %s", keySetURL, Audience+KeySetPath)
	}
	return Issuer{names: slices.Clone(names), audiences: slices.Clip(slices.Clone(audiences)), keySetURL: keySetURL}, nil
}

func httpsURL(text string) *url.URL {
	if u, err := url.Parse(text); err == nil && u.Scheme == "https" && u.Host != "" {
		return u
	}
	return nil
}

// IssueAs replaces the default issuer of an Authenticator that is not in use yet.
func (a *Authenticator) IssueAs(issuer Issuer) { a.issuer = issuer }

// Audiences returns the server's own audiences. Do not change them.
func (a *Authenticator) Audiences() []string { return a.issuer.audiences }

// Discovery returns the issuer's OpenID configuration for a client that knows the server by the host, and
// a workspace by the prefix. It fails if OpenID Connect does not allow the issuer's name.
func (a *Authenticator) Discovery(host, prefix string) (any, error) {
	name, keySet := a.issuer.names[0], a.issuer.keySetURL
	if u := httpsURL(name); u == nil || u.RawQuery != "" || u.Fragment != "" {
		return nil, fmt.Errorf("the issuer %q cannot be discovered; that takes an https URL with no query or fragment", name)
	}
	if keySet == "" || prefix != "" {
		keySet = "https://" + host + prefix + KeySetPath
	}
	return map[string]any{
		"issuer": name, "jwks_uri": keySet,
		"response_types_supported":              []string{"id_token"},
		"subject_types_supported":               []string{"public"},
		"id_token_signing_alg_values_supported": []string{algorithm},
	}, nil
}

// KeySet returns the public keys that verify the tokens of a workspace, as a JSON Web Key Set (RFC 7517).
func (a *Authenticator) KeySet(workspace int64) any {
	var keys []map[string]string
	for _, key := range a.authority.Current().For(workspace).TokenKeys() {
		// The point is a marker and two coordinates. This fails only for an unknown curve.
		point, _ := key.Private.PublicKey.Bytes()
		keys = append(keys, map[string]string{
			"use": "sig", "kty": "EC", "crv": "P-256", "alg": algorithm, "kid": key.ID,
			"x": base64.RawURLEncoding.EncodeToString(point[1 : 1+scalarSize]),
			"y": base64.RawURLEncoding.EncodeToString(point[1+scalarSize:]),
		})
	}
	return map[string]any{"keys": keys}
}
