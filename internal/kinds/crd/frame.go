package crd

import (
	"slices"

	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apimachinery/pkg/runtime"
)

// frame is what a schema says about which fields there are. The library has a walk each for pruning, nulls, defaults,
// embedded objects and repeated items, and copies schemas and builds paths at every step. A frame tells cheaply that one
// of them would find nothing. Whenever a method returns false, the library has the last word.
type frame struct {
	properties map[string]*frame
	// defaulted names the properties that have a fallback.
	defaulted []string
	fallback  any
	// others is for the members of a map that are no properties. Like items, it may be nil.
	others, items                    *frame
	keepsUnknown, embedded, nullable bool
	// unique is set for a list whose items differ in their keys or, with none, as a whole.
	unique bool
	keys   []string
}

func newFrame(s *structural.Structural) *frame {
	if s == nil {
		return &frame{}
	}
	f := &frame{fallback: s.Default.Object, keepsUnknown: s.XPreserveUnknownFields, embedded: s.XEmbeddedResource, nullable: s.Nullable}
	if len(s.Properties) > 0 {
		f.properties = make(map[string]*frame, len(s.Properties))
	}
	for name, property := range s.Properties {
		if f.properties[name] = newFrame(&property); property.Default.Object != nil {
			f.defaulted = append(f.defaulted, name)
		}
	}
	if s.AdditionalProperties != nil {
		f.others = newFrame(s.AdditionalProperties.Structural)
	}
	if s.Items != nil {
		f.items = newFrame(s.Items)
	}
	if f.unique = s.XListType != nil && *s.XListType != "atomic"; f.unique && *s.XListType == "map" {
		f.keys = s.XListMapKeys
	}
	return f
}

// all reports whether test holds for each member or item of a value. One that has no frame counts as unframed says.
func (f *frame) all(value any, unframed bool, test func(*frame, any) bool) bool {
	switch value := value.(type) {
	case map[string]any:
		for name, member := range value {
			inner := f.properties[name]
			if inner == nil {
				inner = f.others
			}
			if inner == nil && !unframed || inner != nil && !test(inner, member) {
				return false
			}
		}
	case []any:
		if f.items == nil {
			return unframed
		}
		return !slices.ContainsFunc(value, func(item any) bool { return !test(f.items, item) })
	}
	return true
}

// knows reports whether a value has neither an unknown field nor an embedded object.
func (f *frame) knows(value any) bool {
	return !f.embedded && f.all(value, f.keepsUnknown, (*frame).knows)
}

// complete fills in absent fields. It stops at a null that may have to go or be replaced.
func (f *frame) complete(value any) bool {
	if !f.all(value, true, (*frame).complete) {
		return false
	}
	if members, ok := value.(map[string]any); ok {
		for _, name := range f.defaulted {
			if _, given := members[name]; !given {
				fallback := runtime.DeepCopyJSONValue(f.properties[name].fallback)
				if !f.properties[name].complete(fallback) {
					return false
				}
				members[name] = fallback
			}
		}
	}
	return value != nil || f.nullable
}

// distinct reports whether no list within a value repeats an item that must be unique.
func (f *frame) distinct(value any) bool {
	if items, ok := value.([]any); ok && f.unique {
		seen := map[identity]bool{}
		for _, item := range items {
			id, ok := f.identify(item)
			if !ok || seen[id] {
				return false
			}
			seen[id] = true
		}
	}
	return (f.others == nil || f.properties == nil) && f.all(value, true, (*frame).distinct)
}

// identity has an item's keys, each a string or an integer.
type identity [2]any

func (f *frame) identify(item any) (id identity, ok bool) {
	if len(f.keys) > len(id) {
		return id, false
	}
	members, _ := item.(map[string]any)
	id[0] = item
	for i, name := range f.keys {
		id[i] = members[name]
	}
	return id, !slices.ContainsFunc(id[:max(len(f.keys), 1)], func(key any) bool {
		_, isText := key.(string)
		_, isInteger := key.(int64)
		return !isText && !isInteger
	})
}
