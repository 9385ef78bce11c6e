package crd

import (
	"encoding/json"
	"math/rand/v2"
	"reflect"
	"testing"

	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apimachinery/pkg/runtime"
)

func randomStructure(random *rand.Rand, depth int) *structural.Structural {
	s := &structural.Structural{}
	s.Nullable, s.XPreserveUnknownFields, s.XEmbeddedResource = random.IntN(4) == 0, random.IntN(4) == 0, random.IntN(12) == 0
	if random.IntN(3) == 0 {
		s.Default.Object = randomValue(random, 1)
	}
	if depth == 0 {
		return s
	}
	switch random.IntN(5) {
	case 0:
		s.AdditionalProperties = &structural.StructuralOrBool{Bool: true}
	case 1:
		s.AdditionalProperties = &structural.StructuralOrBool{Structural: randomStructure(random, depth-1)}
	case 2:
		s.Properties = map[string]structural.Structural{"a": *randomStructure(random, depth-1), "b": *randomStructure(random, 0)}
	default:
		s.Items, s.XListType = randomStructure(random, depth-1), new(pick(random, "atomic", "set", "map").(string))
		s.XListMapKeys = []string{"a", "b", "c"}[:1+random.IntN(3)]
	}
	return s
}

func TestAFrameSparesTheLibraryOnlyWhatChangesNothing(t *testing.T) {
	const seeds, values = 1000, 20
	var known, completed, distinct int
	for seed := range uint64(seeds) {
		random := rand.New(rand.NewPCG(seed, 0))
		s := &structural.Structural{Properties: map[string]structural.Structural{"spec": *randomStructure(random, 2)}}
		f := newFrame(s)
		for range values {
			given := object{"spec": randomValue(random, 3)}
			if random.IntN(4) == 0 {
				item := randomValue(random, 1)
				given["spec"] = []any{item, randomValue(random, 1), runtime.DeepCopyJSONValue(item)}
			}
			fail := func(what string) {
				schema, _ := json.Marshal(s.ToKubeOpenAPI())
				t.Fatalf("seed %d: the frame %s %#v under %s, and the library differs", seed, what, given, schema)
			}
			if pruned := runtime.DeepCopyJSON(given); f.knows(given) {
				known++
				pruning.Prune(pruned, s, true)
				if objectmeta.Coerce(nil, pruned, s, false, false) != nil || !reflect.DeepEqual(pruned, given) ||
					len(objectmeta.Validate(t.Context(), nil, given, s, false)) > 0 {
					fail("knows")
				}
			}
			if f.distinct(given) {
				if distinct++; len(listtype.ValidateListSetsAndMaps(nil, s, given)) > 0 {
					fail("finds no repeat in")
				}
			}
			got, want := runtime.DeepCopyJSON(given), runtime.DeepCopyJSON(given)
			defaulting.PruneNonNullableNullsWithoutDefaults(want, s)
			defaulting.Default(want, s)
			if f.complete(got) {
				completed++
			} else {
				defaulting.PruneNonNullableNullsWithoutDefaults(got, s)
				defaulting.Default(got, s)
			}
			if !reflect.DeepEqual(got, want) {
				fail("completes")
			}
		}
	}
	if least := seeds * values / 3; min(known, completed, distinct) < least {
		t.Errorf("only %d values were known, %d completed and %d distinct", known, completed, distinct)
	}
}
