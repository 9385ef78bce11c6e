package backup_test

import (
	"testing"
	"time"

	"github.com/keelson-io/keelson/internal/backup"
	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/memory"
	"github.com/keelson-io/keelson/storage/storagetest"
)

func migrate(t *testing.T, from, to backup.Stores) error {
	_, err := backup.Migrate(t.Context(), from, to, time.Millisecond, options(t))
	return err
}

func tiesOf(t *testing.T, log storage.Log) state.Ties {
	ties := state.Ties{}
	must(log.Snapshot(t.Context(), func(c storage.Change) error { return ties.Add(&c) }))
	return ties
}

func wantTied(t *testing.T, stores backup.Stores, resource string) {
	t.Helper()
	named, own := tiesOf(t, stores[""]).Named(resource), tiesOf(t, stores[resource]).Own(resource)
	if named == "" || named != own {
		t.Fatalf("the main store keeps %s in the store %q, and theirs is %q", resource, named, own)
	}
}

// tied returns the stores of a server that has run for long: the records that tie them have been rewritten, as
// when a namespace is deleted, and their past has been compacted.
func tied(t *testing.T, resources ...string) backup.Stores {
	main := newWorld(memory.New(), 1, "pods").run(20)
	stores := backup.Stores{"": main.log}
	rewrite := func(w *world, c storage.Change) {
		c.Recorded = w.now
		for revision, i := int64(0), 0; i < 2; i++ {
			txn := storage.Txn{Conditions: []storage.Condition{{Key: c.Key, Revision: revision}}, Changes: []storage.Change{c}}
			revision = must(w.log.Append(t.Context(), []storage.Txn{txn}))[0].Revisions[0]
		}
		must(0, storagetest.DropPast(t.Context(), w.log))
		w.run(20)
	}
	for _, resource := range resources {
		own := newWorld(memory.New(), 2, resource).run(20)
		inMain, inOwn := state.Tie(resource, t.Name()+resource)
		rewrite(main, inMain)
		rewrite(own, inOwn)
		stores[resource] = own.log
	}
	return stores
}

func TestStoresThatHaveRunForLongCanBeJoined(t *testing.T) {
	from, joined := tied(t, "events", "leases"), memory.New()
	must(0, restore(t, fileOf(t, from), backup.Stores{"": joined}))
	for _, resource := range []string{"events", "leases"} {
		wantSame(t, visible(joined, resource), visible(from[resource]))
		if named := tiesOf(t, joined).Named(resource); named != "" {
			t.Errorf("%s are still said to be in the store %q", resource, named)
		}
	}
}

func TestAMigrationLeavesNoResourceBehindUnnoticed(t *testing.T) {
	from := tied(t, "events")
	main, events := from[""], from["events"]
	for want, sources := range map[string]backup.Stores{
		"is not being copied":          {"": main},
		"is not the store that events": {"": main, "events": memory.New()},
		"keeps pods in its main store": {"": main, "events": events, "pods": memory.New()},
	} {
		to := backup.Stores{"": memory.New(), "events": memory.New()}
		if wantError(t, migrate(t, sources, to), want); len(must(storagetest.Horizons(t.Context(), to[""]))) > 0 {
			t.Errorf("%s: the destination was written", want)
		}
	}

	moved, stays := backup.Stores{"": memory.New(), "events": memory.New()}, memory.New()
	must(0, migrate(t, from, moved))
	wantTied(t, moved, "events")
	wantSame(t, visible(moved["events"]), visible(events))
	must(0, migrate(t, backup.Stores{"": main}, backup.Stores{"": stays}))
	wantTied(t, backup.Stores{"": stays, "events": events}, "events")
}
