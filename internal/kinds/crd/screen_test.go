package crd

import (
	"encoding/json"
	"math/rand/v2"
	"testing"

	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
)

type object = map[string]any

func pick(random *rand.Rand, values ...any) any { return values[random.IntN(len(values))] }

// randomSchema puts any constraint on any type, as a definition may.
func randomSchema(random *rand.Rand, depth int) object {
	s := object{"type": pick(random, "object", "array", "string", "integer", "number", "boolean", "")}
	switch {
	case s["type"] == "" && random.IntN(2) == 0:
		s["x-kubernetes-int-or-string"], s["anyOf"] = true, pick(random, nil, []object{{"type": "integer"}, {"type": "string"}})
	case s["type"] == "array" && depth > 0:
		s["items"] = randomSchema(random, depth-1)
	case s["type"] == "object" && depth > 0 && random.IntN(2) == 0:
		s["properties"] = object{"a": randomSchema(random, depth-1)}
	case s["type"] == "object" && depth > 0:
		s["additionalProperties"] = pick(random, randomSchema(random, depth-1), randomSchema(random, 0), true, false)
	}
	for range random.IntN(4) {
		count, bound := random.IntN(3), pick(random, 0, 1, 1.5, -1, 1<<40)
		constraint := pick(random,
			object{"minimum": bound}, object{"maximum": bound, "exclusiveMaximum": count == 0}, object{"exclusiveMinimum": true},
			object{"minLength": count}, object{"maxLength": count}, object{"minItems": count}, object{"maxItems": count},
			object{"minProperties": count}, object{"maxProperties": count}, object{"required": []string{"a"}},
			object{"nullable": true}, object{"pattern": "^a"}, object{"multipleOf": 2}, object{"not": object{"required": []string{"b"}}},
			object{"enum": []any{randomValue(random, 1), randomValue(random, 0), randomValue(random, 0)}},
			object{"format": pick(random, "int32", "int64", "float", "double", "date", "ipv4", "byte", "password", "odd")})
		for name, value := range constraint.(object) {
			s[name] = value
		}
	}
	return s
}

func randomValue(random *rand.Rand, depth int) any {
	if depth == 0 || random.IntN(2) == 0 {
		return pick(random, nil, true, "", "a", "éé", "2020-01-02", "192.0.2.1", "YQ==",
			int64(-1), int64(0), int64(1), int64(2), int64(1<<40), 1.0, 1.5, 1e300, object{}, []any{})
	}
	a, b := randomValue(random, depth-1), randomValue(random, depth-1)
	return pick(random, []any{a}, []any{a, b}, object{"a": a}, object{"b": b}, object{"a": a, "b": b})
}

func TestTheScreenPassesNothingThatTheLibraryRefuses(t *testing.T) {
	valid, passed := 0, 0
	for seed := range uint64(1000) {
		random := rand.New(rand.NewPCG(seed, 0))
		schema := object{"type": "object", "properties": object{"spec": randomSchema(random, 2)}}
		stored, err := json.Marshal(object{"spec": object{"versions": []object{{"schema": object{"openAPIV3Schema": schema}}}}})
		if err != nil {
			t.Fatal(err)
		}
		c, err := source{func() []byte { return stored }, 0}.compile()
		if err != nil {
			t.Fatal(err)
		}
		library, err := c.values()
		if err != nil {
			t.Fatal(err)
		}
		for range 20 {
			obj := object{"spec": randomValue(random, 2)}
			errs := validation.ValidateCustomResource(nil, obj, library)
			if len(errs) == 0 {
				valid++
			}
			if c.screen().passes(obj) {
				if passed++; len(errs) > 0 {
					t.Fatalf("seed %d: %#v passed %s, and the library says %v", seed, obj, stored, errs)
				}
			}
		}
	}
	if passed < valid/2 {
		t.Errorf("only %d of %d valid values passed", passed, valid)
	}
}
