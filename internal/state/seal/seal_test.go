package seal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/memory"
	"github.com/keelson-io/keelson/storage/storagetest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// shared is a log that several replicas use.
type shared struct{ storage.Log }

func (shared) Shared() bool { return true }

// testKey returns the line of a key file for the key with a one-letter name.
func testKey(name rune) string { return strings.Repeat(fmt.Sprintf("%02x", name), keySize) + "\n" }

func writeKeys(path, names string) string {
	var text string
	for _, name := range names {
		text += testKey(name)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		panic(err)
	}
	return path
}

func open(t *testing.T, keys string, logs ...storage.Log) (*Sealer, error) {
	path := writeKeys(filepath.Join(t.TempDir(), "keys"), keys)
	return Open(t.Context(), path, []string{"secrets"}, slog.New(slog.DiscardHandler), logs...)
}

// replica is a store on a sealed log, with both running.
type replica struct {
	*state.Store
	*Sealer
}

func startReplica(t *testing.T, keys string, inner storage.Log) *replica {
	r := &replica{Sealer: must(open(t, keys, inner))}
	r.Store = must(state.Open(t.Context(), r.Log(0), r.logger, state.Options{}))
	for _, run := range []func(context.Context) error{r.Store.Run, func(ctx context.Context) error { return r.Sealer.Run(ctx, nil) }} {
		go func() {
			if err := run(t.Context()); err != nil {
				t.Error(err)
			}
		}()
	}
	return r
}

// setKeys changes the key file, and gives all replicas the time to follow.
func (r *replica) setKeys(names string) {
	writeKeys(r.path, names)
	time.Sleep(5 * pollPeriod)
}

func key(resource, name string) storage.Key {
	return storage.Key{Scope: storage.Scope{Resource: resource}, Namespace: "n", Name: name}
}

func content(value string) state.Content {
	return state.Content{APIVersion: "v1", JSON: []byte(value), Labels: map[string]string{"label": value}}
}

func (r *replica) put(t *testing.T, name, value string) error {
	_, _, err := r.Update(t.Context(), state.Author{}, func(txn *state.Txn) error {
		txn.Put(key("secrets", name), content(value))
		return nil
	})
	return err
}

func (r *replica) get(name string) string {
	synctest.Wait()
	if obj := r.View().Get(key("secrets", name)); obj != nil {
		return string(obj.JSON())
	}
	return ""
}

// write stores a change in place of whatever its key holds.
func write(t *testing.T, to storage.Log, c storage.Change) {
	c.Revision = live(t, to)[c.Key].Revision
	txn := rewrite(c)
	txn.Changes[0].Deleted = c.Deleted
	if err := must(to.Append(t.Context(), []storage.Txn{txn}))[0].Err; err != nil {
		t.Fatal(err)
	}
}

func live(t *testing.T, l storage.Log) map[storage.Key]storage.Change {
	changes := map[storage.Key]storage.Change{}
	for _, c := range must(takeSnapshot(t.Context(), l)).changes {
		changes[c.Key] = c
	}
	return changes
}

// everything returns the live versions and the past of a log, oldest first.
func everything(t *testing.T, l storage.Log) []storage.Change {
	changes := must(takeSnapshot(t.Context(), l)).changes
	for _, v := range must(storagetest.Versions(t.Context(), l)) {
		if changes = append(changes, v.Change); v.Previous != nil {
			changes = append(changes, *v.Previous)
		}
	}
	slices.SortFunc(changes, func(a, b storage.Change) int { return int(a.Revision - b.Revision) })
	return slices.CompactFunc(changes, func(a, b storage.Change) bool { return a.Revision == b.Revision })
}

func holds(t *testing.T, l storage.Log, text string) bool {
	return slices.ContainsFunc(everything(t, l), func(c storage.Change) bool {
		return bytes.Contains(c.Body, []byte(text)) || bytes.Contains(c.Index, []byte(text))
	})
}

func TestOnlyTheListedResourcesAreSealedAndAllReadsOpenThem(t *testing.T) {
	inner := memory.New()
	l := must(open(t, "a", inner)).Log(0)
	start := must(l.Head(t.Context()))
	written := []storage.Change{
		content("first").Change(key("secrets", "x")), content("second").Change(key("secrets", "x")),
		content("public").Change(key("pods", "x")),
	}
	for _, c := range written {
		write(t, l, c)
	}
	if holds(t, inner, "first") || holds(t, inner, "second") || !holds(t, inner, "public") {
		t.Errorf("the log holds %v", everything(t, inner))
	}
	same := func(a, b storage.Change) bool { return bytes.Equal(a.Body, b.Body) && bytes.Equal(a.Index, b.Index) }
	all := everything(t, l)
	for what, read := range map[string][]storage.Change{"Follow": must(l.Follow(t.Context(), start)), "Versions": all[len(all)-3:]} {
		if !slices.EqualFunc(read, written, same) {
			t.Errorf("%s gives %v", what, read)
		}
	}
	if holds(t, inner, "first") {
		t.Error("reading has opened the driver's own copy")
	}
}

func TestABodyOpensOnlyUnchangedAndUnderItsKey(t *testing.T) {
	data := newSecret()
	sealed := content("value").Change(key("secrets", "x"))
	sealChange(&sealed, data.id(), &data)
	faults := []func(*storage.Change){
		func(c *storage.Change) { c.Name = "y" },
		func(c *storage.Change) { c.Namespace, c.Name = "nx", "" },
		func(c *storage.Change) { c.Resource = "configmaps" },
		func(c *storage.Change) { c.Workspace = 1 },
	}
	for i := range sealed.Body {
		faults = append(faults, func(c *storage.Change) { c.Body[i] ^= 1 }, func(c *storage.Change) { c.Body = c.Body[:max(i, headerSize)] })
	}
	for i, fault := range faults {
		c := sealed
		c.Body = slices.Clone(c.Body)
		if fault(&c); openChange(&c, &data) == nil {
			t.Errorf("fault %d goes unnoticed", i)
		}
	}
	if sealed.Revision++; openChange(&sealed, &data) != nil {
		t.Error("the body does not open at another revision")
	}
}

func TestAWrongKeyOrNoneStopsTheStartAndWritesNothing(t *testing.T) {
	inner := memory.New()
	write(t, must(open(t, "a", inner)).Log(0), content("value").Change(key("secrets", "x")))
	head := must(inner.Head(t.Context()))
	needed := must(parseKeys(testKey('a'))).ids()[0]
	if _, err := open(t, "bc", inner); err == nil || !strings.Contains(err.Error(), "the store needs one of ["+needed+"]") {
		t.Errorf("with other keys: %v", err)
	}
	_, err := state.Open(t.Context(), inner, slog.Default(), state.Options{})
	if err == nil || !strings.Contains(err.Error(), "--encryption-key-file") {
		t.Errorf("with no key: %v", err)
	}
	if must(inner.Head(t.Context())) != head {
		t.Error("the log has changed")
	}

	write(t, inner, state.Content{JSON: []byte(`{"format":2,"wrappings":7}`)}.Change(keyringKey()))
	if _, err := open(t, "a", inner); err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Errorf("with a newer keyring: %v", err)
	}
	write(t, inner, storage.Change{Key: keyringKey(), Deleted: true})
	if _, err := open(t, "a", inner); err == nil || !strings.Contains(err.Error(), "does not have") {
		t.Errorf("with no keyring: %v", err)
	}
}

func TestNothingIsWrittenToAStoreThatIsHalfRestored(t *testing.T) {
	inner := memory.New()
	write(t, inner, content("{}").Change(key(state.RestoreResource, "x")))
	if _, err := open(t, "a", inner); !errors.Is(err, state.ErrUnfinished) || len(live(t, inner)) != 1 {
		t.Errorf("got %v", err)
	}
}

// failing is a log that fails once it has taken some number of writes and compactions.
type failing struct {
	storage.Log
	left int
}

func (f *failing) Append(ctx context.Context, batch []storage.Txn) ([]storage.Result, error) {
	if f.left--; f.left < 0 {
		return nil, storage.ErrUnavailable
	}
	return f.Log.Append(ctx, batch)
}

func (f *failing) Compact(ctx context.Context, retention map[storage.Shelf]storage.Retention) error {
	if f.left--; f.left < 0 {
		return storage.ErrUnavailable
	}
	return f.Log.Compact(ctx, retention)
}

func TestTurningItOnLeavesNoPlainTextWhereverItIsInterrupted(t *testing.T) {
	for steps, finished := 0, false; !finished; steps++ {
		inner := memory.New()
		for i := range batchChanges + 2 {
			write(t, inner, content("plain").Change(key("secrets", fmt.Sprint(i))))
		}
		write(t, inner, content("plain again").Change(key("secrets", "0")))
		write(t, inner, storage.Change{Key: key("secrets", "1"), Deleted: true})
		write(t, inner, content("old pod").Change(key("pods", "x")))
		write(t, inner, content("new pod").Change(key("pods", "x")))

		_, err := open(t, "a", &failing{inner, steps})
		finished = err == nil
		l := must(open(t, "a", inner)).Log(0)
		if holds(t, inner, "plain") || !holds(t, inner, "old pod") || !holds(t, l, "plain again") || len(live(t, l)) != batchChanges+3 {
			t.Fatalf("after a failure at step %d, plain text is left or something is lost", steps)
		}
	}
}

func TestAResourceStaysSealedOnceListedAndInAStoreOfItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		main, side := memory.New(), memory.New()
		write(t, side, content("plain").Change(key("events", "x")))
		path := writeKeys(filepath.Join(t.TempDir(), "keys"), "a")
		must(Open(t.Context(), path, []string{"secrets", "events"}, slog.New(slog.DiscardHandler), main, side))

		s := must(open(t, "a", main, side))
		away := func(context.Context, int) error { return storage.ErrUnavailable }
		if err := s.settleAll(t.Context(), away); err == nil || !holds(t, side, "plain") {
			t.Errorf("a store that is not in use was rewritten: %v", err)
		}
		if err := s.settleAll(t.Context(), func(context.Context, int) error { return nil }); err != nil {
			t.Fatal(err)
		}
		write(t, s.Log(1), content("plain too").Change(key("events", "y")))
		if holds(t, side, "plain") || !holds(t, s.Log(1), "plain too") {
			t.Errorf("the store holds %v", everything(t, side))
		}

		// Another server rotates. This one meets the new data key in the side store first.
		must(open(t, "ab", main))
		s = must(open(t, "ab", main, side))
		write(t, must(open(t, "b", main, side)).Log(1), content("later").Change(key("events", "z")))
		if !holds(t, s.Log(1), "later") {
			t.Error("the new data key was not learnt")
		}
	})
}

func TestARotationCarriesThePastAndLeavesTheOldKeyNothingNew(t *testing.T) {
	for _, steps := range [][]string{{"ab", "b"}, {"b"}, {"ba", "b", "", "bc", "c", "a", "b"}} {
		synctest.Test(t, func(t *testing.T) {
			inner := memory.New()
			r := startReplica(t, "a", inner)
			if err := errors.Join(r.put(t, "x", "past"), r.put(t, "x", "live")); err != nil {
				t.Fatal(err)
			}
			leaked := r.ring.Load().ids
			for _, keys := range steps {
				r.setKeys(keys)
			}
			if x := live(t, inner)[key("secrets", "x")]; slices.Contains(leaked, sealedWith(&x)) || r.get("x") != "live" {
				t.Errorf("%q: the live object has the old data key, or has changed", steps)
			}

			// A restore replays the changes under other revisions.
			restored := memory.New()
			for _, c := range everything(t, inner) {
				if write(t, restored, c); c.Key == keyringKey() {
					if _, err := open(t, "a", restored); !errors.Is(err, errWrongKey) {
						t.Errorf("%q: the old key on a version of the keyring gives %v", steps, err)
					}
				}
			}
			if !holds(t, must(open(t, "b", restored)).Log(0), "past") {
				t.Errorf("%q: the new key does not open the past", steps)
			}
		})
	}
}

func TestACompressedPastStaysSealedAndOutlastsRotations(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		inner := memory.New()
		r, x := startReplica(t, "a", inner), key("secrets", "x")
		written := map[int64]string{}
		for i := range 21 {
			value := fmt.Sprint("the secret of shift ", i)
			if err := r.put(t, "x", value); err != nil {
				t.Fatal(err)
			}
			if written[live(t, inner)[x].Revision] = value; i%7 == 3 {
				r.setKeys("bcd"[i/7 : i/7+1])
			}
			must(0, inner.Tidy(t.Context(), must(inner.Head(t.Context())), time.Time{}))
		}
		reopened := must(open(t, "d", inner)).Log(0)
		for revision, value := range written {
			stored, read := must(inner.At(t.Context(), x, revision))[0], must(reopened.At(t.Context(), x, revision))[0]
			if !isSealed(&stored) || string(must(state.JSONOf(&read))) != value {
				t.Errorf("%q is not sealed, or reads as %q", value, read.Body)
			}
		}
	})
}

func TestReplicasRotateWhateverTheOrderOfTheirFilesAndWrites(t *testing.T) {
	for seed := range uint64(5) {
		synctest.Test(t, func(t *testing.T) {
			random, inner := rand.New(rand.NewPCG(seed, 0)), shared{memory.New()}
			replicas := []*replica{startReplica(t, "a", inner), startReplica(t, "a", inner), startReplica(t, "a", inner)}
			want := map[string]string{}
			for _, keys := range []string{"ab", "b", "cb", "c"} {
				for _, i := range random.Perm(len(replicas)) {
					writeKeys(replicas[i].path, keys)
					for range 4 {
						time.Sleep(time.Duration(random.IntN(3)) * pollPeriod)
						name, value := fmt.Sprint(random.IntN(5)), fmt.Sprint("value ", random.Int())
						if err := replicas[random.IntN(len(replicas))].put(t, name, value); err != nil {
							t.Fatalf("seed %d: %v", seed, err)
						}
						want[name] = value
					}
				}
				time.Sleep(5 * pollPeriod)
			}
			head := must(inner.Head(t.Context()))
			for _, r := range append(replicas, startReplica(t, "c", inner)) {
				for name, value := range want {
					if got := r.get(name); got != value {
						t.Errorf("seed %d: %s is %q, want %q", seed, name, got, value)
					}
				}
				if ring := r.ring.Load(); len(ring.Wrappings) != 1 || len(ring.data) != 3 {
					t.Errorf("seed %d: %d keys are in force, and there are %d data keys", seed, len(ring.Wrappings), len(ring.data))
				}
			}
			if time.Sleep(5 * pollPeriod); must(inner.Head(t.Context())) != head {
				t.Errorf("seed %d: the replicas keep writing", seed)
			}
		})
	}
}

func TestAReplicaThatMissedAKeyWaitsForIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		inner := shared{memory.New()}
		ahead, behind := startReplica(t, "a", inner), startReplica(t, "a", inner)
		if ahead.setKeys("b"); behind.put(t, "x", "first") != nil || ahead.get("x") != "first" {
			t.Fatal("a file that shares no key with the store took effect")
		}
		ahead.setKeys("ab")
		ahead.setKeys("b")
		if err := ahead.put(t, "x", "second"); err != nil {
			t.Fatal(err)
		}
		if err := behind.Ping(t.Context()); !errors.Is(err, storage.ErrUnavailable) {
			t.Errorf("the replica without the key reports %v", err)
		}
		if behind.setKeys("ab"); behind.get("x") != "second" || behind.put(t, "y", "third") != nil {
			t.Error("the replica has not recovered")
		}
		if _, err := open(t, "a", inner); !errors.Is(err, errWrongKey) {
			t.Errorf("the retired key gives %v", err)
		}
	})
}

func TestAReplicaWhoseFileHasJustGotTheKeyIsNotLockedOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		inner := shared{memory.New()}
		r := startReplica(t, "a", inner)
		writeKeys(r.path, "ab")
		must(open(t, "ab", inner))
		must(open(t, "b", inner))
		if synctest.Wait(); r.put(t, "x", "value") != nil {
			t.Error("the replica waits for its next look at the file")
		}
	})
}

func TestPlainTextFromAReplicaThatKnewNoBetterIsRemoved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		inner := shared{memory.New()}
		r := startReplica(t, "a", inner)
		write(t, inner, content("plain").Change(key("secrets", "x")))
		if err := r.put(t, "x", "sealed"); err != nil {
			t.Fatal(err)
		}
		if time.Sleep(2 * pollPeriod); holds(t, inner, "plain") || r.get("x") != "sealed" {
			t.Errorf("the log holds %v", everything(t, inner))
		}
	})
}

func BenchmarkSealAndOpen(b *testing.B) {
	data, c := newSecret(), state.Content{JSON: make([]byte, 2048)}.Change(key("secrets", "x"))
	id := data.id()
	for b.Loop() {
		if sealChange(&c, id, &data); openChange(&c, &data) != nil {
			b.Fatal("the body does not open")
		}
	}
}
