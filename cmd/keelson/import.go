package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/keelson-io/keelson/internal/transfer"
)

func importCommand() *cobra.Command {
	var options transfer.Options
	var verbose bool
	command := &cobra.Command{
		Use:   "import (--from-kubeconfig FILE | FILE...)",
		Short: "Copy objects from a cluster or from YAML into a running server",
		Long: "Copy objects into a running server with their uids, owners, status and creation times: from a live Kubernetes cluster,\n" +
			"or from YAML or JSON in files, folders or - (standard input). It is safe to interrupt and to run again.",
		Example: `  keelson import --from-kubeconfig old-cluster.kubeconfig
  keelson import cluster.yaml`,
	}
	client, from, flags := addClientFlags(command), &clientFlags{command: command}, command.Flags()
	flags.StringVar(&from.kubeconfig, "from-kubeconfig", "", "kubeconfig `file` of the cluster to copy, which is only read")
	flags.StringVar(&from.context, "from-context", "", "`name` of the context of the cluster to copy")
	flags.BoolVar(&options.Overwrite, "overwrite", false, "replace the objects that are there already")
	flags.StringVarP(&options.Namespace, "namespace", "n", "default", "`name` of the namespace for objects in files that name none")
	flags.BoolVarP(&verbose, "verbose", "v", false, "name every object that is skipped or fails")

	command.RunE = func(command *cobra.Command, files []string) error {
		if live := from.kubeconfig != "" || from.context != ""; live == (len(files) > 0) {
			return errors.New("name either a cluster, with --from-kubeconfig, or files")
		}
		ctx, progress := command.Context(), newMeter(command.ErrOrStderr())
		options.Progress = progress.show
		objects, err := runImport(command, client, from, files, options)
		if progress.clear(); objects != nil {
			report := &objects.Report
			report.Print(command.OutOrStdout(), verbose)
			fmt.Fprintf(command.OutOrStdout(), "%d created, %d replaced, %d there already, %d failed.\n",
				report.Created, report.Replaced, report.Present, report.Failures())
			if err == nil && report.Failures() > 0 {
				err = errors.New("not everything was imported; mend what failed, and run the command again")
			} else if err != nil {
				err = fmt.Errorf("%w; it is safe to run the command again", err)
			}
		}
		if err != nil {
			return failed(ctx, err)
		}
		return nil
	}
	return command
}

// runImport returns the objects once it has begun to write.
func runImport(command *cobra.Command, to, from *clientFlags, files []string, options transfer.Options) (*transfer.Inventory, error) {
	ctx := command.Context()
	destination, err := to.connect()
	if err != nil {
		return nil, err
	}
	if err := destination.CheckImport(ctx); err != nil {
		return nil, err
	}
	read := func() (*transfer.Inventory, error) {
		if len(files) > 0 {
			return transfer.ReadFiles(files, command.InOrStdin())
		}
		source, err := from.connect()
		if err != nil {
			return nil, fmt.Errorf("the cluster to copy: %w", err)
		}
		return source.Read(ctx, destination, options.Progress)
	}
	objects, err := read()
	if err != nil {
		return nil, err
	}
	return objects, destination.Import(ctx, objects, options)
}
