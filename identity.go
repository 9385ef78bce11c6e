package keelson

import (
	"github.com/keelson-io/keelson/internal/guard/authn"
	"github.com/keelson-io/keelson/internal/guard/authz"
)

// guards is what a Config says about who may do what, with its files read.
type guards struct {
	sources    authn.Sources
	authorizer *authz.Chain
}

func (c *Config) guards() (g guards, err error) {
	g.authorizer = authz.New()
	g.sources, err = authn.Load(authn.Options{ClientCAFile: c.ClientCAFile}, c.Logger)
	return g, err
}
