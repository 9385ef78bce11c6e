package kindtest

import (
	"math/rand/v2"
	"reflect"
	"testing"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/randfill"

	"github.com/keelson-io/keelson/kind"
)

// Filler returns a seeded source of values that could have been decoded.
func Filler(seed int64) *randfill.Filler {
	return randfill.NewWithSeed(seed).NilChance(0.3).NumElements(0, 2).Funcs(
		func(q *resource.Quantity, c randfill.Continue) {
			*q = *resource.NewQuantity(c.Int63n(8)-1, resource.DecimalSI)
		},
		func(m *metav1.ObjectMeta, c randfill.Continue) { m.Name = c.String(8) },
		func(r *runtime.RawExtension, c randfill.Continue) { r.Raw = []byte(c.String(4)) },
	)
}

// sprinkle replaces half of the strings below v with words, and half of the numbers with small ones.
func sprinkle(v reflect.Value, words []string, r *rand.Rand) {
	switch v.Kind() {
	case reflect.Pointer:
		sprinkle(v.Elem(), words, r)
	case reflect.Struct:
		for i := range v.NumField() {
			sprinkle(v.Field(i), words, r)
		}
	case reflect.Slice:
		for i := range v.Len() {
			sprinkle(v.Index(i), words, r)
		}
	case reflect.String:
		if v.CanSet() && r.IntN(2) == 0 {
			v.SetString(words[r.IntN(len(words))])
		}
	case reflect.Int32, reflect.Int64:
		if v.CanSet() && r.IntN(2) == 0 {
			v.SetInt(r.Int64N(4) - 1)
		}
	}
}

// SurviveAnything gives the rules of kinds random objects. They must not panic, must leave the old
// object as it was, and must have nothing to default a second time. The words, such as the values of
// discriminators, turn up in the objects so that the rules behind them are reached.
func SurviveAnything(t *testing.T, kinds []*kind.Kind, words ...string) {
	words = append(words, "", "*")
	for _, k := range kinds {
		s := &Subject{Kind: k, t: t}
		for seed := range int64(100) {
			obj, old := k.New(), k.New()
			filler, r := Filler(seed), rand.New(rand.NewPCG(uint64(seed), 0))
			for _, o := range []kind.Object{obj, old} {
				filler.Fill(o)
				sprinkle(reflect.ValueOf(o), words, r)
			}
			s.survive(seed, obj, old)
		}
	}
}

func (s *Subject) survive(seed int64, obj, old kind.Object) {
	clone := func(o kind.Object) kind.Object { return o.DeepCopyObject().(kind.Object) }
	before := clone(old)
	s.write("", clone(obj), nil)
	s.write("", clone(obj), old)
	for _, part := range s.Kind.Parts {
		s.write(part.Name, clone(obj), old)
	}
	for _, column := range s.Kind.Columns {
		column.Cell(old, Now())
	}
	if !equality.Semantic.DeepEqual(old, before) {
		s.t.Errorf("%s, seed %d: a rule changed the old object", s.Kind.Kind, seed)
	}
	if s.Kind.Default != nil {
		s.Kind.Default(obj)
		again := clone(obj)
		if s.Kind.Default(again); !equality.Semantic.DeepEqual(obj, again) {
			s.t.Errorf("%s, seed %d: the second run of Default changed the object", s.Kind.Kind, seed)
		}
	}
}
