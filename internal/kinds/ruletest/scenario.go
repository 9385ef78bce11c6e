package ruletest

import (
	"slices"
	"strings"
	"testing"

	"github.com/keelson-io/keelson/kind"
)

// Scenario is a named write and all that is expected of it. Its changes are written without the outer braces.
type Scenario struct {
	Name string
	// Old, applied to the seed, is created first and keeps its status; the write is then an update.
	Old string
	// New is applied to the old object, or to the seed if there is none.
	New string
	// Part is the subresource of an update.
	Part string
	// Refused is as Result.Causes words it, in any order.
	Refused string
	// Want is what the result must have, as for Subject.Has.
	Want     string
	Warnings int
	// Row, if set, is what Subject.Row must return.
	Row string
}

// Play runs each scenario on an object of a kind, named "x" and in the namespace default.
func Play(t *testing.T, k *kind.Kind, seed string, scenarios []Scenario) {
	t.Helper()
	braced := func(change string) string { return "{" + change + "}" }
	s := Subject{k, braced(seed)}
	place := ""
	if k.Namespaced {
		place = "metadata: {namespace: default}"
	}
	for _, c := range scenarios {
		t.Run(c.Name, func(t *testing.T) {
			var result Result
			if c.Old == "" {
				result = s.Create(t, place, braced(c.New))
			} else if old := s.Create(t, place, braced(c.Old)); len(old.Errors) > 0 {
				t.Fatalf("the old object is refused: %v", old.Errors)
			} else {
				result = s.Update(t, c.Part, old.Object, braced(c.New))
			}
			if want := strings.Join(slices.Sorted(strings.SplitSeq(c.Refused, ", ")), ", "); result.Causes() != want {
				t.Fatalf("got the causes %q, want %q: %v", result.Causes(), want, result.Errors)
			}
			if len(result.Warnings) != c.Warnings {
				t.Errorf("got the warnings %q, want %d", result.Warnings, c.Warnings)
			}
			s.Has(t, result.Object, braced(c.Want))
			if c.Row != "" && s.Row(t, result.Object) != c.Row {
				t.Errorf("got the row %s, want %s", s.Row(t, result.Object), c.Row)
			}
		})
	}
}
