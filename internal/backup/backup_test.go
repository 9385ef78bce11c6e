package backup_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/keelson-io/keelson/internal/backup"
	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/memory"
	"github.com/keelson-io/keelson/storage/storagetest"
)

func TestARestoredStoreShowsTheSamePresentAndPast(t *testing.T) {
	for seed := range uint64(40) {
		from, to := newMemory, newMemory
		switch seed {
		case 0:
			from = newSQLite
		case 1:
			to = newSQLite
		case 2:
			from, to = newSQLite, newSQLite
		}
		w, restored := newWorld(from(t), seed, "pods", "secrets").run(30+int(seed%4)*100), to(t)
		if err := restore(t, fileOf(t, backup.Stores{"": w.log}), backup.Stores{"": restored}); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		wantSame(t, visible(restored), visible(w.log))
		w.wantOnlyTruePast(t, restored, math.MaxInt64)
	}
}

func TestEachNamespaceKeepsItsHorizonAndWhatIsPurgedStaysSo(t *testing.T) {
	pastOf := func(log storage.Log, selection storage.Key) (lines []string) {
		query := storage.Query{Scope: selection.Scope, Namespace: selection.Namespace, Through: math.MaxInt64, Limit: 1000}
		for {
			page, err := log.Versions(t.Context(), query)
			if compacted, ok := errors.AsType[*storage.CompactedError](err); ok {
				query.After = compacted.Horizon.Revision
				continue
			}
			if len(must(page, err)) == 0 {
				return lines
			}
			for _, v := range page {
				query.After, lines = v.Revision, append(lines, describe(&v.Change)+" replaced "+describe(v.Previous))
			}
		}
	}
	erased := 0
	for seed := range uint64(10) {
		w, restored := newWorld(memory.New(), seed, "secrets"), memory.New()
		w.purges = true
		must(0, restore(t, fileOf(t, backup.Stores{"": w.run(400).log}), backup.Stores{"": restored}))
		for range 20 {
			key := w.key()
			got, want := pastOf(restored, key), pastOf(w.log, key)
			if !slices.Equal(got, want) {
				t.Fatalf("seed %d, %+v: got %d changes, want the same %d", seed, key.Shelf(), len(got), len(want))
			}
			erased += strings.Count(strings.Join(got, ""), "erased=true")
		}
	}
	if erased == 0 {
		t.Error("no backup had a purged version")
	}
}

func TestABackupIsOfOneMomentWhateverIsWrittenAndCompactedMeanwhile(t *testing.T) {
	for seed := range uint64(60) {
		w := newWorld(memory.New(), seed, "pods", "secrets").run(200)
		moment := must(w.log.Head(t.Context()))
		busy := &hooked{Log: w.log, hook: func(call string) error {
			if call != "before Snapshot" {
				if w.run(3); w.IntN(4) == 0 {
					w.compact()
				}
			}
			return nil
		}}
		restored := memory.New()
		if err := restore(t, fileOf(t, backup.Stores{"": busy}), backup.Stores{"": restored}); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		w.wantOnlyTruePast(t, restored, moment)
	}
}

func TestNoRevisionIsIssuedAgain(t *testing.T) {
	for name, base := range map[string]int64{"behind the clock": 0, "ahead of the clock": time.Now().AddDate(1, 0, 0).UnixMicro()} {
		source, restored := newSQLite(t), newSQLite(t)
		must(0, source.Rebase(t.Context(), base))
		w := newWorld(source, 1, "pods")
		w.write()
		file := fileOf(t, backup.Stores{"": source})
		seen := max(must(source.Head(t.Context())), time.Now().UnixMicro())
		must(0, restore(t, file, backup.Stores{"": restored}))
		for _, scope := range []storage.Scope{w.changes[0].Scope, {Resource: "never written"}} {
			_, err := restored.Versions(t.Context(), storage.Query{Scope: scope, After: seen, Through: math.MaxInt64, Limit: 1})
			if !errors.Is(err, storage.ErrCompacted) {
				t.Errorf("%s: reading %v after an old revision: got %v, want it compacted", name, scope, err)
			}
		}
	}
}

func twoStores(seed uint64) (main, events *world) {
	return newWorld(memory.New(), seed, "pods", "secrets").run(80), newWorld(memory.New(), seed+1, "events").run(60)
}

func TestAnInterruptedRestoreIsNotServedAndCanBeRepeated(t *testing.T) {
	main, events := twoStores(7)
	file := fileOf(t, backup.Stores{"": main.log, "events": events.log})
	want := slices.Concat(visible(main.log), visible(events.log))
	refusals := 0
	for stop := 1; ; stop++ {
		into, calls := backup.Stores{"": memory.New(), "events": memory.New()}, 0
		failing := func(call string) error {
			if call != "before Versions" && call != "after Versions" {
				calls++
			}
			if calls >= stop {
				return storage.ErrUnavailable
			}
			return nil
		}
		frail := backup.Stores{"": &hooked{Log: into[""], hook: failing}, "events": &hooked{Log: into["events"], hook: failing}}
		if restore(t, file, frail) == nil {
			break
		}
		_, err := state.Open(t.Context(), onlyMarker{into[""]}, slog.Default(), state.Options{})
		if untouched := len(must(storagetest.Horizons(t.Context(), into[""]))) == 0; untouched || errors.Is(err, state.ErrUnfinished) {
			refusals++
			if err := restore(t, file, into); err != nil {
				t.Fatalf("after a stop at call %d: %v", stop, err)
			}
		}
		// If neither, a server would start, so the restore must be whole although it saw no answer.
		wantSame(t, slices.Concat(visible(into[""]), visible(into["events"])), want)
		wantTied(t, into, "events")
	}
	if refusals < 50 {
		t.Fatalf("only %d restores were interrupted", refusals)
	}
}

// onlyMarker hides the random bodies of a world, which are no objects.
type onlyMarker struct{ storage.Log }

func (l onlyMarker) Snapshot(ctx context.Context, visit func(storage.Change) error) (int64, error) {
	return l.Log.Snapshot(ctx, func(c storage.Change) error {
		if c.Resource != state.RestoreResource {
			return nil
		}
		return visit(c)
	})
}

// halfRestored returns a store in which the restore of a file has failed.
func halfRestored(t *testing.T, file []byte) storage.Log {
	appends, log := 0, memory.New()
	wantError(t, restore(t, file, backup.Stores{"": &hooked{Log: log, hook: func(call string) error {
		if call == "before Append" {
			if appends++; appends == 3 {
				return storage.ErrUnavailable
			}
		}
		return nil
	}}}), "unavailable")
	return log
}

func TestAStoreThatIsNotEmptyIsRefusedAndNothingIsWritten(t *testing.T) {
	main, events := twoStores(1)
	file := fileOf(t, backup.Stores{"": main.log, "events": events.log})
	used, done := newWorld(memory.New(), 5, "pods").run(5).log, memory.New()
	must(0, restore(t, file, backup.Stores{"": done}))
	for name, test := range map[string]struct {
		into backup.Stores
		want string
	}{
		"in use":                 {backup.Stores{"": used, "events": memory.New()}, "the main store: it is not empty"},
		"a resource's is in use": {backup.Stores{"": memory.New(), "events": used}, "the store of events: it is not empty"},
		"restored before":        {backup.Stores{"": done}, "it is not empty"},
		"begun with another":     {backup.Stores{"": halfRestored(t, fileOf(t, backup.Stores{"": main.log}))}, "of other content"},
	} {
		heads := func() (all string) {
			for _, store := range []string{"", "events"} {
				if log := test.into[store]; log != nil {
					all += fmt.Sprintln(must(log.Head(t.Context())))
				}
			}
			return all
		}
		before := heads()
		if wantError(t, restore(t, file, test.into), test.want); heads() != before {
			t.Errorf("%s: a store was written", name)
		}
	}
}

func TestARestoreNoticesAnotherWriter(t *testing.T) {
	file := fileOf(t, backup.Stores{"": newWorld(memory.New(), 1, "pods").run(50).log})
	log := memory.New()
	stranger := newWorld(log, 2, "strangers")
	wantError(t, restore(t, file, backup.Stores{"": &hooked{Log: log, hook: func(call string) error {
		if call == "after Append" && stranger.changes == nil {
			stranger.write()
		}
		return nil
	}}}), "does not hold what was written")
}

func TestAResourceCanGainOrLoseAStoreOfItsOwn(t *testing.T) {
	for seed := range uint64(20) {
		main, events := twoStores(seed)
		into := backup.Stores{"": memory.New(), "secrets": memory.New()}
		if err := restore(t, fileOf(t, backup.Stores{"": main.log, "events": events.log}), into); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		wantSame(t, visible(into[""], "pods", "secrets"), visible(main.log, "pods"))
		wantSame(t, visible(into[""], "events"), visible(events.log))
		wantSame(t, visible(into["secrets"]), visible(main.log, "secrets"))
		events.wantOnlyTruePast(t, into[""], math.MaxInt64)
		wantTied(t, into, "secrets")
	}
}

func TestWhatAStoreOfItsOwnHidDoesNotComeBack(t *testing.T) {
	main, events := newWorld(memory.New(), 1, "pods", "events").run(80), newWorld(memory.New(), 2, "events").run(60)
	file := fileOf(t, backup.Stores{"": main.log, "events": events.log})
	joined, same := memory.New(), memory.New()
	must(0, restore(t, file, backup.Stores{"": joined}))
	wantSame(t, visible(joined, "events"), visible(events.log))
	must(0, restore(t, file, backup.Stores{"": same, "events": memory.New()}))
	wantSame(t, visible(same), visible(main.log))
}

func TestMigrateMovesOnlyASourceThatStandsStill(t *testing.T) {
	w := newWorld(memory.New(), 3, "pods").run(100)
	migrate := func(from, to storage.Log) error {
		o := options(t)
		_, err := backup.Migrate(t.Context(), backup.Stores{"": from}, backup.Stores{"": to}, time.Millisecond, o)
		if left := must(os.ReadDir(o.Scratch)); len(left) > 0 {
			t.Errorf("a scratch file is left: %v", left)
		}
		return err
	}
	writeAt := func(log storage.Log, when string) storage.Log {
		return &hooked{Log: log, shared: true, hook: func(call string) error {
			if call == when {
				w.write()
			}
			return nil
		}}
	}

	to := memory.New()
	wantError(t, migrate(writeAt(w.log, "after Snapshot"), to), "still being written")
	must(0, migrate(w.log, to)) // Nothing was written the first time.
	wantSame(t, visible(to), visible(w.log))

	late := memory.New()
	wantError(t, migrate(w.log, writeAt(late, "after Append")), "still being written")
	wantError(t, migrate(late, memory.New()), "unfinished restore")
	wantError(t, migrate(memory.New(), memory.New()), "the source is empty")

	wantError(t, restore(t, fileOf(t, backup.Stores{"": w.log}), backup.Stores{"": late}), "of other content")
	wantError(t, migrate(w.log, halfRestored(t, fileOf(t, backup.Stores{"": to}))), "of other content")
	must(0, migrate(w.log, late))
	wantSame(t, visible(late), visible(w.log))
	wantError(t, migrate(w.run(1).log, late), "not empty")
}

func TestAMigrationStartsOverWhenItsSourceHasMovedOn(t *testing.T) {
	repeats := 0
	for stop := 1; ; stop++ {
		w, to := newWorld(memory.New(), 4, "pods", "secrets").run(40), newMemory(t)
		if stop%16 == 0 {
			to = newSQLite(t)
		}
		migrateUntil := func(stop int) error {
			return migrate(t, backup.Stores{"": w.log}, backup.Stores{"": &hooked{Log: to, hook: func(string) error {
				if stop--; stop <= 0 {
					return storage.ErrUnavailable
				}
				return nil
			}}})
		}
		wantError(t, migrateUntil(20), "unavailable")
		w.run(30)
		// The second run is interrupted too, as it empties the store or fills it.
		err := migrateUntil(stop)
		if err != nil && migrateUntil(math.MaxInt) == nil {
			repeats++
		}
		if wantSame(t, visible(to), visible(w.log)); err == nil {
			break
		}
		if _, err := state.Open(t.Context(), onlyMarker{to}, slog.Default(), state.Options{}); err != nil {
			t.Fatalf("after a stop at call %d: %v", stop, err)
		}
	}
	if repeats < 50 {
		t.Fatalf("only %d migrations were repeated", repeats)
	}
}
