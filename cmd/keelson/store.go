package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/etcd"
	"github.com/keelson-io/keelson/storage/memory"
	"github.com/keelson-io/keelson/storage/postgres"
	"github.com/keelson-io/keelson/storage/sqlite"
)

// storeForms lists the values that name a store.
const storeForms = "sqlite, sqlite:PATH, memory, postgres://USER@HOST/DATABASE or etcd://HOST:PORT/PREFIX"

type opener func(context.Context) (storage.Log, error)

// storeOpener returns the way to open the store that a flag names. No error repeats the value, which may
// hold a password.
func storeOpener(flag, value, dataDir string, logger *slog.Logger) (opener, error) {
	if path, ok := sqlitePath(value, dataDir); ok {
		return func(ctx context.Context) (storage.Log, error) { return asLog(sqlite.Open(ctx, path)) }, nil
	}
	switch scheme, _, isURL := strings.Cut(strings.ToLower(strings.TrimSpace(value)), "://"); {
	case value == "memory":
		return func(context.Context) (storage.Log, error) { return memory.New(), nil }, nil
	case isURL && (scheme == "postgres" || scheme == "postgresql"):
		return func(ctx context.Context) (storage.Log, error) {
			return asLog(postgres.Open(ctx, value, postgres.Options{Logger: logger}))
		}, nil
	case isURL && scheme == "etcd":
		return func(ctx context.Context) (storage.Log, error) {
			return asLog(etcd.Open(ctx, value, etcd.Options{Password: os.Getenv("ETCDCTL_PASSWORD"), Logger: logger}))
		}, nil
	}
	return nil, fmt.Errorf("%s must be %s", flag, storeForms)
}

// sqlitePath returns the file that a value names, if it names one.
func sqlitePath(value, dataDir string) (string, bool) {
	if value == "sqlite" {
		return filepath.Join(dataDir, "keelson.db"), true
	}
	path, ok := strings.CutPrefix(value, "sqlite:")
	path = strings.TrimPrefix(path, "//")
	return path, ok && path != ""
}

// asLog keeps a driver's nil pointer from becoming a Log that is not nil.
func asLog(log storage.Log, err error) (storage.Log, error) {
	if err != nil {
		return nil, err
	}
	return log, nil
}
