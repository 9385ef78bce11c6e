package keelson

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/keelson-io/keelson/internal/guard/audit"
	"github.com/keelson-io/keelson/internal/guard/authn"
	"github.com/keelson-io/keelson/internal/guard/authz"
)

// AuthorizationWebhook says how to ask another server what a user may do.
type AuthorizationWebhook struct {
	// ConfigFile is a kubeconfig whose current context names the webhook's URL and the server's credentials.
	ConfigFile string
	// Timeout bounds a call. The default is 10 seconds.
	Timeout time.Duration
	// AuthorizedTTL and UnauthorizedTTL are how long an answer is cached. The defaults are 5 minutes and 30 seconds.
	// With a negative one, such answers are not cached.
	AuthorizedTTL, UnauthorizedTTL time.Duration
}

// Audit says which requests to write down, and where. It takes both a PolicyFile and a Path.
type Audit struct {
	// PolicyFile holds an audit.k8s.io/v1 Policy.
	PolicyFile string
	// Path is the file to write, or "-" for standard output.
	Path string
	// MaxBytes is the size at which the file is set aside as a backup. The default is 100 MiB.
	MaxBytes int64
	// MaxBackups and MaxAge limit the backups that are kept. The default is to keep all.
	MaxBackups int
	MaxAge     time.Duration
}

// guards is what a Config says about who may do what, with its files read.
type guards struct {
	sources    authn.Sources
	authorizer *authz.Chain
	// audit is nil unless the Config asks for it.
	audit *audit.Log
}

func (s *Server) guards(c Config) (g guards, err error) {
	// Calls to issuers and to the webhook go on while requests drain.
	ctx, cancel := context.WithCancel(context.WithoutCancel(s.life.ctx))
	s.life.onStop(func() error {
		cancel()
		return nil
	})
	if g.authorizer, err = c.authorizer(ctx); err != nil {
		return g, err
	}
	g.sources, err = authn.Load(ctx, authn.Options{
		ClientCAFile: c.ClientCAFile, TokenFile: c.TokenFile, ConfigFile: c.AuthenticationConfigFile,
		// Where everyone may do everything, no one gets in without credentials.
		NoBootstrapTokens: c.DisableBootstrapTokens, NoAnonymous: c.DisableAnonymous || g.authorizer.AllowsAll(),
	}, time.Now, c.Logger)
	if err != nil || c.Audit.PolicyFile == "" && c.Audit.Path == "" {
		return g, err
	}
	rotation := audit.Rotation{MaxBytes: cmp.Or(c.Audit.MaxBytes, 100<<20), MaxBackups: c.Audit.MaxBackups, MaxAge: c.Audit.MaxAge}
	g.audit, err = audit.Open(audit.Options{PolicyFile: c.Audit.PolicyFile, Path: c.Audit.Path, Rotation: rotation}, time.Now, c.Logger)
	if err == nil {
		s.life.onStop(g.audit.Close)
	}
	return g, err
}

func (c *Config) authorizer(ctx context.Context) (*authz.Chain, error) {
	given := c.AuthorizationWebhook
	if given.ConfigFile == "" {
		return authz.NewChain(c.AuthorizationModes, nil)
	}
	if given.Timeout < 0 {
		return nil, errors.New("the authorization webhook's time-out must not be negative")
	}
	webhook, err := authz.NewWebhook(ctx, authz.WebhookOptions{
		ConfigFile: given.ConfigFile, Timeout: cmp.Or(given.Timeout, 10*time.Second),
		AllowedFor: cmp.Or(given.AuthorizedTTL, 5*time.Minute), RefusedFor: cmp.Or(given.UnauthorizedTTL, 30*time.Second),
	}, time.Now, c.Logger)
	if err != nil {
		return nil, err
	}
	return authz.NewChain(c.AuthorizationModes, webhook)
}
