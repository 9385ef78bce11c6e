package main

import (
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/kinds"
	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/memory"
)

// storageFor is a flag such as --storage-for.
type storageFor struct {
	name   string
	values []string
}

// ownStore is the store of one resource.
type ownStore struct {
	resource string
	// value is as for --storage.
	value string
	open  opener
}

func addStorageFor(command *cobra.Command, name string) *storageFor {
	f := &storageFor{name: name}
	// A URL may have commas, so the flag is repeated and not split.
	command.Flags().StringArrayVar(&f.values, name, nil,
		"`RESOURCE=STORE` keeps a resource, such as events, in a store of its own; may be repeated")
	return f
}

func addReplicaFlags(command *cobra.Command, config *keelson.Config) {
	flags := command.Flags()
	flags.StringSliceVar(&config.AbandonStorageFor, "abandon-storage-for", nil,
		"`resources` that are to do without the store that --storage-for gave them; nothing in it is deleted")
	flags.DurationVar(&config.ShutdownDelay, "shutdown-delay-duration", 0,
		"how long to go on serving, though unready, after a signal to stop; 2s lets balancers turn away first")
	flags.Func("advertise-address", "`IP` address at which pods reach this server; the default is the one that it listens on",
		func(text string) (err error) {
			if config.AdvertiseAddress, err = netip.ParseAddr(strings.TrimSpace(text)); err != nil {
				return errors.New("give an IP address with no port, such as 10.0.0.5")
			}
			return nil
		})
}

// parse checks the values against each other and against main, the value of --storage. No error repeats a
// store, which may hold a password.
func (f *storageFor) parse(main, dataDir string, logger *slog.Logger) (stores []ownStore, err error) {
	place := func(value string) string {
		if path, ok := sqlitePath(value, dataDir); ok {
			path, _ = filepath.Abs(path) // Without a working directory, opening it fails too.
			return path
		}
		return value
	}
	users := map[string]string{place(main): "the main store"}
	for _, given := range f.values {
		resource, value, _ := strings.Cut(given, "=")
		resource, value = strings.TrimSpace(resource), strings.TrimSpace(value)
		if value == "" || len(validation.IsDNS1123Subdomain(strings.ToLower(resource))) > 0 {
			return nil, fmt.Errorf("--%s takes RESOURCE=STORE, such as events=sqlite or events=postgres://USER@HOST/DATABASE", f.name)
		}
		flag := "--" + f.name + " " + resource
		if err := kinds.CheckApart(resource); err != nil {
			return nil, fmt.Errorf("%s: %w", flag, err)
		}
		for _, earlier := range stores {
			if earlier.resource == resource {
				return nil, fmt.Errorf("%s is given twice; a resource has one store", flag)
			}
		}
		if value == "sqlite" {
			value = "sqlite:" + filepath.Join(dataDir, resource+".db")
		}
		if user := users[place(value)]; user != "" && value != "memory" {
			return nil, fmt.Errorf("%s names %s; give it another file, schema or prefix", flag, user)
		}
		users[place(value)] = "the store for " + resource
		open, err := storeOpener(flag, value, dataDir, logger)
		if err != nil {
			return nil, err
		}
		stores = append(stores, ownStore{resource, value, open})
	}
	return stores, nil
}

// openLater returns logs that open their stores on first use, so that a server starts while one is down.
func openLater(stores []ownStore) map[string]storage.Log {
	logs := map[string]storage.Log{}
	for _, s := range stores {
		if _, local := sqlitePath(s.value, ""); s.value == "memory" {
			logs[s.resource] = memory.New()
		} else {
			logs[s.resource] = &lateLog{open: s.open, shared: !local, scarce: strings.HasPrefix(s.value, "etcd://")}
		}
	}
	return logs
}

func closeAll(logs map[string]storage.Log) (err error) {
	for _, log := range logs {
		err = errors.Join(err, log.Close())
	}
	return err
}
