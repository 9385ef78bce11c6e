package postgres

import (
	"context"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/keelson-io/keelson/internal/launch"
	"github.com/keelson-io/keelson/internal/testenv"
	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/storagetest"
)

// shared is the server of all tests, started by the first that needs it. It never waits for the disk.
var shared struct {
	once    sync.Once
	server  *launch.Postgres
	url     string
	err     error
	schemas atomic.Int64
}

func TestMain(m *testing.M) {
	code := m.Run()
	if shared.server != nil {
		shared.server.Close()
	}
	os.Exit(code)
}

func server(t testing.TB) *launch.Postgres {
	t.Helper()
	shared.once.Do(func() {
		ctx := context.Background()
		if shared.server, shared.err = launch.StartPostgres(ctx, "synchronous_commit=off", "fsync=off"); shared.err == nil {
			shared.url, shared.err = shared.server.NewDatabase(ctx)
		}
	})
	testenv.Must(t, shared.err)
	return shared.server
}

// newStore returns the URL of a schema that does not exist yet.
func newStore(t testing.TB) string {
	server(t)
	return fmt.Sprintf("%s&timeout=1m&schema=s%d", shared.url, shared.schemas.Add(1))
}

func TestContract(t *testing.T) {
	t.Parallel()
	server(t)
	storagetest.Run(t, storagetest.Driver{Durable: true, New: func(t *testing.T) func() (storage.Log, error) {
		url := newStore(t)
		return func() (storage.Log, error) { return Open(t.Context(), url, Options{}) }
	}})
}

// sql runs statements as the superuser, in a log's schema.
func sql(t testing.TB, l *Log, statements string) string {
	t.Helper()
	out, err := server(t).SQL(t.Context(), l.pool.config.Database, l.qualify(statements))
	testenv.Must(t, err)
	return out
}

func open(t testing.TB, url string) *Log {
	t.Helper()
	log, err := Open(t.Context(), url, Options{})
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, log.Close()) })
	return log
}
