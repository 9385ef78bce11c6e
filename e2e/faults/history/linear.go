package history

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/anishathalye/porcupine"
)

// apply is the model of one object: its value, or "" while there is none.
func apply(value string, op Operation) (Outcome, string) {
	switch {
	case op.Verb == Create && value != "":
		return AlreadyExists, value
	case op.Verb == Create:
		return OK, op.Value
	case value == "":
		return NotFound, value
	case op.Verb == Get:
		return OK, value
	case op.Expect != "" && op.Expect != value:
		return Conflict, value
	case op.Verb == Delete:
		return OK, ""
	}
	return OK, op.Value
}

func step(state, input, _ any) (possible bool, next any) {
	op := input.(Operation)
	outcome, value := apply(state.(string), op)
	if op.Verb == Get && op.Outcome == OK && op.Value != value {
		return false, nil
	}
	return op.Outcome == Unknown || op.Outcome == outcome, value
}

// checkLinearizable checks each object by itself, which is enough: linearizability composes.
func (h *History) checkLinearizable(limit time.Duration, found Violations) error {
	byKey := map[string][]porcupine.Operation{}
	for _, op := range h.Operations {
		ended := int64(op.Return)
		if op.Outcome == Unknown {
			if op.Verb == Get {
				continue
			}
			// One that never took effect is placed after everything else.
			ended = math.MaxInt64
		}
		byKey[op.Key] = append(byKey[op.Key], porcupine.Operation{Input: op, Call: int64(op.Call), Return: ended})
	}
	model := porcupine.Model{Init: func() any { return "" }, Step: step}
	deadline := time.Now().Add(limit)
	for key, ops := range byKey {
		switch porcupine.CheckOperationsTimeout(model, ops, max(time.Until(deadline), time.Millisecond)) {
		case porcupine.Illegal:
			found.add(Linearizable, "no order explains the requests for %s:\n%s", key, describe(ops))
			return nil
		case porcupine.Unknown:
			return fmt.Errorf("the %d requests for %s were not checked within %s", len(ops), key, limit)
		}
	}
	return nil
}

func describe(ops []porcupine.Operation) string {
	slices.SortFunc(ops, func(a, b porcupine.Operation) int { return cmp.Compare(a.Call, b.Call) })
	var text strings.Builder
	for _, entry := range ops {
		op := entry.Input.(Operation)
		fmt.Fprintf(&text, "%12s %12s %-6s %q if %q: %s @%d\n", op.Call, op.Return, op.Verb, op.Value, op.Expect, op.Outcome, op.Revision)
	}
	return text.String()
}

// checkMonotonic ties revisions to time, across objects: a write's is above all that were shown before it
// began, and a list's is not below any.
func (h *History) checkMonotonic(found Violations) {
	shown := slices.DeleteFunc(slices.Clone(h.Operations), func(op Operation) bool { return op.Revision == 0 })
	slices.SortFunc(shown, func(a, b Operation) int { return cmp.Compare(a.Return, b.Return) })
	highest := make([]int64, len(shown)+1)
	for i, op := range shown {
		highest[i+1] = max(highest[i], op.Revision)
	}
	before := func(call time.Duration) int64 {
		return highest[sort.Search(len(shown), func(i int) bool { return shown[i].Return >= call })]
	}
	for _, op := range shown {
		if op.Verb != Get && op.Revision <= before(op.Call) {
			found.add(Monotonic, "the write of %v began after revision %d was shown", op.Version, before(op.Call))
		}
	}
	for _, l := range h.Lists {
		if l.Revision < before(l.Call) {
			found.add(Monotonic, "a list at revision %d began after revision %d was shown", l.Revision, before(l.Call))
		}
	}
}
