package state

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/memory"
)

func openWorkspace(t *testing.T, s *Store, name string) (id int64) {
	t.Helper()
	if _, _, err := s.Update(t.Context(), Author{}, func(txn *Txn) (err error) {
		id, err = txn.OpenWorkspace(name)
		return err
	}); err != nil {
		t.Fatal(err)
	}
	return id
}

func keyIn(workspace int64, name string) storage.Key {
	return storage.Key{Scope: storage.Scope{Workspace: workspace, Resource: things.Resource}, Name: name}
}

// Random writes over a base must look, to a reader, a watcher, a tap and a later start, like writes to a copy of it.
func TestAWorkspaceBehavesAsIfItHadACopyOfTheBase(t *testing.T) {
	for seed := range uint64(20) {
		random, log := rand.New(rand.NewPCG(seed, 0)), memory.New()
		s, stop := start(t, log, Options{FeedBytes: 2000})
		anyName := func() string { return fmt.Sprint(random.IntN(12)) }
		model := map[string]string{}
		for range 6 {
			name := anyName()
			model[name] = "standard"
			put(t, s, keyIn(Base, name), "standard")
		}
		base := maps.Clone(model)
		id, other := openWorkspace(t, s, "a"), openWorkspace(t, s, "b")
		scope, began, tap := keyIn(id, "").Scope, s.View().Revision, s.Tap()
		check := func(what string, c Collection, want map[string]string) {
			t.Helper()
			var got, wanted []string
			from := [...]string{"", anyName()}[random.IntN(2)]
			for obj := range c.From("", from) {
				got = append(got, obj.Name+"="+string(obj.JSON()))
			}
			for _, name := range slices.Sorted(maps.Keys(want)) {
				if name >= from {
					wanted = append(wanted, name+"="+want[name])
				}
			}
			if !slices.Equal(got, wanted) {
				t.Fatalf("seed %d: %s from %q is %v, want %v", seed, what, from, got, wanted)
			}
		}
		follow := func(seen map[string]string, old, obj *Object) {
			if old != nil && seen[old.Name] != string(old.JSON()) || old == nil && seen[obj.Name] != "" {
				t.Fatalf("seed %d: a change from %v to %v does not fit %v", seed, old, obj, seen)
			}
			if obj == nil {
				delete(seen, old.Name)
			} else {
				seen[obj.Name] = string(obj.JSON())
			}
		}
		tapped := maps.Clone(base)
		for step := range 40 {
			if name := anyName(); random.IntN(2) == 0 {
				model[name] = fmt.Sprint(step)
				put(t, s, keyIn(id, name), model[name])
			} else if _, _, err := s.Update(t.Context(), Author{}, func(txn *Txn) error {
				delete(model, name)
				txn.Delete(keyIn(id, name))
				return nil
			}); err != nil {
				t.Fatal(err)
			}
			check("the workspace", s.View().Collection(scope), model)
			if step%8 == 7 {
				_, deltas, _ := tap.Next()
				for _, d := range deltas {
					follow(tapped, d.Old, d.New)
				}
				check("what the tap tells", s.View().Collection(scope), tapped)
			}
		}
		stop()

		s, _ = start(t, log, Options{})
		check("the workspace after a start", s.View().Collection(scope), model)
		check("the one next door", s.View().Collection(keyIn(other, "").Scope), base)
		past, err := s.At(t.Context(), scope, began)
		if err != nil {
			t.Fatal(err)
		}
		check("its beginning", past, base)
		watched, watcher := maps.Clone(base), s.Watch(scope, Interest{}, began)
		for reached := began; reached < s.View().Revision; {
			var events []*Event
			if events, reached, err = watcher.Next(t.Context()); err != nil {
				t.Fatal(err)
			}
			for _, e := range events {
				follow(watched, e.Old, e.New)
			}
		}
		check("what a watcher is told", s.View().Collection(scope), watched)
	}
}

func TestNoWriteFollowsTheClosingOfItsWorkspaceOrTheCompletionOfTheBase(t *testing.T) {
	s, _ := start(t, memory.New(), Options{})
	// overtaken is a write during whose first attempt something else is stored.
	overtaken := func(key storage.Key, other func()) error {
		_, _, err := s.Update(t.Context(), Author{}, func(txn *Txn) error {
			other()
			other = func() {}
			txn.Put(key, Content{JSON: []byte("late")})
			return nil
		})
		return err
	}
	var id int64
	if err := overtaken(keyIn(Base, "a"), func() { id = openWorkspace(t, s, "a") }); !errors.Is(err, errBaseInUse) {
		t.Errorf("a write to the base: %v", err)
	}
	err := overtaken(keyIn(id, "a"), func() {
		if _, _, err := s.Update(t.Context(), Author{}, func(txn *Txn) error {
			txn.CloseWorkspace(id)
			return nil
		}); err != nil {
			t.Error(err)
		}
	})
	if !errors.Is(err, ErrClosed) {
		t.Errorf("a write to the workspace: %v", err)
	}
}
