package authn

import (
	"fmt"
	"log/slog"

	"github.com/keelson-io/keelson/internal/configfile"
)

// Options say whom a server trusts besides its own authority.
type Options struct {
	// ClientCAFile holds the certificates of further authorities for clients.
	ClientCAFile string
}

// Sources are Options with their files read. The zero value trusts nothing further.
type Sources struct {
	clientCAs *configfile.Followed[clientCAs]
}

// Load reads the files, and refuses a bad one. Later changes to them are followed.
func Load(options Options, logger *slog.Logger) (s Sources, err error) {
	if options.ClientCAFile != "" {
		if s.clientCAs, err = configfile.Follow(options.ClientCAFile, parseClientCAs, logger); err != nil {
			return s, fmt.Errorf("read the client CA file: %w", err)
		}
	}
	return s, nil
}

// Trust adds the sources to an Authenticator that is not yet in use.
func (a *Authenticator) Trust(sources Sources) { a.sources = sources }
