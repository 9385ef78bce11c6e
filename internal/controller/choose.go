package controller

import (
	"fmt"
	"slices"
	"strings"
)

// Choose returns those of the names that a user's list switches on. An empty list means all. Otherwise
// it is "none", or has names, "*" for all, and "-name" to leave one out.
func Choose(names, list []string) ([]string, error) {
	if len(list) == 0 {
		return names, nil
	}
	if slices.Equal(list, []string{"none"}) {
		return nil, nil
	}
	for _, item := range list {
		if item != "*" && !slices.Contains(names, strings.TrimPrefix(item, "-")) {
			return nil, fmt.Errorf(`there is no controller %q; give "none" alone, or a list of "*", NAME and -NAME with the names %s`,
				item, strings.Join(names, ", "))
		}
	}
	if !slices.ContainsFunc(list, func(item string) bool { return !strings.HasPrefix(item, "-") }) {
		return nil, fmt.Errorf(`the controllers %q only leave some out; give "*,%[1]s" for all others, or "none"`,
			strings.Join(list, ","))
	}
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return slices.Contains(list, "-"+name) || !slices.Contains(list, name) && !slices.Contains(list, "*")
	}), nil
}
