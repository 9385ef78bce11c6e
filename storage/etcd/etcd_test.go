package etcd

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

// shared is the etcd of all tests, started by the first that needs it. It has TLS and the default limits.
var shared struct {
	once     sync.Once
	server   *launch.Etcd
	err      error
	prefixes atomic.Int64
}

func TestMain(m *testing.M) {
	code := m.Run()
	if shared.server != nil {
		shared.server.Close()
	}
	os.Exit(code)
}

func server(t testing.TB) *launch.Etcd {
	t.Helper()
	shared.once.Do(func() {
		options := launch.EtcdOptions{TLS: true, Flags: []string{"--unsafe-no-fsync"}}
		shared.server, shared.err = launch.StartEtcd(context.Background(), options)
	})
	testenv.Must(t, shared.err)
	return shared.server
}

// newStore returns the URL of a prefix that is empty.
func newStore(t testing.TB) string {
	return server(t).URL(fmt.Sprint("store", shared.prefixes.Add(1))) + "&timeout=1m"
}

func TestContract(t *testing.T) {
	server(t)
	storagetest.Run(t, storagetest.Driver{Durable: true, New: func(t *testing.T) func() (storage.Log, error) {
		url := newStore(t)
		return func() (storage.Log, error) { return Open(t.Context(), url, Options{}) }
	}})
}

func open(t testing.TB, url string) *Log {
	t.Helper()
	log, err := Open(t.Context(), url, Options{})
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, log.Close()) })
	return log
}
