package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/keelson-io/keelson/internal/backup"
)

func restoreCommand() *cobra.Command {
	var dataDir, store string
	command := &cobra.Command{
		Use:   "restore FILE",
		Short: "Fill an empty store from a backup",
		Long: "Verify a backup, write it into an empty store, and verify that. Then run keelson serve with the same flags.\n" +
			"No server starts on the store until this has finished, and it is safe to run again if it was interrupted.",
		Example: `  keelson restore cluster.backup --data-dir /var/lib/keelson
  keelson restore cluster.backup --storage postgres://keelson@db/keelson --storage-for events=etcd://etcd:2379/events`,
		Args: cobra.ExactArgs(1),
	}
	command.Flags().StringVar(&dataDir, "data-dir", "keelson-data", "`folder` for an SQLite database")
	command.Flags().StringVar(&store, "storage", "sqlite", "the `store` to fill, as for keelson serve")
	own := addStorageFor(command, "storage-for")
	command.RunE = func(command *cobra.Command, args []string) error {
		ctx, progress := command.Context(), newMeter(command.ErrOrStderr())
		into, err := parseStores("--storage", store, own, dataDir, newLogger(command.ErrOrStderr(), false))
		if err != nil {
			return err
		}
		b, err := restore(ctx, args[0], into, progress)
		if progress.clear(); err != nil {
			return failed(ctx, err)
		}
		into.noteJoined(command, b.StoreNames())
		fmt.Fprintf(command.OutOrStdout(), "Restored and verified the backup of %s, with %d changes.\n",
			b.Taken.Format(time.RFC3339), b.Changes())
		return nil
	}
	return command
}

func restore(ctx context.Context, path string, into *storeSet, progress *meter) (_ *backup.Backup, err error) {
	if info, err := os.Stat(path); path == "-" || err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is no file; a backup is read more than once, so save it to one first", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	b, err := backup.Open(ctx, file, progress.of("Verifying"))
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	stores, err := into.open(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, closeAll(stores)) }()
	return b, b.Restore(ctx, stores, backup.Options{Scratch: into.scratch, Progress: progress.of("Restoring")})
}

// storeSet is a main store and those of single resources, as flags name them.
type storeSet struct {
	stores []ownStore
	// scratch is the folder of a main store that is a file. The system's folder for scratch files is often small.
	scratch string
}

func parseStores(flag, value string, own *storageFor, dataDir string, logger *slog.Logger) (*storeSet, error) {
	if value == "memory" {
		return nil, fmt.Errorf("%s must name a store that outlasts this command, and memory does not", flag)
	}
	if dataDir == "" {
		return nil, errors.New("--data-dir is empty; name a folder")
	}
	open, err := storeOpener(flag, value, dataDir, logger)
	if err != nil {
		return nil, err
	}
	set := &storeSet{}
	if set.stores, err = own.parse(value, dataDir, logger); err != nil {
		return nil, err
	}
	if path, local := sqlitePath(value, dataDir); local {
		value, set.scratch = "sqlite:"+path, filepath.Dir(path)
	}
	set.stores = append(set.stores, ownStore{backup.Main, value, open})
	return set, nil
}

func (s *storeSet) open(ctx context.Context) (backup.Stores, error) {
	logs := backup.Stores{}
	for _, store := range s.stores {
		log, err := store.open(ctx)
		if err != nil {
			return nil, errors.Join(err, closeAll(logs))
		}
		logs[store.resource] = log
	}
	return logs, nil
}

// noteJoined tells of the resources that had stores of their own and have none in the set.
func (s *storeSet) noteJoined(command *cobra.Command, had []string) {
	for _, resource := range had {
		if !slices.ContainsFunc(s.stores, func(store ownStore) bool { return store.resource == resource }) {
			fmt.Fprintf(command.OutOrStdout(), "The %s, which had a store of their own, are now in the main store.\n", resource)
		}
	}
}
