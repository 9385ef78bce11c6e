package crd

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"testing"

	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
)

func TestNarrowedRulesJudgeAsTheLibrarys(t *testing.T) {
	number := object{"type": "integer"}
	// The value is how many properties the rule is left with.
	for rule, kept := range map[string]int{
		`self.a <= self.b`: 2, `has(self.a) || has(self.c__dash__d)`: 2, `self.a >= oldSelf.a`: 1, `self.inner == oldSelf.inner`: 1,
		`self.__if__ == 1`: 1, `self.inner.a == 1 || 'self.b' == ''`: 2,
		`self == oldSelf`: 6, `self.a == 1 && [self][0].b == 1`: 6, `self.a == 1 && self .b == 1`: 6, `self.a == 1 && self.?b.hasValue()`: 6,
		"self.a == 1 && dyn(self).size() == 2": 6, "self.a == 1 && self.size // \n == 2": 6,
	} {
		spec := object{"type": "object", "x-kubernetes-validations": []object{{"rule": rule}}, "properties": object{
			"a": number, "b": number, "c-d": number, "if": number, "size": number,
			"inner": object{"type": "object", "properties": object{"a": number, "b": number}},
		}}
		schema := object{"type": "object", "properties": object{"spec": spec}}
		stored, _ := json.Marshal(object{"spec": object{"versions": []object{{"schema": object{"openAPIV3Schema": schema}}}}})
		c, err := source{func() []byte { return stored }, 0}.compile()
		if err != nil {
			t.Fatal(err)
		}
		if got := len(c.rules().Properties["spec"].Schema.Properties); got != kept {
			t.Errorf("%s keeps %d properties", rule, got)
		}
		library, random := cel.NewValidator(c.structure, true, celconfig.PerCallLimit), rand.New(rand.NewPCG(1, 0))
		some := func(members object, names ...string) object {
			for _, name := range names {
				if n := random.Int64N(4); n > 0 {
					members[name] = min(n, 2)
				}
			}
			return members
		}
		next := func() object {
			return object{"spec": some(object{"inner": some(object{}, "a", "b")}, "a", "b", "c-d", "if")}
		}
		for range 50 {
			obj, old := next(), next()
			got := fmt.Sprint(c.rules().Validate(t.Context(), nil, nil, obj, old, celconfig.RuntimeCELCostBudget))
			if want := fmt.Sprint(library.Validate(t.Context(), nil, nil, obj, old, celconfig.RuntimeCELCostBudget)); got != want {
				t.Fatalf("%s, from %v to %v: got %s, want %s", rule, old, obj, got, want)
			}
		}
	}
}
