package ownership

import (
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/keelson-io/keelson/internal/skim"
)

// fieldSet is a set of fields in fieldsV1 form, as the library writes it: compact, and with its keys in order.
// Each level is an object with a member for each child that holds something, and the member "." if the level
// itself is in the set. "{}" is short for that member alone, and the empty string is the empty set.
//
// The operations open only the levels at which both sets have something. They fail on text of another form.
type fieldSet string

const self = `"."`

type member struct {
	// key has its quotation marks and escapes. identity lacks the optional ones, which encoders add and remove on an
	// entry's way through storage.
	key, identity string
	set           fieldSet
}

func newMember(key string, set fieldSet) member {
	if strings.Contains(key, `\u`) {
		if text := jsontext.Value(key); text.Canonicalize() == nil {
			return member{key, string(text), set}
		}
	}
	return member{key, key, set}
}

func (m member) isEmpty() bool { return m.set == "" }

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
	return join(slices.DeleteFunc(members, member.isEmpty)), ok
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
		members = append(members, extra...)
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
func (s fieldSet) combine(other fieldSet, op func(a, b fieldSet) (fieldSet, bool)) (members, extra []member, changed, ok bool) {
	members, others := s.split(), other.split()
	if members == nil || others == nil {
		return nil, nil, false, false
	}
	byIdentity := func(a, b member) int { return strings.Compare(a.identity, b.identity) }
	slices.SortFunc(others, byIdentity)
	for i, m := range members {
		if at, found := slices.BinarySearchFunc(others, m, byIdentity); found {
			if members[i].set, ok = op(m.set, others[at].set); !ok {
				return nil, nil, false, false
			}
			changed, others[at].set = changed || members[i].set != m.set, ""
		}
	}
	return members, slices.DeleteFunc(others, member.isEmpty), changed, true
}

// split returns the members of the top level, or nil if the text is malformed.
func (s fieldSet) split() []member {
	if s == "{}" {
		return []member{newMember(self, s)}
	}
	members := make([]member, 0, 8)
	rest, more := strings.CutPrefix(string(s), "{")
	for more {
		key := rest[:skim.String(rest)]
		value, found := strings.CutPrefix(rest[len(key):], ":")
		set := value[:skim.Container(value)]
		if key == "" || !found || set == "" || set[0] != '{' {
			return nil
		}
		members = append(members, newMember(key, fieldSet(set)))
		if rest, more = strings.CutPrefix(value[len(set):], ","); !more && rest == "}" {
			return members
		}
	}
	return nil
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
