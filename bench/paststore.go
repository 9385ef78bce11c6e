package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strconv"

	"github.com/keelson-io/keelson/internal/launch"
	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/postgres"
	"github.com/keelson-io/keelson/storage/sqlite"
)

// pastStore is a store that the benchmark fills itself, and then starts servers on.
type pastStore struct {
	dir, flag string
	open      func(context.Context) (storage.Log, error)
	size      func(context.Context) (int64, error)
	// hurry turns off, or on again, what only slows the filling. upkeep does what the store would have had days for.
	hurry  func(ctx context.Context, on bool) error
	upkeep func(context.Context) error
	pids   func() []int
}

func newSQLiteStore(o *options) (*pastStore, error) {
	dir, err := os.MkdirTemp(o.dir, "past")
	path := filepath.Join(dir, "keelson.db")
	return &pastStore{
		dir: dir, flag: "sqlite",
		open: func(ctx context.Context) (storage.Log, error) { return sqlite.OpenUnsynced(ctx, path) },
		size: func(context.Context) (int64, error) {
			info, err := os.Stat(path)
			if err != nil {
				return 0, err
			}
			return info.Size(), nil
		},
		hurry:  func(context.Context, bool) error { return nil },
		upkeep: func(context.Context) error { return nil },
		pids:   func() []int { return nil },
	}, err
}

func newPostgresStore(ctx context.Context, o *options, server *launch.Postgres) (*pastStore, error) {
	dir, err := os.MkdirTemp(o.dir, "past")
	if err != nil {
		return nil, err
	}
	url, err := server.NewDatabase(ctx)
	if err != nil {
		return nil, err
	}
	database := regexp.MustCompile(`/(\w+)\?`).FindStringSubmatch(url)[1]
	return &pastStore{
		dir: dir, flag: url, pids: server.PIDs,
		open: func(ctx context.Context) (storage.Log, error) {
			return postgres.Open(ctx, url+"&timeout=5m", postgres.Options{})
		},
		size: func(ctx context.Context) (int64, error) {
			text, err := server.SQL(ctx, database, `SELECT pg_database_size(current_database())`)
			size, parseErr := strconv.ParseInt(text, 10, 64)
			return size, errors.Join(err, parseErr)
		},
		hurry: func(ctx context.Context, on bool) error {
			statement := `ALTER TABLE changes SET LOGGED; ANALYZE`
			if on {
				statement = `ALTER TABLE changes SET UNLOGGED`
			}
			_, err := server.SQL(ctx, database, statement)
			return err
		},
		upkeep: func(ctx context.Context) error {
			_, err := server.SQL(ctx, database, `VACUUM (TRUNCATE false) changes, live, archive`)
			return err
		},
	}, nil
}

// fill calls write with a function that adds a change, and returns the live versions that result.
func (p *pastStore) fill(ctx context.Context, write writer) (live []storage.Change, err error) {
	err = p.with(ctx, func(log storage.Log) error {
		if err := p.hurry(ctx, true); err != nil {
			return err
		}
		if err := errors.Join(newFiller(log).fill(ctx, p.upkeep, write), p.hurry(ctx, false)); err != nil {
			return err
		}
		_, err := log.Snapshot(ctx, func(c storage.Change) error {
			live = append(live, c)
			return nil
		})
		return err
	})
	return live, err
}

func (p *pastStore) with(ctx context.Context, use func(storage.Log) error) error {
	log, err := p.open(ctx)
	if err != nil {
		return err
	}
	return errors.Join(use(log), log.Close())
}

// serve runs a server on the store, with a retention that keeps all of any size of past.
func (p *pastStore) serve(ctx context.Context, o *options, use func(*session) error) (err error) {
	s := &session{options: o, side: keelsonSide}
	if err := os.RemoveAll(filepath.Join(p.dir, "admin.kubeconfig")); err != nil {
		return err
	}
	if s.server, err = launch.Keelson(ctx, o.keelson, p.dir, "--storage", p.flag, "--history-size", "1Ti"); err != nil {
		return err
	}
	defer s.server.Kill()
	if s.client, err = connect(ctx, s.server.Config, "json", o.connections); err != nil {
		return err
	}
	defer s.client.close()
	return use(s)
}

func takeSpecimen(ctx context.Context, o *options) (*specimen, error) {
	store, err := newSQLiteStore(o)
	if err != nil {
		return nil, err
	}
	if err := store.serve(ctx, o, func(s *session) error {
		if err := s.createNamespaces(ctx); err != nil {
			return err
		}
		_, err := s.client.doAll(ctx, []request{s.client.create(collection(mainNamespace, "pods"), pod(0)), report(0, 0)}, 1)
		return err
	}); err != nil {
		return nil, err
	}
	found := &specimen{}
	return found, store.with(ctx, func(log storage.Log) error {
		_, err := log.Snapshot(ctx, func(c storage.Change) error {
			if c.Resource == "pods" {
				found.pod, found.uid = c, string(regexp.MustCompile(`"uid":"([^"]+)"`).FindSubmatch(c.Body)[1])
			} else if c.Resource == "namespaces" && (c.Name == mainNamespace || c.Name == loneNamespace) {
				found.surroundings = append(found.surroundings, c)
			}
			return nil
		})
		return err
	})
}
