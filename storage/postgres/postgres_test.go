package postgres

import (
	"context"
	"errors"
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

// shared is the server of all tests, started by the first that needs it. Its settings are the ones that the
// driver must not depend on.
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

func must(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, launch.ErrNotInstalled) {
		testenv.Missing(t, "a program: "+err.Error())
	}
	if err != nil {
		t.Fatal(err)
	}
}

func server(t testing.TB) *launch.Postgres {
	t.Helper()
	shared.once.Do(func() {
		ctx := context.Background()
		if shared.server, shared.err = launch.StartPostgres(ctx, "synchronous_commit=off"); shared.err == nil {
			shared.url, shared.err = shared.server.NewDatabase(ctx)
		}
	})
	must(t, shared.err)
	return shared.server
}

// newStore returns the URL of a schema that does not exist yet.
func newStore(t testing.TB) string {
	server(t)
	return inNewSchema(shared.url)
}

func inNewSchema(url string) string {
	return fmt.Sprintf("%s&timeout=1m&schema=s%d", url, shared.schemas.Add(1))
}

func runContract(t *testing.T, database string) {
	storagetest.Run(t, storagetest.Driver{Durable: true, New: func(t *testing.T) func() (storage.Log, error) {
		url := inNewSchema(database)
		return func() (storage.Log, error) { return Open(t.Context(), url, Options{}) }
	}})
}

func TestContract(t *testing.T) {
	t.Parallel()
	server(t)
	runContract(t, shared.url)
}
