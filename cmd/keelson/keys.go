package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/guard/authn"
	"github.com/keelson-io/keelson/internal/state/seal"
)

// addKeyFlags adds the flags for encryption at rest and for service account tokens.
func addKeyFlags(command *cobra.Command, config *keelson.Config) {
	flags := command.Flags()
	flags.Func("encryption-key-file",
		"`file` of keys that encrypt Secrets and the server's own keys at rest; \"keelson encryption-key FILE\" makes one",
		func(path string) error {
			// A shell variable that is not set must not turn encryption off.
			if config.EncryptionKeyFile = path; path == "" {
				return errors.New("name a file, or leave the flag out")
			}
			return nil
		})
	flags.StringSliceVar(&config.EncryptedResources, "encrypted-resources", nil,
		"further `resources` to encrypt, such as configmaps or widgets.example.com")
	flags.StringArrayVar(&config.ServiceAccountIssuers, "service-account-issuer", nil,
		"`URL` that names this server in tokens; repeat it for earlier names that stay good (default "+authn.Audience+")")
	flags.StringSliceVar(&config.APIAudiences, "api-audiences", nil, "`audiences` of which a token needs one to sign in (default the issuers)")
	flags.StringVar(&config.ServiceAccountJWKSURI, "service-account-jwks-uri", "",
		"`URL` of a copy of the token keys, for issuer discovery to name instead of this server's")
}

func encryptionKeyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "encryption-key FILE",
		Short: "Add a new key to the file for --encryption-key-file, which it makes if need be",
		Long: "Add a new key to a key file, which it makes if need be. Keep a copy away from the data and its backups:\n" +
			"without the key, neither can be read.\n\n" +
			"To rotate, add a key, give the file to every replica, and then remove the old key's line. No restart is needed.",
		Example: `  keelson encryption-key /etc/keelson/encryption.keys
  keelson serve --encryption-key-file /etc/keelson/encryption.keys`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			ids, err := seal.AddKey(args[0], time.Now())
			if err != nil {
				return failure{err}
			}
			out, last := command.OutOrStdout(), len(ids)-1
			fmt.Fprintf(out, "Added the key %s to %s. Keep a copy: without it the store and its backups cannot be read.\n", ids[last], args[0])
			if last > 0 {
				fmt.Fprintf(out, "Once every replica has it, remove the lines of %v. Earlier backups still need those.\n", ids[:last])
			}
			return nil
		},
	}
}
