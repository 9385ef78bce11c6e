package differential

import (
	"encoding/json"
	"maps"
	"slices"
)

// object is decoded JSON. Objects share their parts, so nothing here changes one in place.
type object = map[string]any

// place leads to one value in an object. A step is a key (string) or an index (int).
type place []any

// removed, as the value given to with, takes the value away.
type removed struct{}

func (removed) MarshalJSON() ([]byte, error) { return []byte(`"(removed)"`), nil }

// valueAt returns nil if there is nothing at the place.
func valueAt(node any, at place) any {
	for _, step := range at {
		if index, ok := step.(int); ok {
			list, _ := node.([]any)
			if index >= len(list) {
				return nil
			}
			node = list[index]
		} else {
			fields, _ := node.(object)
			node = fields[step.(string)]
		}
	}
	return node
}

// with returns a copy of node that has the value at the place, making the parents that it lacks.
func with(node any, at place, value any) any {
	if len(at) == 0 {
		return value
	}
	old := valueAt(node, at[:1])
	if old == nil && value == (removed{}) {
		return node
	}
	value = with(old, at[1:], value)
	if index, ok := at[0].(int); ok {
		list, _ := node.([]any)
		before, after := list[:min(index, len(list))], list[min(index+1, len(list)):]
		if value == (removed{}) {
			return append(append([]any{}, before...), after...)
		}
		return slices.Concat(before, []any{value}, after)
	}
	fields, _ := node.(object)
	changed := make(object, len(fields)+1)
	maps.Copy(changed, fields)
	changed[at[0].(string)] = value
	if value == (removed{}) {
		delete(changed, at[0].(string))
	}
	return changed
}

// locate follows a field's steps into node as far as any item or map value allows. The place is as long
// as steps if node has the field.
func locate(node any, steps []string) place {
	if len(steps) == 0 {
		return nil
	}
	var choices []any
	switch steps[0] {
	case anyItem:
		list, _ := node.([]any)
		for i := range list {
			choices = append(choices, i)
		}
	case anyValue:
		fields, _ := node.(object)
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			choices = append(choices, key)
		}
	default:
		choices = append(choices, steps[0])
	}
	var best place
	for _, choice := range choices {
		if child := valueAt(node, place{choice}); child != nil {
			if found := append(place{choice}, locate(child, steps[1:])...); len(found) > len(best) {
				best = found
			}
		}
	}
	return best
}

// encode is for values that came from JSON, which always go back.
func encode(value any) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return text
}
