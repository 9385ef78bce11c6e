package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/keelson-io/keelson/internal/build"
)

func versionCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "version",
		Short:   "Print this program's version",
		Example: "  keelson version -o json",
		Args:    cobra.NoArgs,
	}
	output := addOutputFlag(command, "json", "yaml")
	command.RunE = func(command *cobra.Command, _ []string) error {
		info := build.Read()
		if output.format != "" {
			return output.print(command.OutOrStdout(), info)
		}
		_, err := fmt.Fprintln(command.OutOrStdout(), "keelson", info)
		return err
	}
	return command
}
