package storagequota

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"testing/fstest"
	"time"

	"github.com/keelson-io/keelson/internal/api/rest"
	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/memory"
)

// The tests with a whole server are in the module's root.

func TestMemoryIsTheLeastOfWhatTheSystemAllows(t *testing.T) {
	const machine = "MemFree: 1 kB\nMemTotal:   4096 kB\n"
	for want, files := range map[int64]map[string]string{
		assumedMemory: {},
		4 << 20:       {"proc/meminfo": machine, "sys/fs/cgroup/memory.max": "max\n"},
		1000:          {"proc/meminfo": machine, "sys/fs/cgroup/memory/memory.limit_in_bytes": "1000\n"},
		2000: {
			"proc/meminfo": machine, "proc/self/cgroup": "1:cpu:/\n0::/system.slice/keelson.service\n",
			"sys/fs/cgroup/system.slice/memory.max": "2000\n", "sys/fs/cgroup/system.slice/keelson.service/memory.max": "3000\n",
		},
	} {
		root := fstest.MapFS{}
		for name, text := range files {
			root[name] = &fstest.MapFile{Data: []byte(text)}
		}
		if got := memoryOf(root); got != want {
			t.Errorf("%v: got %d, want %d", files, got, want)
		}
	}
}

func TestTheDefaultLimitsFollowMemoryAndStore(t *testing.T) {
	const stored = 100
	space := func(s storage.Space) func(context.Context) (storage.Space, error) {
		return func(context.Context) (storage.Space, error) { return s, nil }
	}
	for name, c := range map[string]struct {
		Options
		live, total int64
	}{
		"a database":        {Options{}, 1000, unlimited},
		"the memory store":  {Options{InMemory: true}, 1000, 1000},
		"a limit":           {Options{Limit: 5000, InMemory: true}, 5000, 5000},
		"a share":           {Options{Space: space(storage.Space{Free: 1e6, Share: 700})}, 700, 700},
		"a limit, no share": {Options{Limit: 5000, Space: space(storage.Space{Free: 1e6, Share: 700})}, 5000, 5000},
		"a small disk":      {Options{Limit: 5000, Space: space(storage.Space{Used: 200, Free: 600})}, 300, 300},
	} {
		k := &Keeper{options: c.Options, memory: func() int64 { return 4000 }}
		if got, err := k.limits(t.Context(), stored); err != nil || got.live.bytes != c.live || got.total.bytes != c.total {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

// start returns a keeper whose store has so many quotas, one for each of the namespaces n0, n1 and so on.
func start(t testing.TB, quotas int) *Keeper {
	logger := slog.New(slog.DiscardHandler)
	store, err := state.Open(t.Context(), memory.New(), logger, state.Options{})
	if err != nil {
		t.Fatal(err)
	}
	k := New(&rest.Service{Store: store}, logger, Options{})
	var parts sync.WaitGroup
	t.Cleanup(parts.Wait)
	parts.Go(func() { _ = store.Run(t.Context()) })
	parts.Go(func() { k.server.run(t.Context()) })
	if _, _, err := store.Update(t.Context(), state.Author{}, func(txn *state.Txn) error {
		for i := range quotas {
			txn.Put(storage.Key{Scope: quotaScope(0), Name: fmt.Sprint("q", i)},
				state.Content{JSON: fmt.Appendf(nil, `{"spec":{"namespace":"n%d","hard":{"bytes":"1Gi"}}}`, i)})
		}
		return nil
	}); err != nil {
		t.Fatal(err)
	}
	return k
}

// try has use decide a write to the namespace n0, and stores nothing.
func try(t testing.TB, k *Keeper, use func(*state.Txn) error) {
	if _, _, err := k.store.Update(t.Context(), state.Author{}, func(txn *state.Txn) error {
		defer txn.Discard()
		txn.Put(storage.Key{Scope: storage.Scope{Resource: "configmaps"}, Namespace: "n0", Name: "a"}, state.Content{JSON: []byte("{}")})
		txn.Limit(k, state.Ordinary)
		return use(txn)
	}); err != nil {
		t.Fatal(err)
	}
}

func TestNothingIsKeptOfAWorkspaceWithNoQuotaOrNoWrites(t *testing.T) {
	for quotas, wantKept := range []bool{false, true} {
		k := start(t, quotas)
		try(t, k, func(txn *state.Txn) error { return txn.Afford(t.Context()) })
		if kept := k.sweepLedgers(time.Now()); kept != wantKept || k.sweepLedgers(time.Now()) {
			t.Errorf("with %d quotas: a ledger is kept after a write (%t), or after an idle spell", quotas, kept)
		}
	}
}

// BenchmarkReserve is all that the storage limits add to a write.
func BenchmarkReserve(b *testing.B) {
	for _, quotas := range []int{0, 1, 1000} {
		b.Run(fmt.Sprint(quotas, " quotas"), func(b *testing.B) {
			try(b, start(b, quotas), func(txn *state.Txn) (err error) {
				for b.ReportAllocs(); b.Loop() && err == nil; {
					err = txn.Afford(b.Context())
				}
				return err
			})
		})
	}
}
