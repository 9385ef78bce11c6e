package main

import (
	"github.com/spf13/cobra"

	"github.com/keelson-io/keelson"
)

// addIdentityFlags adds the flags for authentication, authorization and audit, under kube-apiserver's names.
func addIdentityFlags(command *cobra.Command, config *keelson.Config) {
	flags := command.Flags()
	flags.StringVar(&config.ClientCAFile, "client-ca-file", "", "PEM `file` of further authorities whose client certificates are trusted")
}
