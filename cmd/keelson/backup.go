package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/keelson-io/keelson/internal/backup"
	"github.com/keelson-io/keelson/internal/transfer"
)

func backupCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "backup FILE",
		Short: "Save a running server's data, with its history",
		Long: "Save a running server's data, with its history. FILE appears once it is whole and verified; - is standard output.\n" +
			"It holds the cluster's Secrets and its certificate authority, which are sealed only if the server seals them.",
		Example: "  keelson backup cluster.backup",
		Args:    cobra.ExactArgs(1),
	}
	client := addClientFlags(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		if args[0] == "-" && isTerminal(command.OutOrStdout()) {
			return errors.New("a backup is not text; name a file, or send it into a pipe")
		}
		ctx, progress := command.Context(), newMeter(command.ErrOrStderr())
		var changes int64
		err := writeOut(args[0], command.OutOrStdout(), func(file io.Writer) error {
			server, err := client.connect()
			if err != nil {
				return err
			}
			stream, err := server.Backup(ctx)
			if err != nil {
				return err
			}
			defer stream.Close()
			changes, err = backup.Verify(ctx, io.TeeReader(stream, file), progress.of("Saving"))
			return err
		})
		if progress.clear(); err != nil {
			return failed(ctx, fmt.Errorf("take a backup: %w", err))
		}
		fmt.Fprintf(command.ErrOrStderr(), "Saved and verified %d changes.\n", changes)
		return nil
	}
	return command
}

func (c *clientFlags) connect() (*transfer.Cluster, error) {
	config, err := c.config()
	if err != nil {
		return nil, err
	}
	return transfer.Connect(config)
}

// failed is the failure of a command that is safe to repeat.
func failed(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return failure{errors.New("interrupted; it is safe to run the command again")}
	}
	return failure{err}
}
