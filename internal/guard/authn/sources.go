package authn

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/keelson-io/keelson/internal/configfile"
	"github.com/keelson-io/keelson/kind"
)

// Options say whom a server trusts besides its own authority.
type Options struct {
	// ClientCAFile holds the certificates of further authorities for clients.
	ClientCAFile string
	// TokenFile holds tokens and their users, as CSV.
	TokenFile string
	// ConfigFile holds an AuthenticationConfiguration.
	ConfigFile string

	NoBootstrapTokens bool
	NoAnonymous       bool
}

// Sources are Options with their files read. The zero value takes bootstrap tokens and anonymous requests.
type Sources struct {
	options   Options
	clientCAs *configfile.Followed[clientCAs]
	tokens    *configfile.Followed[tokenFile]
	config    *configfile.Followed[config]
}

// Load reads the files, and refuses a bad one. Later changes to them are followed. It calls no issuer; the
// calls that tokens cause later end with ctx.
func Load(ctx context.Context, options Options, now func() time.Time, logger *slog.Logger) (s Sources, err error) {
	s.options = options
	if options.ClientCAFile != "" {
		if s.clientCAs, err = configfile.Follow(options.ClientCAFile, parseClientCAs, logger); err != nil {
			return s, fmt.Errorf("read the client CA file: %w", err)
		}
	}
	if options.TokenFile != "" {
		if s.tokens, err = configfile.Follow(options.TokenFile, parseTokenFile, logger); err != nil {
			return s, fmt.Errorf("read the token file: %w", err)
		}
	}
	if options.ConfigFile != "" {
		reader := configReader{lifetime: ctx, now: now, logger: logger, noAnonymous: options.NoAnonymous}
		if s.config, err = configfile.Follow(options.ConfigFile, reader.parse, logger); err != nil {
			return s, fmt.Errorf("read the authentication config: %w", err)
		}
	}
	return s, nil
}

// Trust adds the sources to an Authenticator that is not yet in use.
func (a *Authenticator) Trust(sources Sources) { a.sources = sources }

// admitsAnonymous reports whether a request for a path may come without credentials.
func (s *Sources) admitsAnonymous(path string, now time.Time) bool {
	if c := s.config.Current(now); c != nil && c.anonymous != nil {
		return c.anonymous(path)
	}
	return !s.options.NoAnonymous
}

// Review says whose a token of any kind is. It must be meant for one of the audiences; none stand for the server's own.
// A workspace knows only the tokens that it has issued, and those of the operator's files and issuers are the root's.
func (a *Authenticator) Review(ctx context.Context, token string, audiences []string, cluster kind.Reader) (Identity, error) {
	if len(token) > maxBearerBytes {
		return Identity{}, fmt.Errorf("the token has more than %d bytes", maxBearerBytes)
	}
	identity, err := a.knownToken(token, cluster)
	if errors.Is(err, errNotOurs) {
		if identity, err = a.accountToken(token, audiences, cluster); !errors.Is(err, errNotOurs) {
			return identity, err
		}
		if cluster.WorkspaceID() == 0 {
			identity, err = a.sources.config.Current(a.now()).verify(ctx, token, a.now())
		}
	}
	if err != nil {
		return Identity{}, err
	}
	identity.Workspace = cluster.WorkspaceID()
	// Only a service account's token names the servers that it is for. Any other is for this one.
	own := a.issuer.audiences
	if identity.Audiences = own; len(audiences) > 0 {
		identity.Audiences = slices.DeleteFunc(slices.Clone(audiences), func(wanted string) bool { return !slices.Contains(own, wanted) })
	}
	if len(identity.Audiences) == 0 {
		return Identity{}, fmt.Errorf("the token is meant for %q, not for %q", own, audiences)
	}
	return identity, nil
}

// maxBearerBytes leaves room for an ID token with a thousand groups.
const maxBearerBytes = 128 << 10

// digest stands for a token in a map, so that the time of a look-up tells nothing about the tokens that are there.
type digest = [sha256.Size]byte

// knownToken tries the kinds of token that need no signature checked, and returns errNotOurs for any other.
func (a *Authenticator) knownToken(token string, cluster kind.Reader) (Identity, error) {
	s := &a.sources
	if cluster.WorkspaceID() == 0 && (s.tokens != nil || s.config != nil) {
		now, sum := a.now(), sha256.Sum256([]byte(token))
		if file := s.tokens.Current(now); file != nil && file.users[sum] != nil {
			return Identity{User: file.users[sum]}, nil
		}
		if identity, found := s.config.Current(now).cached(sum, now); found {
			return identity, nil
		}
	}
	if id, secret, ok := splitBootstrapToken(token); ok && !s.options.NoBootstrapTokens {
		return bootstrapUser(cluster, id, secret, a.now())
	}
	return Identity{}, errNotOurs
}
