package state

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/keelson-io/keelson/storage"
)

// labelled returns objects with the labels "shard", which has 100 values, and four more.
func labelled(count int) Collection {
	b, scope := newBuilder(), storage.Scope{Resource: "things"}
	for _, i := range rand.New(rand.NewPCG(1, 2)).Perm(count) {
		labels := map[string]string{"shard": fmt.Sprint(i % 100), "app": fmt.Sprint("app-", i%7), "hash": fmt.Sprint(i), "tier": "web", "a": ""}
		obj := (&Object{Namespace: "n", Name: fmt.Sprint(i)}).With(Content{Labels: labels})
		b.set(storage.Key{Scope: scope, Namespace: obj.Namespace, Name: obj.Name}, obj)
	}
	return b.view(1).Collection(scope)
}

func TestASieveLosesNoObjectWithTheLabelAndLetsFewOthersThrough(t *testing.T) {
	const objects = 2000
	c, yielded := labelled(objects), 0
	for shard := range 110 {
		value := fmt.Sprint(shard)
		lacks := func(obj *Object) bool { return obj.Labels().Get("shard") != value }
		got := slices.Collect(c.Labelled("shard", value).Labelled("a", "").From("n", "0"))
		yielded += len(got)
		if want := slices.DeleteFunc(slices.Collect(c.From("", "")), lacks); !slices.Equal(slices.DeleteFunc(got, lacks), want) {
			t.Fatalf("objects of shard %s are lost", value)
		}
	}
	if share := float64(yielded) / (110 * objects); share > 0.1 {
		t.Errorf("%.2f of the objects got through", share)
	}
}

func TestASieveShowsItsReaderHowFarItHasGot(t *testing.T) {
	at, last := 0, 0
	pass := sieve(1, func(*Object) bool { last = at; return true })
	for at = range 100_000 {
		if pass(entry{}); at-last > last/8+128 {
			t.Fatalf("it has shown nothing from %d to %d", last, at)
		}
	}
}

func BenchmarkListByLabel(b *testing.B) {
	c := labelled(150_000)
	for name, c := range map[string]Collection{"sieve": c.Labelled("shard", "7"), "scan": c} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				for obj := range c.From("", "") {
					obj.Labels().Get("shard")
				}
			}
		})
	}
}
