// Package fieldpath reads paths such as spec.containers[0].env[*].name or metadata.labels['example.com/tier'], and
// follows them through decoded JSON.
package fieldpath

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// maxLength bounds a path's text.
const maxLength = 1024

// Path leads from an object to some of its values.
type Path []Step

// Step is a member of an object, an item of a list, or each value in either.
type Step struct {
	// Member is empty unless the step names one.
	Member string
	// Index counts only if there is no Member. It may be Each.
	Index int
}

// Each is the Index of the step that is written [*].
const Each = -1

// Parse reads a path. A dot before it is optional.
func Parse(text string) (Path, error) {
	if len(text) > maxLength {
		return nil, fmt.Errorf("the path is longer than %d bytes", maxLength)
	}
	rest := text
	if !strings.HasPrefix(rest, ".") && !strings.HasPrefix(rest, "[") {
		rest = "." + rest
	}
	var path Path
	for rest != "" {
		step, after, err := cutStep(rest)
		if err != nil {
			return nil, fmt.Errorf("the path %q %w; write one such as spec.items[0].name or metadata.labels['a.b/c']", text, err)
		}
		path, rest = append(path, step), after
	}
	return path, nil
}

func cutStep(text string) (step Step, rest string, err error) {
	switch {
	case text[0] == '.':
		end := 1 + strings.IndexAny(text[1:]+".", ".[")
		if step.Member = text[1:end]; !isPlain(step.Member) {
			return step, "", errors.New("has a name that is empty or needs quotes")
		}
		return step, text[end:], nil
	case strings.HasPrefix(text, "['"), strings.HasPrefix(text, `["`):
		member, rest, closed := strings.Cut(text[2:], text[1:2]+"]")
		if !closed || member == "" {
			return step, "", errors.New("has quotes that are empty or not closed")
		}
		return Step{Member: member}, rest, nil
	case strings.HasPrefix(text, "[*]"):
		return Step{Index: Each}, text[len("[*]"):], nil
	case text[0] == '[':
		digits, rest, closed := strings.Cut(text[1:], "]")
		index, err := strconv.ParseUint(digits, 10, 31)
		if !closed || err != nil {
			return step, "", errors.New("has brackets that hold no index, star or quoted name")
		}
		return Step{Index: int(index)}, rest, nil
	}
	return step, "", errors.New("lacks a dot after a bracket")
}

func isPlain(member string) bool { return member != "" && !strings.ContainsAny(member, ".[]*'\" \t\n") }

// String returns text that Parse reads as the same path.
func (p Path) String() string {
	var text strings.Builder
	for _, step := range p {
		switch {
		case isPlain(step.Member):
			text.WriteString("." + step.Member)
		case strings.Contains(step.Member, "']"):
			text.WriteString(`["` + step.Member + `"]`)
		case step.Member != "":
			text.WriteString("['" + step.Member + "']")
		case step.Index == Each:
			text.WriteString("[*]")
		default:
			text.WriteString("[" + strconv.Itoa(step.Index) + "]")
		}
	}
	return strings.TrimPrefix(text.String(), ".")
}

// Match is a value that a path leads to.
type Match struct {
	// At is the path with no Each in it.
	At    Path
	Value any
	// Parent is the object that has the value as a member, or nil for an item of a list.
	Parent map[string]any
}

// Follow returns the values at the path, but for nulls, in the order of their indexes and names.
func (p Path) Follow(object map[string]any) []Match {
	matches := []Match{{Value: object}}
	for _, step := range p {
		var next []Match
		for _, m := range matches {
			next = step.take(m, next)
		}
		matches = next
	}
	return matches
}

func (s Step) take(from Match, found []Match) []Match {
	members, _ := from.Value.(map[string]any)
	items, _ := from.Value.([]any)
	add := func(step Step, value any) {
		if value != nil {
			found = append(found, Match{append(slices.Clip(from.At), step), value, members})
		}
	}
	switch {
	case s.Member != "":
		add(s, members[s.Member])
	case s.Index == Each:
		for i, item := range items {
			add(Step{Index: i}, item)
		}
		for _, name := range slices.Sorted(maps.Keys(members)) {
			add(Step{Member: name}, members[name])
		}
	case s.Index < len(items):
		add(s, items[s.Index])
	}
	return found
}
