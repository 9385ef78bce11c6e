package authn

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"k8s.io/apiserver/pkg/apis/apiserver"
	apiserverv1 "k8s.io/apiserver/pkg/apis/apiserver/v1"
	"k8s.io/apiserver/pkg/apis/apiserver/validation"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	authenticationcel "k8s.io/apiserver/pkg/authentication/cel"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/plugin/pkg/authenticator/token/oidc"
	"k8s.io/utils/lru"

	"github.com/keelson-io/keelson/internal/configfile"
)

const (
	cachedIDTokens = 4096
	// idTokenMemory is how long an ID token is taken on trust before its signature is checked again.
	idTokenMemory = time.Minute
)

// config is one edition of an AuthenticationConfiguration. A nil one trusts no issuer.
type config struct {
	issuers map[string]authenticator.Token
	// anonymous is nil if the file leaves that matter open.
	anonymous func(path string) bool
	// accepted maps the digest of an ID token to its acceptedToken.
	accepted *lru.Cache
}

type acceptedToken struct {
	Identity
	at time.Time
}

// configReader is what every edition of the file is read with.
type configReader struct {
	lifetime    context.Context
	now         func() time.Time
	logger      *slog.Logger
	noAnonymous bool
}

func (r configReader) parse(path string, text []byte) (*config, error) {
	file, err := configfile.Parse(path, text)
	if err != nil {
		return nil, err
	}
	// The three versions have the same fields.
	const group = apiserverv1.GroupName
	if err := file.Expect("AuthenticationConfiguration", group+"/v1", group+"/v1beta1", group+"/v1alpha1"); err != nil {
		return nil, err
	}
	var written apiserverv1.AuthenticationConfiguration
	if err := file.Decode(&written); err != nil {
		return nil, err
	}
	var given apiserver.AuthenticationConfiguration
	err = apiserverv1.Convert_v1_AuthenticationConfiguration_To_apiserver_AuthenticationConfiguration(&written, &given, nil)
	if err != nil {
		return nil, err
	}
	compiler := authenticationcel.NewDefaultCompiler()
	if err := file.Invalid(validation.ValidateAuthenticationConfiguration(compiler, &given, nil)); err != nil {
		return nil, err
	}

	c := &config{issuers: map[string]authenticator.Token{}, accepted: lru.New(cachedIDTokens)}
	for i, jwt := range given.JWT {
		if jwt.Issuer.EgressSelectorType != "" {
			return nil, file.Errorf(fmt.Sprintf("jwt[%d].issuer.egressSelectorType", i), "there is no egress selector; leave this out")
		}
		if c.issuers[jwt.Issuer.URL], err = r.issuer(jwt, compiler); err != nil {
			return nil, file.Errorf(fmt.Sprintf("jwt[%d]", i), "%w", err)
		}
	}
	if a := given.Anonymous; a != nil {
		if a.Enabled && r.noAnonymous {
			return nil, file.Errorf("anonymous.enabled",
				"the server's options switch anonymous requests off, as the authorization mode AlwaysAllow does too; change one or the other")
		}
		c.anonymous = func(path string) bool {
			return a.Enabled && (len(a.Conditions) == 0 || slices.Contains(a.Conditions, apiserver.AnonymousAuthCondition{Path: path}))
		}
	}
	return c, nil
}

// issuer leaves claims and mappings to the library, but not the keys: its own way to get them polls in the
// background, and refuses every token until that has succeeded.
func (r configReader) issuer(jwt apiserver.JWTAuthenticator, compiler authenticationcel.Compiler) (authenticator.Token, error) {
	keys := newKeySet(r.lifetime, jwt.Issuer, r.now, r.logger)
	jwt.Issuer.DiscoveryURL = ""
	return oidc.New(r.lifetime, oidc.Options{
		JWTAuthenticator: jwt, KeySet: keys, Client: keys.client, Compiler: compiler,
		SupportedSigningAlgs: oidc.AllValidSigningAlgorithms(),
	})
}

func (c *config) cached(sum digest, now time.Time) (Identity, bool) {
	if c == nil {
		return Identity{}, false
	}
	found, _ := c.accepted.Get(sum)
	token, ok := found.(acceptedToken)
	return token.Identity, ok && now.Before(token.Until) && now.Sub(token.at) < idTokenMemory
}

// verify checks an ID token with the issuer that it names, and returns errNotOurs if that is none of the file's.
func (c *config) verify(ctx context.Context, token string, now time.Time) (Identity, error) {
	if c == nil {
		return Identity{}, errNotOurs
	}
	name, expiry := claimed(token)
	issuer := c.issuers[name]
	if issuer == nil {
		return Identity{}, errNotOurs
	}
	if !now.Before(expiry) {
		return Identity{}, fmt.Errorf("the token of %s has expired", name)
	}
	answer, ok, err := issuer.AuthenticateToken(ctx, token)
	if err != nil {
		return Identity{}, err
	} else if !ok {
		return Identity{}, errNotOurs
	}
	who := answer.User
	identity := Identity{Until: expiry, User: &user.DefaultInfo{
		Name: who.GetName(), UID: who.GetUID(), Groups: withStanding(who.GetName(), who.GetGroups()), Extra: who.GetExtra(),
	}}
	c.accepted.Add(sha256.Sum256([]byte(token)), acceptedToken{identity, now})
	return identity, nil
}

// claimed returns what a token says of itself, which proves nothing yet.
func claimed(token string) (issuer string, expiry time.Time) {
	parts := strings.SplitN(token, ".", 4)
	if len(parts) != 3 {
		return "", expiry
	}
	var claims struct {
		Issuer string      `json:"iss"`
		Expiry json.Number `json:"exp"`
	}
	payload, err := base64.RawURLEncoding.DecodeString(parts[1])
	if err != nil || json.Unmarshal(payload, &claims) != nil {
		return "", expiry
	}
	// Google leaves out the scheme in some of its tokens.
	if claims.Issuer == "accounts.google.com" {
		claims.Issuer = "https://" + claims.Issuer
	}
	const farthest = 1 << 40
	seconds, _ := claims.Expiry.Float64() // A token without an expiry has expired.
	return claims.Issuer, time.Unix(int64(min(max(seconds, 0), farthest)), 0)
}
