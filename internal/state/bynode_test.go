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
