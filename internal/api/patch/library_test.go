package patch

import (
	"encoding/json"
	"fmt"
	"math/rand"
	"reflect"
	"testing"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"sigs.k8s.io/randfill"

	"github.com/keelson-io/keelson/internal/api/plainjson"
)

// agree runs random patches through ours and through the library that Kubernetes uses, on the whole object.
func agree(t *testing.T, rounds int, ours, library patcher, generate func(*rand.Rand) (current, patch []byte)) {
	applied := 0
	for seed := range rounds {
		current, patch := generate(rand.New(rand.NewSource(int64(seed))))
		want, wantErr := library(current, patch)
		got, err := ours(current, patch)
		if (err == nil) != (wantErr == nil) || err == nil && canonical(t, got) != canonical(t, want) {
			t.Fatalf("seed %d\ncurrent %s\npatch   %s\ngot     %s, %v\nwant    %s, %v",
				seed, current, patch, got, err, want, wantErr)
		}
		if err == nil {
			applied++
		}
	}
	if applied < rounds/10 {
		t.Errorf("only %d of %d patches could be applied", applied, rounds)
	}
}

func pick[T any](r *rand.Rand, values ...T) T { return values[r.Intn(len(values))] }

// randomTree ends in the given leaves.
func randomTree(r *rand.Rand, depth int, leaves ...any) any {
	switch choice := r.Intn(4); {
	case depth == 0 || choice == 0:
		return pick(r, leaves...)
	case choice == 1:
		return []any{randomTree(r, depth-1, leaves...), randomTree(r, depth-1, leaves...)}[:r.Intn(3)]
	default:
		return randomObject(r, depth, leaves...)
	}
}

func randomObject(r *rand.Rand, depth int, leaves ...any) object {
	members := object{}
	for range r.Intn(5) {
		members[pick(r, "a", "b", "0")] = randomTree(r, depth-1, leaves...)
	}
	return members
}

func TestMergeAgreesWithTheLibrary(t *testing.T) {
	agree(t, 3000, Merge, jsonpatch.MergePatch, func(r *rand.Rand) (current, patch []byte) {
		return must(json.Marshal(randomObject(r, 3, 1, "x", true))), must(json.Marshal(randomObject(r, 3, 2, "y", nil)))
	})
}

func TestJSONAgreesWithTheLibrary(t *testing.T) {
	library := func(current, patch []byte) ([]byte, error) { return must(jsonpatch.DecodePatch(patch)).Apply(current) }
	agree(t, 10000, JSON, library, func(r *rand.Rand) (current, patch []byte) {
		path := func() (text string) {
			for range 1 + r.Intn(2) + r.Intn(2) {
				text += "/" + pick(r, "a", "a", "b", "0", "0", "1", "-", "-1", "-3")
			}
			return text
		}
		var operations []object
		for range 1 + r.Intn(2) {
			name := pick(r, "add", "add", "remove", "replace", "move", "copy", "test")
			value := randomTree(r, 1, 1, "x")
			operations = append(operations, object{"op": name, "path": path(), "from": path(), "value": value})
		}
		return must(json.Marshal(randomObject(r, 3, 1, "x"))), must(json.Marshal(operations))
	})
}

func randomPod(r *rand.Rand) []byte {
	pod := &corev1.Pod{}
	randfill.NewWithSeed(r.Int63()).NilChance(0.7).NumElements(1, 3).Funcs(
		func(s *string, _ randfill.Continue) { *s = pick(r, "a", "b", "c", "d", "e", "<") },
		func(f *metav1.FieldsV1, _ randfill.Continue) { f.SetRawString(`{"f:a":{}}`) },
	).Fill(pod)
	return must(json.Marshal(pod))
}

func TestStrategicAgreesWithTheLibrary(t *testing.T) {
	library := func(current, patch []byte) (result []byte, err error) {
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("%v", cause)
			}
		}()
		return strategicpatch.StrategicMergePatch(current, patch, &corev1.Pod{})
	}
	agree(t, 150, strategicPod, library, func(r *rand.Rand) (current, patch []byte) {
		current = randomPod(r)
		computed, err := strategicpatch.CreateTwoWayMergePatch(current, randomPod(r), &corev1.Pod{})
		if err == nil && r.Intn(2) == 0 {
			return current, computed
		}
		return current, []byte(pick(r,
			`{"$patch":"replace","kind":"Pod"}`, `{"$retainKeys":["metadata","status"],"status":{"phase":"a"}}`,
			`{"spec":{"$patch":"delete"}}`, `{"status":null,"metadata":{"labels":{"a":null,"z":"1"}}}`,
			`{"metadata":{"$deleteFromPrimitiveList/finalizers":["a","b"]}}`,
			`{"metadata":{"$setElementOrder/finalizers":["d","c","b","a"]}}`,
			`{"spec":{"$setElementOrder/containers":[{"name":"c"},{"name":"a"}]}}`,
			`{"spec":{"containers":[{"name":"a","$patch":"delete"},{"name":"b","image":null}]}}`,
			`{"spec":{"containers":{"name":"a"},"securityContext":[1]}}`, string(randomPod(r))))
	})
}

func TestPlainTextsBecomeTheTreesThatIrregularOnesDo(t *testing.T) {
	for seed := range int64(1000) {
		r := rand.New(rand.NewSource(seed))
		text, guide := must(json.MarshalIndent(randomObject(r, 3, 1, 1.5, "<\n", nil), "", pick(r, "", " "))), randomTree(r, 3, 1)
		number := pick[numbers](r, literal, plainjson.Native)
		if got, want := must(decode(text, number, guide)), must(decodeIrregular(text, number, guide)); !reflect.DeepEqual(got, want) {
			t.Fatalf("seed %d: %s by %v: got %v, want %v", seed, text, guide, got, want)
		}
	}
}
