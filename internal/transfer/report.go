package transfer

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
)

// Report says what became of objects.
type Report struct {
	mu sync.Mutex
	// Created, Replaced and Present count the objects that are in the destination, by how they came to be there.
	Created, Replaced, Present int
	// Skipped, Warnings and Failed map a reason to what it applies to.
	Skipped, Warnings, Failed map[string][]string
}

func (r *Report) skip(reason, what string) { r.note(&r.Skipped, reason, what) }
func (r *Report) warn(reason, what string) { r.note(&r.Warnings, reason, what) }
func (r *Report) fail(reason, what string) { r.note(&r.Failed, reason, what) }

func (r *Report) note(list *map[string][]string, reason, what string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if *list == nil {
		*list = map[string][]string{}
	}
	(*list)[reason] = append((*list)[reason], what)
}

func (r *Report) count(outcome string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch outcome {
	case "created":
		r.Created++
	case "replaced":
		r.Replaced++
	default:
		r.Present++
	}
}

// Failures returns how many objects or resources failed.
func (r *Report) Failures() (n int) {
	for _, what := range r.Failed {
		n += len(what)
	}
	return n
}

// Print writes each reason with what it applies to: all of that, or only the first few.
func (r *Report) Print(to io.Writer, all bool) {
	const few = 5
	for _, list := range []struct {
		title   string
		reasons map[string][]string
	}{{"Skipped", r.Skipped}, {"Warning", r.Warnings}, {"Failed", r.Failed}} {
		for _, reason := range slices.Sorted(maps.Keys(list.reasons)) {
			what := slices.Sorted(slices.Values(list.reasons[reason]))
			if more := len(what) - few; more > 1 && !all {
				what = append(what[:few], fmt.Sprintf("and %d more, which --verbose lists", more))
			}
			fmt.Fprintf(to, "%s: %s\n  %s\n", list.title, reason, strings.Join(what, "\n  "))
		}
	}
}
