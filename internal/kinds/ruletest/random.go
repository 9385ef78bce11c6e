package ruletest

import (
	"math"
	"math/rand"
	"reflect"
	"slices"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/randfill"

	"github.com/keelson-io/keelson/kind"
)

// Shake runs every rule of the stored kinds on seeded random objects, whose strings are drawn from
// words. No rule may panic or change the old object, and a second Default may change nothing.
func Shake(t *testing.T, kinds []*kind.Kind, rounds int, words ...string) {
	for _, k := range kinds {
		if k.Do != nil {
			continue
		}
		t.Run(k.Kind, func(t *testing.T) {
			for seed := range int64(rounds) {
				Subject{Kind: k}.shake(t, seed, randomObject(k, 2*seed, words), randomObject(k, 2*seed+1, words))
			}
		})
	}
}

func (s Subject) shake(t *testing.T, seed int64, obj, old kind.Object) {
	clone := func(obj kind.Object) kind.Object { return obj.DeepCopyObject().(kind.Object) }
	if s.Default != nil {
		s.Default(old)
		again := clone(old)
		if s.Default(again); !equality.Semantic.DeepEqual(again, old) {
			t.Fatalf("seed %d: a second Default changed the object", seed)
		}
	}
	before := clone(old)
	s.write(t, "", clone(obj), nil)
	s.write(t, "", clone(obj), old)
	for _, part := range s.Parts {
		s.write(t, part.Name, clone(obj), old)
		s.write(t, part.Name, clone(old), old)
	}
	s.Row(t, old)
	for _, value := range s.Fields {
		value(old)
	}
	if !equality.Semantic.DeepEqual(before, old) {
		t.Fatalf("seed %d: a rule changed the old object", seed)
	}
}

func randomObject(k *kind.Kind, seed int64, words []string) kind.Object {
	words = append([]string{"", "a", "b", "0", "50%", "a/b", "..", "\x00"}, words...)
	numbers := []int64{0, 1, 2, -1, 100, math.MaxInt32, math.MinInt32, math.MaxInt64}
	quantities := []string{"0", "1", "-1", "1n", "1500m", "2Mi", "8Ei", "1e30"}
	random := rand.New(rand.NewSource(seed))
	word := func() string { return words[random.Intn(len(words))] }

	obj := k.New()
	randfill.NewWithSeed(seed).NilChance(0.2+0.2*float64(seed%4)).NumElements(0, 2).Funcs(
		// A schema holds schemas in a dozen fields, so filling it at random would never end.
		func(schema *apiextensionsv1.JSONSchemaProps, _ randfill.Continue) { schema.Type = word() },
		func(q *resource.Quantity, c randfill.Continue) {
			*q = resource.MustParse(quantities[c.Intn(len(quantities))])
		},
		func(raw *runtime.RawExtension, _ randfill.Continue) { raw.Raw = []byte(word()) },
	).Fill(obj)
	rewrite(reflect.ValueOf(obj), word, func() int64 { return numbers[random.Intn(len(numbers))] })
	return obj
}

// rewrite replaces every string and number below v, whatever its named type.
func rewrite(v reflect.Value, word func() string, number func() int64) {
	switch v.Kind() {
	case reflect.String:
		v.SetString(word())
	case reflect.Int32, reflect.Int64:
		v.SetInt(number())
	case reflect.Pointer:
		rewrite(v.Elem(), word, number)
	case reflect.Slice:
		for i := range v.Len() {
			rewrite(v.Index(i), word, number)
		}
	case reflect.Struct:
		if v.Type() == reflect.TypeFor[resource.Quantity]() || v.Type() == reflect.TypeFor[intstr.IntOrString]() {
			return
		}
		for i := range v.NumField() {
			if v.Type().Field(i).IsExported() {
				rewrite(v.Field(i), word, number)
			}
		}
	case reflect.Map:
		if v.IsNil() {
			return
		}
		keys := v.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
		reworded := reflect.MakeMap(v.Type())
		for _, key := range keys {
			value := reflect.New(v.Type().Elem()).Elem()
			value.Set(v.MapIndex(key))
			rewrite(value, word, number)
			reworded.SetMapIndex(reflect.ValueOf(word()).Convert(key.Type()), value)
		}
		v.Set(reworded)
	}
}
