package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/keelson-io/keelson/internal/transfer"
)

func exportCommand() *cobra.Command {
	var verbose bool
	command := &cobra.Command{
		Use:   "export [FILE]",
		Short: "Write a cluster's objects as YAML",
		Long: "Write the objects of Keelson or of any Kubernetes cluster as YAML, for keelson import: to FILE, or to standard output.\n" +
			"Secrets are in it, and are not encrypted.",
		Example: "  keelson export cluster.yaml",
		Args:    cobra.MaximumNArgs(1),
	}
	client := addClientFlags(command)
	command.Flags().BoolVarP(&verbose, "verbose", "v", false, "name every object that is skipped")
	command.RunE = func(command *cobra.Command, args []string) error {
		ctx, stderr := command.Context(), command.ErrOrStderr()
		progress := newMeter(stderr)
		var objects *transfer.Inventory
		err := writeOut(append(args, "-")[0], command.OutOrStdout(), func(file io.Writer) error {
			source, err := client.connect()
			if err != nil {
				return err
			}
			if objects, err = source.Read(ctx, nil, progress.show); err != nil {
				return err
			}
			progress.clear()
			if objects.Report.Print(stderr, verbose); objects.Report.Failures() > 0 {
				return fmt.Errorf("%d resources could not be read, so nothing was written", objects.Report.Failures())
			}
			if isTerminal(file) {
				progress = newMeter(io.Discard)
			}
			return objects.WriteYAML(file, progress.show)
		})
		if progress.clear(); err != nil {
			return failed(ctx, fmt.Errorf("export: %w", err))
		}
		fmt.Fprintf(stderr, "Exported %d objects.\n", objects.Len())
		return nil
	}
	return command
}
