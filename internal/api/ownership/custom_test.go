package ownership

import (
	"encoding/json"
	"fmt"
	"math/rand"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/keelson-io/keelson/kind"
)

// Now and then the schema changes under an object: a list and a map become atomic, and an atomic map is no longer.
func TestDirectWritesOfCustomObjectsEqualTheLibrarys(t *testing.T) {
	const seeds, steps = 300, 8
	redefined := strings.NewReplacer(
		"x-kubernetes-map-type: atomic", "x-kubernetes-map-type: granular",
		"labels: *labels", "labels: {type: object, x-kubernetes-map-type: atomic, additionalProperties: {type: string}}",
		"x-kubernetes-list-type: set", "x-kubernetes-list-type: atomic",
	).Replace(gadgetDefinition)
	var editions [][]*Tracker
	for _, k := range []*kind.Kind{defined(gadgetDefinition), defined(redefined)} {
		editions = append(editions, []*Tracker{track(t, k, ""), track(t, k, ""), track(t, k, "status")})
	}
	synctest.Test(t, func(t *testing.T) {
		direct := 0
		for seed := range int64(seeds) {
			random := rand.New(rand.NewSource(seed))
			edition := random.Intn(2)
			var live kind.Object
			for step := range steps {
				if random.Intn(8) == 0 {
					edition = 1 - edition
				}
				tracker := editions[edition][random.Intn(min(step+1, 3))]
				config := configurer{rand.New(rand.NewSource(seed*10 + random.Int63n(3))), random}.configuration(tracker.kind)
				write := []func(*testing.T, *Tracker, kind.Object, map[string]any, string) (got, want kind.Object){
					updateBothWays, updateBothWays, updateBothWays, applyBothWays,
				}[random.Intn(4)]
				if live == nil {
					tracker, write = editions[edition][0], updateBothWays
				}
				before := live
				if live == nil {
					before = tracker.blank
				}
				got, want := write(t, tracker, before, config, fmt.Sprint("m", random.Intn(3)))
				if got != nil && want == nil {
					t.Fatalf("seed %d, step %d: the library refuses %s", seed, step, must(json.Marshal(config)))
				} else if got != nil {
					direct++
					if diff := cmp.Diff(describe(want.GetManagedFields()), describe(got.GetManagedFields())); diff != "" {
						t.Fatalf("seed %d, step %d, from\n%s\nto\n%s\n%s", seed, step, must(json.Marshal(before)), must(json.Marshal(config)), diff)
					}
				}
				if want != nil {
					live = want
					live.SetUID("uid")
				}
				time.Sleep(time.Duration(random.Intn(2)) * time.Second)
			}
		}
		if t.Logf("%d of %d writes were direct", direct, seeds*steps); direct < seeds*steps/3 {
			t.Error("too few writes were direct")
		}
	})
}

// updateBothWays returns nil for a way that declines or fails.
func updateBothWays(t *testing.T, tracker *Tracker, live kind.Object, members map[string]any, manager string) (got, want kind.Object) {
	obj := tracker.kind.New()
	if fill(obj, members) != nil {
		return nil, nil
	}
	if entries, ok := tracker.updateDirectly(live, obj, manager); ok {
		got = obj.DeepCopyObject().(kind.Object)
		got.SetManagedFields(entries)
	}
	if tracked, err := must(tracker.library(t.Context())).Update(live, obj, manager); err == nil {
		want = tracked.(kind.Object)
	}
	return got, want
}

func applyBothWays(t *testing.T, tracker *Tracker, live kind.Object, config map[string]any, manager string) (got, want kind.Object) {
	got = tracker.applyDirectly(must(tracker.family()), live, runtime.DeepCopyJSON(config), manager)
	if applied, err := must(tracker.library(t.Context())).Apply(live, &unstructured.Unstructured{Object: config}, manager, got == nil); err == nil {
		want = applied.(kind.Object)
	}
	return got, want
}

func TestGreatDepthAndKeysThatTheLibraryRoundsAreLeftToIt(t *testing.T) {
	tracker := track(t, defined(gadgetDefinition), "")
	object := func(spec string) (map[string]any, kind.Object) {
		config := configOf(t, []byte(`{"apiVersion":"a.example/v1","kind":"Gadget","metadata":{"name":"one"},"spec":`+spec+`}`))
		obj := tracker.kind.New()
		if err := fill(obj, config); err != nil {
			t.Fatal(err)
		}
		return config, obj
	}
	nested := func(levels int) string {
		return `{"strategy":` + strings.Repeat(`{"a":`, levels) + "1" + strings.Repeat("}", levels+1)
	}
	port := func(number int64) string {
		return fmt.Sprintf(`{"template":{"spec":{"containers":[{"name":"a","ports":[{"containerPort":%d}]}]}}}`, number)
	}
	for spec, want := range map[string]bool{nested(20): true, nested(mergerDepth): false, port(1 << 53): true, port(1<<53 + 1): false} {
		config, obj := object(spec)
		_, updated := tracker.updateDirectly(tracker.blank, obj, "m")
		if applied := tracker.applyDirectly(must(tracker.family()), tracker.blank, config, "m") != nil; updated != want || applied != want {
			t.Errorf("%s: updated directly: %v, applied directly: %v, want %v", spec, updated, applied, want)
		}
	}

	// A client may also record more than the object has.
	_, deep := object(nested(mergerDepth))
	tracker.Update(t.Context(), nil, deep, "m")
	_, shallow := object(nested(1))
	shallow.SetManagedFields(deep.GetManagedFields())
	if _, updated := tracker.updateDirectly(shallow, shallow, "m"); updated {
		t.Error("a deep entry was read directly")
	}
}
