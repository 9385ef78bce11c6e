package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/keelson-io/keelson/internal/backup"
)

// quietPeriod is longer than a server on a shared store goes without a write: it renews a Lease every three seconds.
const quietPeriod = 5 * time.Second

func migrateCommand() *cobra.Command {
	var dataDir, fromStore, toStore string
	command := &cobra.Command{
		Use:   "migrate --from STORE --to STORE",
		Short: "Copy a stopped server's data to another store",
		Long: "Copy a store that no server is using into an empty one, history included, and verify the copy. The source stays as it is.\n" +
			"No server starts on the new store until this has finished, and it is safe to run again if it was interrupted.",
		Example: "  keelson migrate --from sqlite --data-dir /var/lib/keelson --to postgres://keelson@db/keelson",
		Args:    cobra.NoArgs,
	}
	command.Flags().StringVar(&dataDir, "data-dir", "keelson-data", "`folder` of the database that the store \"sqlite\" means")
	command.Flags().StringVar(&fromStore, "from", "", "the `store` to copy, as for keelson serve --storage")
	command.Flags().StringVar(&toStore, "to", "", "the `store` to fill")
	fromOwn, toOwn := addStorageFor(command, "from-storage-for"), addStorageFor(command, "to-storage-for")
	command.RunE = func(command *cobra.Command, _ []string) error {
		ctx, progress, logger := command.Context(), newMeter(command.ErrOrStderr()), newLogger(command.ErrOrStderr(), false)
		from, err := parseStores("--from", fromStore, fromOwn, dataDir, logger)
		if err != nil {
			return err
		}
		to, err := parseStores("--to", toStore, toOwn, dataDir, logger)
		if err != nil {
			return err
		}
		var names []string
		for _, source := range from.stores {
			names = append(names, source.resource)
			for _, destination := range to.stores {
				if source.value == destination.value {
					return errors.New("the source and the destination name the same store; a resource's store that is to stay needs no flag")
				}
			}
		}
		changes, err := migrate(ctx, from, to, progress)
		if progress.clear(); err != nil {
			return failed(ctx, err)
		}
		to.noteJoined(command, names)
		fmt.Fprintf(command.OutOrStdout(), "Copied and verified %d changes.\n", changes)
		return nil
	}
	return command
}

func migrate(ctx context.Context, from, to *storeSet, progress *meter) (changes int64, err error) {
	// Opening a file that is missing would make it.
	for _, store := range from.stores {
		if path, local := sqlitePath(store.value, ""); local {
			if _, err := os.Stat(path); err != nil {
				return 0, fmt.Errorf("open the source: %w", err)
			}
		}
	}
	source, err := from.open(ctx)
	if err != nil {
		return 0, fmt.Errorf("open the source: %w", err)
	}
	defer func() { err = errors.Join(err, closeAll(source)) }()
	destination, err := to.open(ctx)
	if err != nil {
		return 0, fmt.Errorf("open the destination: %w", err)
	}
	defer func() { err = errors.Join(err, closeAll(destination)) }()
	options := backup.Options{Scratch: cmp.Or(to.scratch, from.scratch), Progress: progress.of("Copying")}
	return backup.Migrate(ctx, source, destination, quietPeriod, options)
}
