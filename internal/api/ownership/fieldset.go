package ownership

import (
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// fieldSet is a set of fields in fieldsV1 form, as the library writes it: compact, and with its keys in order.
// Each level is an object with a member for each child that holds something, and the member "." if the level
// itself is in the set. "{}" is short for that member alone, and the empty string is the empty set.
//
// The operations open only the levels at which both sets have something. They fail on text of another form.
type fieldSet string

const self = `"."`

type member struct {
	// key has its quotation marks and escapes.
	key string
	set fieldSet
}

// identity is the key without optional escapes, which encoders add and remove on an entry's way through storage.
func (m member) identity() string {
	if strings.Contains(m.key, `\u`) {
		if text := jsontext.Value(m.key); text.Canonicalize() == nil {
			return string(text)
		}
	}
	return m.key
}

// without returns the fields of s that are not in other.
func (s fieldSet) without(other fieldSet) (_ fieldSet, ok bool) {
	switch {
	case s == other:
		return "", true
	case s == "" || other == "":
		return s, true
	}
	members, _, changed, ok := s.combine(other, fieldSet.without)
	if !changed {
		return s, ok
	}
	return join(slices.DeleteFunc(members, func(m member) bool { return m.set == "" })), ok
}

// with returns the fields that are in s or in other.
func (s fieldSet) with(other fieldSet) (_ fieldSet, ok bool) {
	switch {
	case s == "":
		return other, true
	case s == other || other == "":
		return s, true
	}
	members, extra, changed, ok := s.combine(other, fieldSet.with)
	if len(extra) > 0 {
		members = slices.AppendSeq(members, maps.Values(extra))
		ok = ok && sortMembers(members)
	} else if !changed {
		return s, ok
	}
	return join(members), ok
}

// meets reports whether a field of one set is in the other, or within one that is. Malformed text meets everything.
func (s fieldSet) meets(other fieldSet) bool {
	if s == "" || other == "" {
		return false
	}
	if s == "{}" || other == "{}" {
		return true
	}
	_, _, _, apart := s.combine(other, func(a, b fieldSet) (fieldSet, bool) { return a, !a.meets(b) })
	return !apart
}

// combine returns the members of s, having applied op to those that other shares, and the rest of other's.
func (s fieldSet) combine(
	other fieldSet, op func(a, b fieldSet) (fieldSet, bool),
) (members []member, extra map[string]member, changed, ok bool) {
	members, others := s.split(), other.split()
	if members == nil || others == nil {
		return nil, nil, false, false
	}
	extra = make(map[string]member, len(others))
	for _, m := range others {
		extra[m.identity()] = m
	}
	for i, m := range members {
		identity := m.identity()
		if shared, found := extra[identity]; found {
			delete(extra, identity)
			if members[i].set, ok = op(m.set, shared.set); !ok {
				return nil, nil, false, false
			}
			changed = changed || members[i].set != m.set
		}
	}
	return members, extra, changed, true
}

// split returns the members of the top level, or nil if the text is malformed.
func (s fieldSet) split() []member {
	if s == "{}" {
		return []member{{self, s}}
	}
	members := make([]member, 0, 8)
	rest, more := strings.CutPrefix(string(s), "{")
	for more {
		key := rest[:stringLength(rest)]
		value, found := strings.CutPrefix(rest[len(key):], ":")
		set := value[:objectLength(value)]
		if key == "" || !found || set == "" {
			return nil
		}
		members = append(members, member{key, fieldSet(set)})
		if rest, more = strings.CutPrefix(value[len(set):], ","); !more && rest == "}" {
			return members
		}
	}
	return nil
}

// stringLength returns the length of the JSON string that text starts with, or 0.
func stringLength(text string) int {
	if !strings.HasPrefix(text, `"`) {
		return 0
	}
	for i := 1; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '"':
			return i + 1
		}
	}
	return 0
}

// objectLength returns the length of the JSON object that text starts with, or 0.
func objectLength(text string) int {
	if !strings.HasPrefix(text, "{") {
		return 0
	}
	for i, depth := 0, 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			n := stringLength(text[i:])
			if n == 0 {
				return 0
			}
			i += n - 1
		case '{':
			depth++
		case '}':
			if depth--; depth == 0 {
				return i + 1
			}
		}
	}
	return 0
}

func join(members []member) fieldSet {
	switch {
	case len(members) == 0:
		return ""
	case len(members) == 1 && members[0].key == self:
		return "{}"
	}
	size := 1
	for _, m := range members {
		size += len(m.key) + len(m.set) + 2
	}
	out := make([]byte, 0, size)
	for _, m := range members {
		out = append(append(append(append(out, ','), m.key...), ':'), m.set...)
	}
	out[0] = '{'
	return fieldSet(append(out, '}'))
}

// sortMembers orders by what the keys mean, so that port 80 comes before port 443.
func sortMembers(members []member) bool {
	elements := make(map[string]fieldpath.PathElement, len(members))
	for _, m := range members {
		if m.key == self {
			continue
		}
		text, err := jsontext.AppendUnquote(nil, m.key)
		if err != nil {
			return false
		}
		if elements[m.key], err = fieldpath.DeserializePathElement(string(text)); err != nil {
			return false
		}
	}
	slices.SortFunc(members, func(a, b member) int {
		if a.key == self || b.key == self {
			return strings.Compare(a.key, b.key)
		}
		return elements[a.key].Compare(elements[b.key])
	})
	return true
}
