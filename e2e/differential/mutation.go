package differential

import (
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
)

const (
	malformed = "/../Not valid!"
	// overLabel and overText pass the limit of a DNS label, and those of longer names and notes.
	overLabel, overText = 64, 4100
	overList            = 130
)

// mutation is another value for a field.
type mutation struct {
	name  string
	value any
}

// mutations returns what to try in place of a field's valid value.
func (l *library) mutations(f *field, valid any) []mutation {
	all := append([]mutation{{"absent", removed{}}}, mutationsByType(f.schema, valid)...)
	for _, other := range l.alternatives(f, valid) {
		all = append(all, mutation{"set to " + string(encode(other)), other})
	}
	return all
}

// alternatives are the other values that the schema or the examples name for a field.
func (l *library) alternatives(f *field, valid any) []any {
	return slices.DeleteFunc(append(l.examplesOf(f.declared), f.schema.Enum...), func(other any) bool {
		return reflect.DeepEqual(other, valid)
	})
}

func mutationsByType(s *schema, valid any) []mutation {
	switch {
	case s.name == "Quantity":
		return []mutation{{"zero", "0"}, {"negative", "-1"}, {"fraction", "1500u"}, {"huge", "9E"}, {"malformed", malformed}}
	case s.name == "IntOrString":
		return []mutation{
			{"zero", 0}, {"negative", -1}, {"huge", math.MaxInt32},
			{"empty", ""}, {"name", "web"}, {"percent", "50%"}, {"over 100 percent", "150%"}, {"malformed", malformed},
		}
	case len(s.Enum) > 0, s.Format == "date-time", s.Format == "byte":
		return []mutation{{"empty", ""}, {"malformed", malformed}}
	}
	switch valid := valid.(type) {
	case string:
		return []mutation{
			{"empty", ""}, {"malformed", malformed},
			{"long", strings.Repeat("a", overLabel)}, {"very long", strings.Repeat("a", overText)},
		}
	case int64, float64:
		return []mutation{{"zero", 0}, {"negative", -1}, {"huge", math.MaxInt32}}
	case bool:
		return []mutation{{"flipped", !valid}}
	case []any:
		return listMutations(valid)
	case object:
		return objectMutations(s, valid)
	}
	return nil
}

func listMutations(valid []any) []mutation {
	if len(valid) == 0 {
		return nil
	}
	all := []mutation{{"empty", []any{}}, {"first item twice", append(slices.Clip(valid), valid[0])}}
	if first, ok := valid[0].(string); ok {
		long := make([]any, overList)
		for i := range long {
			long[i] = fmt.Sprint(first, i)
		}
		all = append(all, mutation{"too many items", long})
	}
	return all
}

func objectMutations(s *schema, valid object) []mutation {
	all := []mutation{{"empty", object{}}}
	if s.Values == nil || len(valid) == 0 {
		return all
	}
	value := valid[slices.Min(slices.Collect(maps.Keys(valid)))]
	return append(all,
		mutation{"empty key", with(valid, place{""}, value)},
		mutation{"malformed key", with(valid, place{malformed}, value)},
		mutation{"long key", with(valid, place{strings.Repeat("a", overLabel)}, value)},
		mutation{"foreign key", with(valid, place{"example.com/other"}, value)},
	)
}

// updates returns what to try on a stored object that has the field: no value, and, for a scalar,
// another one that is likely to be valid too.
func (l *library) updates(f *field, valid any) []mutation {
	all := []mutation{{"absent", removed{}}}
	if others := l.alternatives(f, valid); len(others) > 0 {
		return append(all, mutation{"changed", others[0]})
	}
	switch valid := valid.(type) {
	case string:
		return append(all, mutation{"changed", neighbour(f.schema, valid)})
	case int64:
		return append(all, mutation{"changed", valid + 1})
	case bool:
		return append(all, mutation{"changed", !valid})
	}
	return all
}

// neighbour returns a different string of the same form.
func neighbour(s *schema, valid string) string {
	switch {
	case s.Format == "date-time":
		return "2011" + valid[len("2011"):]
	case s.Format == "byte":
		return "b3RoZXI="
	case s.name == "Quantity", s.name == "IntOrString":
		return "1" + valid
	}
	return valid + "1"
}
