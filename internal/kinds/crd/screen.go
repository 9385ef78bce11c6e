package crd

import (
	"math"
	"reflect"
	"regexp"
	"slices"
	"unicode/utf8"

	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/kube-openapi/pkg/validation/strfmt"

	"github.com/keelson-io/keelson/internal/untyped"
)

// screen passes the values that plainly meet a schema, which nearly all do. The library's validator builds itself
// anew at every level of every object, so it is left with the rest: those that fail, which it words and ratchets, and
// those under a constraint that is rare or has corners. A nil screen passes nothing.
type screen struct {
	structural.ValueValidation
	// takes is the schema's type, or "" for any.
	takes                 string
	nullable, intOrString bool
	pattern               *regexp.Regexp

	properties map[string]*screen
	// rest is for the items of a list, or for the members of a map that are no properties. With open, any will do.
	rest *screen
	open bool
}

func newScreen(s *structural.Structural) *screen {
	c := &screen{takes: s.Type, nullable: s.Nullable, intOrString: s.XIntOrString, open: s.Items == nil && s.AdditionalProperties == nil}
	if s.ValueValidation != nil {
		c.ValueValidation = *s.ValueValidation
	}
	either := []structural.NestedValueValidation{
		{ForbiddenGenerics: structural.Generic{Type: "integer"}}, {ForbiddenGenerics: structural.Generic{Type: "string"}},
	}
	if len(c.AllOf)+len(c.OneOf) > 0 || len(c.AnyOf) > 0 && (!c.intOrString || !reflect.DeepEqual(c.AnyOf, either)) ||
		c.Not != nil || c.MultipleOf != nil || c.UniqueItems {
		return nil
	}
	if c.Pattern != "" {
		var err error
		if c.pattern, err = regexp.Compile(c.Pattern); err != nil {
			return nil
		}
	}
	if len(s.Properties) > 0 {
		c.properties = make(map[string]*screen, len(s.Properties))
	}
	for name, property := range s.Properties {
		c.properties[name] = newScreen(&property)
	}
	if s.Items != nil {
		c.rest = newScreen(s.Items)
	} else if s.AdditionalProperties != nil && s.AdditionalProperties.Structural != nil {
		c.rest = newScreen(s.AdditionalProperties.Structural)
	}
	return c
}

func (c *screen) passes(value any) bool {
	same := func(e structural.JSON) bool { return untyped.Equal(e.Object, value) }
	if c == nil || len(c.Enum) > 0 && !slices.ContainsFunc(c.Enum, same) {
		return false
	}
	switch value := value.(type) {
	case nil:
		return c.nullable && len(c.Enum)+len(c.AnyOf) == 0 && c.Format == ""
	case bool:
		return c.is("boolean") && c.Format == ""
	case string:
		return (c.is("string") || c.intOrString) && c.passesText(value)
	case int64:
		fits := c.Format == "" || c.takes == "integer" && (c.Format == "int64" || c.Format == "int32" && value == int64(int32(value)))
		return (c.is("integer") || c.is("number") || c.intOrString) && fits && c.passesNumber(float64(value))
	case float64:
		return c.is("number") && c.Format == "" && c.passesNumber(value)
	case []any:
		return c.is("array") && c.Format == "" && within(len(value), c.MinItems, c.MaxItems) &&
			(c.open || !slices.ContainsFunc(value, func(item any) bool { return !c.rest.passes(item) }))
	case map[string]any:
		return c.is("object") && c.Format == "" && within(len(value), c.MinProperties, c.MaxProperties) && c.passesMembers(value)
	}
	return false
}

func (c *screen) is(name string) bool { return c.takes == name || c.takes == "" && !c.intOrString }

func (c *screen) passesText(text string) bool {
	return within(utf8.RuneCountInString(text), c.MinLength, c.MaxLength) && (c.pattern == nil || c.pattern.MatchString(text)) &&
		(c.Format == "" || c.takes == "string" && strfmt.Default.Validates(c.Format, text))
}

// passesNumber leaves the library the bounds that it would round or find out of range.
func (c *screen) passesNumber(n float64) bool {
	plain := func(bound float64) bool { return bound == math.Trunc(bound) && math.Abs(bound) <= math.MaxInt32 }
	least, most := c.Minimum, c.Maximum
	return (least == nil || plain(*least) && (n > *least || n == *least && !c.ExclusiveMinimum)) &&
		(most == nil || plain(*most) && (n < *most || n == *most && !c.ExclusiveMaximum))
}

func (c *screen) passesMembers(members map[string]any) bool {
	for _, name := range c.Required {
		if _, ok := members[name]; !ok {
			return false
		}
	}
	for name, value := range members {
		property, declared := c.properties[name]
		if declared && !property.passes(value) || !declared && !c.open && !c.rest.passes(value) {
			return false
		}
	}
	return true
}

func within(n int, least, most *int64) bool {
	return (least == nil || int64(n) >= *least) && (most == nil || int64(n) <= *most)
}
