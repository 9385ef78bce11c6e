package history

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func broken(t *testing.T, h History) []Guarantee {
	t.Helper()
	found, err := h.Check(time.Minute)
	if err != nil {
		t.Fatal(err)
	}
	return slices.Sorted(maps.Keys(found))
}

// op is a request for the key "k" that begins at a time and takes one unit.
func op(at time.Duration, verb Verb, value, expect string, outcome Outcome) Operation {
	return Operation{Verb: verb, Version: Version{Key: "k", Value: value}, Expect: expect, Outcome: outcome, Call: at, Return: at + 1}
}

func TestOnlyHistoriesThatSomeOrderExplainsAreLinearizable(t *testing.T) {
	created, unknown := op(0, Create, "a", "", OK), op(2, Patch, "b", "", Unknown)
	for name, c := range map[string]struct {
		then  []Operation
		legal bool
	}{
		"a read during a write sees the old": {[]Operation{op(2, Patch, "b", "", OK), op(2, Get, "a", "", OK)}, true},
		"a stale read":                       {[]Operation{op(2, Patch, "b", "", OK), op(4, Get, "a", "", OK)}, false},
		"a lost update":                      {[]Operation{op(2, Update, "b", "a", OK), op(2, Update, "c", "a", OK)}, false},
		"a true conflict":                    {[]Operation{op(2, Update, "b", "a", OK), op(2, Update, "c", "a", Conflict)}, true},
		"a false conflict":                   {[]Operation{op(2, Delete, "", "a", Conflict)}, false},
		"a false NotFound":                   {[]Operation{op(2, Get, "", "", NotFound)}, false},
		"a false AlreadyExists":              {[]Operation{op(2, Delete, "", "", OK), op(4, Create, "b", "", AlreadyExists)}, false},
		"an unknown write never lands":       {[]Operation{unknown, op(9, Get, "a", "", OK)}, true},
		"an unknown write lands late":        {[]Operation{unknown, op(6, Get, "a", "", OK), op(9, Get, "b", "", OK)}, true},
		"an unknown write is undone":         {[]Operation{unknown, op(6, Get, "b", "", OK), op(9, Get, "a", "", OK)}, false},
		"an unknown write lands twice":       {[]Operation{unknown, op(4, Update, "c", "b", OK), op(9, Get, "b", "", OK)}, false},
	} {
		if got := broken(t, History{Operations: append(c.then, created)}); slices.Contains(got, Linearizable) == c.legal {
			t.Errorf("%s: broken are %v", name, got)
		}
	}
}

func TestEachGuaranteeIsFoundBrokenByItsOwnFault(t *testing.T) {
	a1, b2, a3, a6 := Version{"a", "1", 10}, Version{"b", "2", 20}, Version{"a", "3", 30}, Version{"a", "6", 60}
	operations := []Operation{
		{Verb: Create, Version: a1}, {Verb: Create, Version: b2}, {Verb: Patch, Version: a3},
		{Verb: Delete, Version: Version{Key: "a"}}, {Verb: Create, Version: a6},
	}
	for i := range operations {
		operations[i].Outcome, operations[i].Call, operations[i].Return = OK, time.Duration(2*i), time.Duration(2*i+1)
	}
	e1, e2, e3, e5, e6 := Event{Added, a1}, Event{Added, b2}, Event{Modified, a3}, Event{Deleted, Version{"a", "3", 50}}, Event{Added, a6}
	mark := func(revision int64) Event { return Event{Bookmark, Version{Revision: revision}} }
	watch := func(after int64, events ...Event) History { return History{Watches: []Watch{{after, events}}} }
	list := func(l List) History { return History{Lists: []List{l}} }
	for name, c := range map[string]struct {
		History
		want []Guarantee
	}{
		"all is well":                  {watch(5, e1, mark(10), mark(15), e2, e3, e5, e6, mark(70)), nil},
		"a watch may end early":        {watch(10, e2), nil},
		"a gap":                        {watch(5, e1, e3), []Guarantee{Complete}},
		"a deletion that no one saw":   {watch(20, e3, e6), []Guarantee{Complete}},
		"a repeat":                     {watch(5, e1, e2, e2), []Guarantee{Unique}},
		"a step back":                  {watch(5, e1, e2, e3, e2), []Guarantee{Ordered}},
		"a late start":                 {watch(10, e3), []Guarantee{Resumable}},
		"an early start":               {watch(10, e1, e2), []Guarantee{Resumable}},
		"a bookmark ahead of an event": {watch(10, mark(20)), []Guarantee{HonestBookmarks}},
		"a bookmark that goes back":    {watch(10, e2, mark(15)), []Guarantee{HonestBookmarks}},
		"an event out of nowhere":      {watch(60, Event{Modified, Version{"a", "x", 70}}), []Guarantee{Genuine}},
		"a write that landed twice":    {watch(60, Event{Modified, Version{"b", "2", 70}}), []Guarantee{Unique}},
		"a true list":                  {list(List{Revision: 25, Items: []Version{a1, b2}}), nil},
		"a list after a deletion":      {list(List{Revision: 55, Items: []Version{b2}}), nil},
		"pages of two revisions":       {list(List{Revision: 25, Items: []Version{a3, b2}}), []Guarantee{Snapshot}},
		"a list with a hole":           {list(List{Revision: 35, Items: []Version{a3}}), []Guarantee{Snapshot}},
		"a list of the past":           {list(List{Revision: 25, Items: []Version{a1, b2}, Call: 6}), []Guarantee{Monotonic}},
	} {
		c.Operations = operations
		if got := broken(t, c.History); !slices.Equal(got, c.want) {
			t.Errorf("%s: broken are %v, want %v", name, got, c.want)
		}
	}
}

func TestATrueHistoryPassesUntilAnyEventIsTakenOut(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 1))
		var h History
		var events []Event
		values := map[string]string{}
		for i := range int64(200) {
			o := op(time.Duration(i), []Verb{Create, Patch, Delete}[random.IntN(3)], fmt.Sprint(i), "", "")
			o.Key, o.Return = fmt.Sprint(random.IntN(3)), o.Call+time.Duration(random.IntN(4))
			old := values[o.Key]
			if o.Outcome, values[o.Key] = apply(old, o); o.Outcome == OK && o.Verb == Delete {
				events = append(events, Event{Deleted, Version{o.Key, old, i + 1}})
			} else if o.Outcome == OK {
				o.Revision = i + 1
				events = append(events, Event{map[Verb]string{Create: Added, Patch: Modified}[o.Verb], o.Version})
			}
			if random.IntN(30) == 0 {
				o.Outcome, o.Revision = Unknown, 0
			}
			h.Operations = append(h.Operations, o)
		}
		h.Watches = []Watch{{Events: events}}
		if got := broken(t, h); got != nil {
			t.Fatalf("seed %d: broken are %v", seed, got)
		}
		taken := random.IntN(len(events) - 1)
		h.Watches = append(h.Watches, Watch{Events: slices.Delete(slices.Clone(events), taken, taken+1)})
		if broken(t, h) == nil {
			t.Errorf("seed %d: no one missed %+v", seed, events[taken])
		}
	}
}
