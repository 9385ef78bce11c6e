package client

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
)

// ErrUnknownResource means that a catalog has no resource of the name.
var ErrUnknownResource = errors.New("the server doesn't have a resource type")

// Target is what a command's arguments name. Both parts may be empty.
type Target struct{ Resource, Name string }

// ParseTarget reads arguments as kubectl does: none, RESOURCE, RESOURCE/NAME, or RESOURCE NAME.
func ParseTarget(args []string) (Target, error) {
	if len(args) == 0 {
		return Target{}, nil
	}
	parts := slices.Concat(strings.Split(args[0], "/"), args[1:])
	if len(parts) > 2 || slices.Contains(parts, "") || strings.Contains(parts[0], ",") {
		return Target{}, fmt.Errorf("%q does not name one thing; write RESOURCE/NAME, such as deployment/web", strings.Join(args, " "))
	}
	t := Target{Resource: parts[0]}
	if len(parts) == 2 {
		t.Name = parts[1]
	}
	if problems := content.IsPathSegmentName(t.Name); len(problems) > 0 {
		return Target{}, fmt.Errorf("the name %q %s", t.Name, problems[0])
	}
	return t, nil
}

// Resolve finds a resource by its plural, singular, kind or short name, in any case. A group may follow that after a
// dot, with or without a version before it. Among several the server's preferred one wins.
func (c *Catalog) Resolve(name string) (*Resource, error) {
	word, group, qualified := strings.Cut(strings.ToLower(name), ".")
	tests := []func(*Resource) bool{
		func(r *Resource) bool { return word == r.Plural || word == strings.ToLower(r.Kind) },
		func(r *Resource) bool { return word != "" && slices.Contains(r.Aliases, word) },
	}
	places := []func(*Resource) bool{
		func(r *Resource) bool { return !qualified || group == r.Group || group == r.Version+"."+r.Group },
		func(r *Resource) bool { return qualified && strings.HasPrefix(r.Group, group+".") },
	}
	for _, within := range places {
		for _, named := range tests {
			if i := slices.IndexFunc(c.Resources, func(r *Resource) bool { return within(r) && named(r) }); i >= 0 {
				return c.Resources[i], nil
			}
		}
	}
	return nil, fmt.Errorf("%w %q; kubectl api-resources lists those that it has", ErrUnknownResource, name)
}
