//go:build scenario

package stores

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/keelson-io/keelson/internal/launch"
	"github.com/keelson-io/keelson/internal/testenv"
	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/etcd"
	"github.com/keelson-io/keelson/storage/postgres"
)

// patience is far beyond the drivers' time-outs, and far short of TCP's.
const patience = 25 * time.Second

// eventually repeats a step for as long as the store is unavailable.
func eventually(t *testing.T, step func(context.Context) error) error {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for {
		err := step(ctx)
		if ctx.Err() != nil {
			t.Fatalf("still failing after %v: %v", patience, err)
		}
		if !errors.Is(err, storage.ErrUnavailable) {
			return err
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func tryOpen(ctx context.Context, url string) (storage.Log, error) {
	if strings.HasPrefix(url, "etcd:") {
		return etcd.Open(ctx, url, etcd.Options{})
	}
	return postgres.Open(ctx, url, postgres.Options{})
}

func open(t *testing.T, url string) (log storage.Log) {
	t.Helper()
	testenv.Must(t, eventually(t, func(ctx context.Context) (err error) {
		log, err = tryOpen(ctx, url)
		return err
	}))
	t.Cleanup(func() { testenv.Must(t, log.Close()) })
	return log
}

func newProxy(t *testing.T, target string) *launch.Proxy {
	t.Helper()
	proxy, err := launch.NewProxy(target)
	testenv.Must(t, err)
	t.Cleanup(proxy.Close)
	return proxy
}

func create(name string) []storage.Txn {
	key := storage.Key{Scope: storage.Scope{Resource: "pods"}, Name: name}
	return []storage.Txn{{Conditions: []storage.Condition{{Key: key}}, Changes: []storage.Change{{Key: key, Body: []byte(name)}}}}
}

// write creates some key, and returns its revision.
func write(t *testing.T, log storage.Log) int64 {
	t.Helper()
	var results []storage.Result
	testenv.Must(t, eventually(t, func(ctx context.Context) (err error) {
		results, err = log.Append(ctx, create(fmt.Sprint(time.Now().UnixNano())))
		return err
	}))
	testenv.Must(t, results[0].Err)
	return results[0].Revisions[0]
}

// wantFollowed follows a log from one revision to another.
func wantFollowed(t *testing.T, log storage.Log, after, through int64) {
	t.Helper()
	for after < through {
		testenv.Must(t, eventually(t, func(ctx context.Context) error {
			changes, err := log.Follow(ctx, after)
			for _, c := range changes {
				if after++; c.Revision != after {
					t.Fatalf("got revision %d, want %d", c.Revision, after)
				}
			}
			return err
		}))
	}
}

// wantUnavailable makes every call at once.
func wantUnavailable(t *testing.T, log storage.Log, head int64) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	second := func(_ any, err error) error { return err }
	calls := map[string]func() error{
		"Append":   func() error { return second(log.Append(ctx, create("in vain"))) },
		"Follow":   func() error { return second(log.Follow(ctx, head)) },
		"Head":     func() error { return second(log.Head(ctx)) },
		"Snapshot": func() error { return second(log.Snapshot(ctx, func(storage.Change) error { return nil })) },
		"Versions": func() error {
			return second(log.Versions(ctx, storage.Query{After: head, Through: head + 1, Limit: 1}))
		},
		"Compact": func() error { return log.Compact(ctx, nil) },
		"Shelves": func() error { return second(log.Shelves(ctx, storage.ShelfQuery{})) },
		"At":      func() error { return second(log.At(ctx, storage.Key{}, head)) },
		"Rebase":  func() error { return log.Rebase(ctx, 0) },
	}
	var running sync.WaitGroup
	for name, call := range calls {
		running.Go(func() {
			if err := call(); !errors.Is(err, storage.ErrUnavailable) {
				t.Errorf("%s: got %v, want the store to be unavailable", name, err)
			}
		})
	}
	running.Wait()
}
