package ownership

import (
	"encoding/json"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "sigs.k8s.io/json"

	"github.com/keelson-io/keelson/internal/kinds"
	"github.com/keelson-io/keelson/kind"
)

func configOf(t *testing.T, data []byte) (config map[string]any) {
	t.Helper()
	if err := kjson.UnmarshalCaseSensitivePreserveInts(data, &config); err != nil {
		t.Fatal(err)
	}
	return config
}

func TestAnApplyThatRepeatsAnItemIsRefusedAlsoWithinAnAtomicList(t *testing.T) {
	k := kind.Stored(kind.Names{GroupVersion: appsv1.SchemeGroupVersion, Kind: "StatefulSet"}, kind.Rules[*appsv1.StatefulSet]{})
	config := configOf(t, []byte(`{"apiVersion":"apps/v1","kind":"StatefulSet","metadata":{"name":"one"},
		"spec":{"volumeClaimTemplates":[{"metadata":{"finalizers":["x/a","x/a"]}}]}}`))
	if _, err := track(t, k, "").Apply(t.Context(), nil, config, "m", false); !apierrors.IsBadRequest(err) {
		t.Errorf("got %v", err)
	}
}

func TestDirectAppliesOfEveryKindEqualTheLibrarys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		direct := 0
		for seed, k := range kinds.All(kinds.Options{}) {
			if k.Do == nil {
				direct += applyEdits(t, k, newEditor(int64(seed)))
			}
		}
		if direct == 0 {
			t.Error("no apply was direct")
		}
	})
}

// applyEdits has two managers apply a random object as it changes, and returns how often that was direct.
func applyEdits(t *testing.T, k *kind.Kind, e editor) (direct int) {
	const steps = 5
	tracker := track(t, k, "")
	live := tracker.blank
	var wanted kind.Object
	for step := range steps {
		wanted = e.next(k, wanted)
		wanted.SetManagedFields(nil)
		data, manager := must(json.Marshal(wanted)), []string{"a", "b"}[e.pick(2)]
		got := tracker.applyDirectly(must(tracker.family()), live, configOf(t, data), manager)
		config := &unstructured.Unstructured{Object: configOf(t, data)}
		applied, err := must(tracker.library(t.Context())).Apply(live, config, manager, got == nil)
		if got != nil {
			direct++
			if diff := cmp.Diff(configOf(t, must(json.Marshal(applied))), configOf(t, must(json.Marshal(got)))); err != nil || diff != "" {
				t.Fatalf("%s, step %d: %v %s", k.Kind, step, err, diff)
			}
		}
		if err == nil {
			live = applied.(kind.Object)
			live.SetUID("uid")
		}
	}
	return direct
}
