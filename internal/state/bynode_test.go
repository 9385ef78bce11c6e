package state

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/keelson-io/keelson/storage"
)

func setPod(b *builder, namespace, name, node string) {
	pod := (&Object{Namespace: namespace, Name: name}).With(Content{Fields: map[string]string{indexedField: node}})
	b.set(storage.Key{Scope: storage.Scope{Resource: indexedResource}, Namespace: namespace, Name: name}, pod)
}

func TestTheIndexFindsWhatAScanFindsInEveryView(t *testing.T) {
	random, b, scope := rand.New(rand.NewPCG(3, 4)), newBuilder(), storage.Scope{Resource: indexedResource}
	pick := func(words ...string) string { return words[random.IntN(len(words))] }
	setPod(b, "a", "p", "n")
	var views []*View
	for revision := range int64(500) {
		namespace, name := pick("a", "a-b", "ab"), pick("p", "p.q", "q", "r")
		if random.IntN(4) == 0 {
			b.set(storage.Key{Scope: scope, Namespace: namespace, Name: name}, nil)
		} else {
			setPod(b, namespace, name, pick("", "n", "n-1", "na"))
		}
		views = append(views, b.view(revision))
	}
	for _, view := range views {
		c, node, namespace, name := view.Collection(scope), pick("n", "n-1", "na", "other"), pick("", "a", "a-b", "ab"), pick("", "q")
		want := slices.DeleteFunc(slices.Collect(c.From(namespace, name)), func(pod *Object) bool { return nodeOf(pod) != node })
		if got := slices.Collect(c.Candidates(indexedField, node, namespace, name)); !slices.Equal(got, want) {
			t.Fatalf("at %d, on %s from %s/%s: got %d Pods, want %d", view.Revision, node, namespace, name, len(got), len(want))
		}
		// The last view, with all that differs undone, is this one.
		rewound := undoneTo(views[len(views)-1].Collection(scope), c)
		got := slices.Collect(rewound.Candidates(indexedField, node, namespace, name))
		if got = slices.DeleteFunc(got, func(pod *Object) bool { return nodeOf(pod) != node }); !slices.Equal(got, want) {
			t.Fatalf("back at %d, on %s from %s/%s: got %d Pods, want %d", view.Revision, node, namespace, name, len(got), len(want))
		}
	}
}

func undoneTo(now, then Collection) Collection {
	is, was := slices.Collect(now.From("", "")), slices.Collect(then.From("", ""))
	for _, pod := range was {
		if !slices.Contains(is, pod) {
			now.undone = append(now.undone, undo{pod, pod})
		}
	}
	for _, pod := range is {
		if _, existed := slices.BinarySearchFunc(was, pod, compare); !existed {
			now.undone = append(now.undone, undo{pod, nil})
		}
	}
	slices.SortFunc(now.undone, func(a, b undo) int { return compare(a.place, b.place) })
	return now
}

func TestANodesPodsAreFoundWithoutTheOthersAlsoAtAnEarlierRevision(t *testing.T) {
	b, scope := newBuilder(), storage.Scope{Resource: indexedResource}
	count := func(c Collection) int { return len(slices.Collect(c.Candidates(indexedField, "n", "", ""))) }
	for i := range 100 {
		setPod(b, "a", fmt.Sprint(i), "")
	}
	unbound := b.view(1).Collection(scope)
	setPod(b, "a", "7", "n")
	bound := b.view(2).Collection(scope)
	setPod(b, "a", "8", "other")
	if none, earlier := count(unbound), count(undoneTo(b.view(3).Collection(scope), bound)); none != 0 || earlier > 2 {
		t.Errorf("%d candidates with no Pod bound, and %d at an earlier revision", none, earlier)
	}
}

// BenchmarkPodsOfANode finds the 10 Pods of one node among 100,000.
func BenchmarkPodsOfANode(b *testing.B) {
	built := newBuilder()
	for i := range 100_000 {
		setPod(built, fmt.Sprint("namespace-", i%99), fmt.Sprint("pod-", i), fmt.Sprint("node-", i%10_000))
	}
	c := built.view(1).Collection(storage.Scope{Resource: indexedResource})
	for name, field := range map[string]string{"index": indexedField, "scan": ""} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				found := 0
				for pod := range c.Candidates(field, "node-7", "", "") {
					if nodeOf(pod) == "node-7" {
						found++
					}
				}
				if found != 10 {
					b.Fatal(found)
				}
			}
		})
	}
}
