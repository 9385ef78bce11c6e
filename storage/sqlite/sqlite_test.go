package sqlite

import (
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/storagetest"
)

func TestContract(t *testing.T) {
	t.Parallel()
	storagetest.Run(t, storagetest.Driver{Durable: true, New: func(t *testing.T) func() (storage.Log, error) {
		path := newPath(t)
		return func() (storage.Log, error) { return Open(t.Context(), path) }
	}})
}

// Close writes the summary and empties the write-ahead log. Here each Open finds the files as they were before that.
func TestContractAcrossCrashes(t *testing.T) {
	t.Parallel()
	storagetest.Run(t, storagetest.Driver{Durable: true, New: func(t *testing.T) func() (storage.Log, error) {
		path := newPath(t)
		return func() (storage.Log, error) {
			log, err := Open(t.Context(), path)
			return crashing{Log: log, before: func() { path = crashImage(t, path) }}, err
		}
	}})
}

type crashing struct {
	*Log
	before func()
}

func (c crashing) Close() error {
	if !c.closed {
		c.before()
	}
	return c.Log.Close()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newPath(t testing.TB) string {
	return filepath.Join(t.TempDir(), "store.db")
}

// crashImage copies the files of an open store, as a crash would leave them, and returns the copy's path.
func crashImage(t testing.TB, path string) string {
	image := newPath(t)
	must(t, os.CopyFS(filepath.Dir(image), os.DirFS(filepath.Dir(path))))
	return image
}

// fixture is an open store, and the live revisions that it has acknowledged.
type fixture struct {
	t testing.TB
	*Log
	acknowledged map[storage.Key]int64
}

func open(t testing.TB, path string) *fixture {
	t.Helper()
	f := &fixture{t: t, acknowledged: map[storage.Key]int64{}}
	f.reopen(path)
	t.Cleanup(func() { must(t, f.Close()) })
	return f
}

func (f *fixture) reopen(path string) {
	f.t.Helper()
	if f.Log != nil {
		must(f.t, f.Close())
	}
	log, err := Open(f.t.Context(), path)
	must(f.t, err)
	f.Log = log
}

func pod(number int) storage.Key {
	return storage.Key{Scope: storage.Scope{Resource: "pods"}, Namespace: "default", Name: fmt.Sprint("pod-", number)}
}

func body(size int) []byte {
	return []byte(strings.Repeat("b", size))
}

// put writes count pods in one batch, from the one numbered first.
func (f *fixture) put(first, count int, body []byte) error {
	batch := make([]storage.Txn, count)
	for i := range batch {
		key := pod(first + i)
		batch[i] = storage.Txn{
			Conditions: []storage.Condition{{Key: key, Revision: f.acknowledged[key]}},
			Changes:    []storage.Change{{Key: key, Body: body, Recorded: time.Unix(1e9, 0), User: "alice", Verb: "update"}},
		}
	}
	results, err := f.Append(f.t.Context(), batch)
	for i, result := range results {
		if result.Err != nil {
			return result.Err
		}
		f.acknowledged[batch[i].Changes[0].Key] = result.Revisions[0]
	}
	return err
}

func (f *fixture) compact(keepBytes int64) error {
	if err := f.Tidy(f.t.Context(), math.MaxInt64, time.Time{}); err != nil {
		return err
	}
	return f.Compact(f.t.Context(), map[storage.Shelf]storage.Retention{pod(0).Shelf(): {Bytes: keepBytes}})
}

func (f *fixture) wantAcknowledged() {
	f.t.Helper()
	live := map[storage.Key]int64{}
	_, err := f.Snapshot(f.t.Context(), func(c storage.Change) error {
		live[c.Key] = c.Revision
		return nil
	})
	if must(f.t, err); !maps.Equal(live, f.acknowledged) {
		f.t.Fatalf("the %d live versions are not the %d acknowledged ones", len(live), len(f.acknowledged))
	}
}

func wantMessage(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got error %v, want one with %q", err, part)
		}
	}
}
