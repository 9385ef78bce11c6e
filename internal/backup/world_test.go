package backup_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/keelson-io/keelson/internal/backup"
	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/memory"
	"github.com/keelson-io/keelson/storage/sqlite"
	"github.com/keelson-io/keelson/storage/storagetest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func unseen(int64, int64) {}

func options(t testing.TB) backup.Options {
	return backup.Options{Scratch: t.TempDir(), Progress: unseen}
}

func newMemory(testing.TB) storage.Log { return memory.New() }

func newSQLite(t testing.TB) storage.Log {
	log := must(sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "keelson.db")))
	t.Cleanup(func() { _ = log.Close() })
	return log
}

// fileOf returns a backup of the stores.
func fileOf(t testing.TB, stores backup.Stores) []byte {
	captured := must(backup.Capture(t.Context(), stores, t.TempDir()))
	defer captured.Close()
	var file bytes.Buffer
	if err := captured.Write(&file); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func restore(t testing.TB, file []byte, into backup.Stores) error {
	b, err := backup.Open(t.Context(), bytes.NewReader(file), unseen)
	if err != nil {
		return err
	}
	return b.Restore(t.Context(), into, options(t))
}

// world writes a random history to a log, and remembers all of it.
type world struct {
	*rand.Rand
	log       storage.Log
	resources []string
	now       time.Time
	live      map[storage.Key]int64
	changes   []storage.Change
	purges    bool
}

func newWorld(log storage.Log, seed uint64, resources ...string) *world {
	start := time.Date(2001, 2, 3, 4, 5, 6, 0, time.UTC)
	return &world{Rand: rand.New(rand.NewPCG(seed, 0)), log: log, resources: resources, now: start, live: map[storage.Key]int64{}}
}

func (w *world) run(steps int) *world {
	for range steps {
		if w.IntN(25) == 0 {
			w.compact()
		} else {
			w.write()
		}
	}
	return w
}

func (w *world) scope() storage.Scope {
	return storage.Scope{Workspace: w.Int64N(2), Resource: w.resources[w.IntN(len(w.resources))]}
}

func (w *world) write() {
	w.now = w.now.Add(time.Duration(w.IntN(3)) * time.Second)
	c := storage.Change{
		Key: w.key(), Subresource: []string{"", "status"}[w.IntN(2)],
		Recorded: w.now, Valid: w.now.Add(-time.Duration(w.IntN(3)) * time.Hour), User: fmt.Sprint("user ", w.Uint64()), Verb: "patch",
	}
	if c.Deleted = w.live[c.Key] != 0 && w.IntN(3) == 0; !c.Deleted {
		c.Body, c.Index = bytes.Repeat(fmt.Append(nil, w.IntN(100)), w.IntN(1<<w.IntN(10))), fmt.Append(nil, w.IntN(100))
	}
	txn := storage.Txn{Conditions: []storage.Condition{{Key: c.Key, Revision: w.live[c.Key]}}, Changes: []storage.Change{c}}
	c.Revision = must(w.log.Append(context.Background(), []storage.Txn{txn}))[0].Revisions[0]
	if w.changes, w.live[c.Key] = append(w.changes, c), c.Revision; c.Deleted {
		delete(w.live, c.Key)
	}
}

func (w *world) compact() {
	keep := storage.Retention{Bytes: w.Int64N(1 << w.IntN(12)), Since: w.now.Add(-time.Duration(w.IntN(200)) * time.Second), Forget: true}
	if key := w.key(); w.IntN(4) == 0 && w.purges {
		must(0, w.log.Purge(context.Background(), key, math.MaxInt64))
	} else {
		must(0, w.log.Compact(context.Background(), map[storage.Shelf]storage.Retention{key.Shelf(): keep, w.key().Shelf(): keep}))
	}
}

func (w *world) key() storage.Key {
	if w.IntN(8) == 0 {
		return storage.Key{Scope: w.scope(), Namespace: "brief", Name: "0"}
	}
	return storage.Key{Scope: w.scope(), Namespace: []string{"", "a\x00\xff"}[w.IntN(2)], Name: fmt.Sprint(w.IntN(3))}
}

func describe(c *storage.Change) string {
	if c == nil {
		return "nothing"
	}
	return fmt.Sprintf("%#v deleted=%v erased=%v %d %d %q %q %q %q %q",
		c.Key, c.Deleted, c.Erased, c.Recorded.UnixMicro(), c.Valid.UnixMicro(), c.User, c.Verb, c.Subresource, c.Index, c.Body)
}

// visible is all that a reader can learn from a log about some resources, or with none about all, but for the revisions.
func visible(log storage.Log, resources ...string) (lines []string) {
	ctx := context.Background()
	wanted := func(s storage.Scope) bool {
		return resources == nil && s.Resource != state.RestoreResource && s.Resource != state.PlacementResource ||
			slices.Contains(resources, s.Resource)
	}
	byRevision := map[int64]string{}
	head := must(log.Snapshot(ctx, func(c storage.Change) error {
		if wanted(c.Scope) {
			byRevision[c.Revision] = describe(&c) + " is live"
		}
		return nil
	}))
	for scope, after := range must(storagetest.Horizons(ctx, log)) {
		for wanted(scope) {
			versions := must(log.Versions(ctx, storage.Query{Scope: scope, After: after, Through: head, Limit: 100}))
			if len(versions) == 0 {
				break
			}
			for _, v := range versions {
				after = v.Revision
				byRevision[after] += describe(&v.Change) + " replaced " + describe(v.Previous)
			}
		}
	}
	for _, revision := range slices.Sorted(maps.Keys(byRevision)) {
		lines = append(lines, byRevision[revision])
	}
	return lines
}

func wantSame(t testing.TB, got, want []string) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Fatalf("change %d is\n%.600s\nwant\n%.600s", i, got[i], want[i])
		}
	}
	if len(got) != len(want) || len(want) == 0 {
		t.Fatalf("got %d changes, want %d, and some", len(got), len(want))
	}
}

func wantError(t testing.TB, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Fatalf("got error %v, want one with %q", err, words)
	}
}

// wantOnlyTruePast requires that every state which a restored log shows of a scope is one that the world had, and
// that they come in the same order and end with the state at a revision.
func (w *world) wantOnlyTruePast(t testing.TB, log storage.Log, through int64) {
	t.Helper()
	live := map[storage.Scope]map[storage.Key]string{}
	head := must(log.Snapshot(t.Context(), func(c storage.Change) error {
		if live[c.Scope] == nil {
			live[c.Scope] = map[storage.Key]string{}
		}
		live[c.Scope][c.Key] = describe(&c)
		return nil
	}))
	horizons := must(storagetest.Horizons(t.Context(), log))
	for scope, states := range w.states(through) {
		var versions []storage.Version
		for after, known := horizons[scope]; known; after = versions[len(versions)-1].Revision {
			page := must(log.Versions(t.Context(), storage.Query{Scope: scope, After: after, Through: head, Limit: 100}))
			if versions = append(versions, page...); len(page) == 0 {
				break
			}
		}
		state := map[storage.Key]string{}
		maps.Copy(state, live[scope])
		for undone := 0; ; undone++ {
			if undone >= len(states) || !maps.Equal(state, states[len(states)-1-undone]) {
				t.Fatalf("%v with %d changes undone has a state that never was", scope, undone)
			}
			if undone == len(versions) {
				break
			}
			v := versions[len(versions)-1-undone]
			if delete(state, v.Key); v.Previous != nil {
				state[v.Key] = describe(v.Previous)
			}
		}
	}
}

// states returns the states that each scope went through, from the empty one.
func (w *world) states(through int64) map[storage.Scope][]map[storage.Key]string {
	all := map[storage.Scope][]map[storage.Key]string{}
	for _, c := range w.changes {
		if all[c.Scope] == nil {
			all[c.Scope] = []map[storage.Key]string{{}}
		}
		if c.Revision > through {
			continue
		}
		state := maps.Clone(all[c.Scope][len(all[c.Scope])-1])
		if state[c.Key] = describe(&c); c.Deleted {
			delete(state, c.Key)
		}
		all[c.Scope] = append(all[c.Scope], state)
	}
	return all
}

// hooked is a Log that tells of each call that a backup or a restore makes, before and after it, and may fail there.
type hooked struct {
	storage.Log
	hook   func(call string) error
	shared bool
}

func (h *hooked) around(call string, do func() error) error {
	if err := h.hook("before " + call); err != nil {
		return err
	}
	return errors.Join(do(), h.hook("after "+call))
}

func (h *hooked) Shared() bool { return h.shared }

func (h *hooked) Append(ctx context.Context, batch []storage.Txn) (results []storage.Result, err error) {
	err = h.around("Append", func() error { results, err = h.Log.Append(ctx, batch); return err })
	return results, err
}

func (h *hooked) Snapshot(ctx context.Context, visit func(storage.Change) error) (head int64, err error) {
	err = h.around("Snapshot", func() error { head, err = h.Log.Snapshot(ctx, visit); return err })
	return head, err
}

// Versions gives short pages, so that there is much room between them.
func (h *hooked) Versions(ctx context.Context, query storage.Query) (versions []storage.Version, err error) {
	query.Limit = 5
	err = h.around("Versions", func() error { versions, err = h.Log.Versions(ctx, query); return err })
	return versions, err
}

func (h *hooked) Compact(ctx context.Context, retention map[storage.Shelf]storage.Retention) error {
	return h.around("Compact", func() error { return h.Log.Compact(ctx, retention) })
}
