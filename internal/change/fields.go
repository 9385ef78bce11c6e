package change

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/keelson-io/keelson/internal/skim"
)

const (
	// maxFields bounds the paths of one Difference.
	maxFields = 64
	// maxDepth bounds the work on deep objects, each level of which is read again. A path ends there.
	maxDepth = 24
)

// Compare sets Fields to the paths at which two versions of an object differ, such as spec.containers[web].image.
// They are valid JSON without white space between tokens. What the server notes about every write counts only if
// nothing else differs.
func (d *Difference) Compare(before, after []byte) {
	var c comparison
	c.values("", before, after, 0)
	if len(c.paths) == 0 {
		c.paths = c.notes
	}
	d.Fields, d.MoreFields = c.paths, c.more
}

// comparison works on the bytes, and so passes over what is equal without decoding it.
type comparison struct {
	paths, notes []string
	more         int
}

// part is a member of an object, with its name as JSON, or an item of an array.
type part struct{ name, value []byte }

// values compares two values, either of which is empty if it is absent.
func (c *comparison) values(path string, a, b []byte, depth int) {
	both := func(opening byte) bool {
		return depth < maxDepth && (len(a) == 0 || a[0] == opening) && (len(b) == 0 || b[0] == opening)
	}
	switch {
	case bytes.Equal(a, b), path == "metadata.resourceVersion":
	case path == "metadata.managedFields" || path == "metadata.generation":
		c.notes = append(c.notes, path)
	case both('{') && max(len(a), len(b)) > len("{}"):
		byName(split(a), split(b), func(name []byte, a, b []byte) { c.values(member(path, name), a, b, depth+1) })
	case both('[') && len(a) > 0 && len(b) > 0:
		c.arrays(path, split(a), split(b), depth)
	default:
		c.add(path)
	}
}

func (c *comparison) add(path string) {
	if len(c.paths) < maxFields {
		c.paths = append(c.paths, path)
	} else {
		c.more++
	}
}

// byName visits the parts that differ, in the order of their names.
func byName(a, b []part, visit func(name, a, b []byte)) {
	order := func(x, y part) int { return bytes.Compare(x.name, y.name) }
	slices.SortFunc(a, order)
	slices.SortFunc(b, order)
	for len(a) > 0 || len(b) > 0 {
		switch {
		case len(b) == 0 || len(a) > 0 && order(a[0], b[0]) < 0:
			visit(a[0].name, a[0].value, nil)
			a = a[1:]
		case len(a) == 0 || order(a[0], b[0]) > 0:
			visit(b[0].name, nil, b[0].value)
			b = b[1:]
		default:
			if !bytes.Equal(a[0].value, b[0].value) {
				visit(a[0].name, a[0].value, b[0].value)
			}
			a, b = a[1:], b[1:]
		}
	}
}

// arrays pairs items by their names or types if they have such, and otherwise by their places.
func (c *comparison) arrays(path string, a, b []part, depth int) {
	for _, key := range [...]string{`"name"`, `"type"`} {
		if !nameBy(key, a) || !nameBy(key, b) {
			continue
		}
		if !slices.EqualFunc(a, b, func(x, y part) bool { return bytes.Equal(x.name, y.name) }) && sameNames(a, b) {
			c.add(path) // The order has changed.
		}
		byName(a, b, func(name, a, b []byte) {
			if item := path + "[" + label(name, "-_./") + "]"; a == nil || b == nil {
				c.add(item)
			} else {
				c.values(item, a, b, depth+1)
			}
		})
		return
	}
	if len(a) != len(b) {
		c.add(path)
		return
	}
	for i := range a {
		c.values(path+"["+strconv.Itoa(i)+"]", a[i].value, b[i].value, depth+1)
	}
}

// nameBy names each item by one of its members, and reports whether that gives each a name of its own.
func nameBy(key string, items []part) bool {
	seen := make(map[string]bool, len(items))
	for i, item := range items {
		if item.value[0] != '{' {
			return false
		}
		members := split(item.value)
		at := slices.IndexFunc(members, func(m part) bool { return string(m.name) == key && m.value[0] == '"' })
		if at < 0 || seen[string(members[at].value)] {
			return false
		}
		items[i].name, seen[string(members[at].value)] = members[at].value, true
	}
	return true
}

func sameNames(a, b []part) bool {
	names := func(parts []part) (all []string) {
		for _, p := range parts {
			all = append(all, string(p.name))
		}
		slices.Sort(all)
		return all
	}
	return len(a) == len(b) && slices.Equal(names(a), names(b))
}

func member(path string, name []byte) string {
	switch text := label(name, "-_"); {
	case text[0] == '"':
		return path + "[" + text + "]"
	case path == "":
		return text
	default:
		return path + "." + text
	}
}

// label returns a JSON string bare if it has only letters, digits and the given marks, and otherwise in quotes.
func label(name []byte, marks string) string {
	bare := name[1 : len(name)-1]
	if len(bare) > 0 && !slices.ContainsFunc(bare, func(b byte) bool {
		return (b|0x20 < 'a' || b|0x20 > 'z') && (b < '0' || b > '9') && strings.IndexByte(marks, b) < 0
	}) {
		return string(bare)
	}
	var text string
	_ = json.Unmarshal(name, &text) // It is a valid string.
	return strconv.Quote(text)
}

// split returns the parts of an object or an array.
func split(data []byte) []part {
	if len(data) <= len("{}") {
		return nil
	}
	parts := make([]part, 0, 8)
	var name []byte
	for i, start, depth := 1, 1, 0; i < len(data); i++ {
		switch b := data[i]; {
		case b == '"':
			i = skim.ClosingQuote(data, i)
		case b == '{' || b == '[':
			depth++
		case depth > 0 && (b == '}' || b == ']'):
			depth--
		case depth > 0:
		case b == ':':
			name, start = data[start:i], i+1
		case b == ',' || b == '}' || b == ']':
			parts, start = append(parts, part{name, data[start:i]}), i+1
		}
	}
	return parts
}
