package state

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/memory"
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

func TestASieveLosesNothingThatIsInheritedOrPast(t *testing.T) {
	for seed := range uint64(4) {
		random := rand.New(rand.NewPCG(seed, 0))
		s, _ := start(t, memory.New(), Options{FeedBytes: []int{2000, 8 << 20}[seed%2]})
		anyKey := func(workspace int64) storage.Key {
			k := keyIn(workspace, fmt.Sprint(random.IntN(400)))
			k.Namespace = []string{"a", "a-b", "b"}[random.IntN(3)]
			return k
		}
		write := func(workspace int64, changes int) int64 {
			_, revision, err := s.Update(t.Context(), Author{}, func(txn *Txn) error {
				for range changes {
					if k := anyKey(workspace); workspace != Base && random.IntN(3) == 0 {
						txn.Delete(k)
					} else {
						txn.Put(k, Content{JSON: []byte("v"), Labels: map[string]string{"shard": fmt.Sprint(random.IntN(60))}})
					}
				}
				return nil
			})
			if err != nil {
				t.Fatal(err)
			}
			return revision
		}
		write(Base, 600)
		id := openWorkspace(t, s, "w")
		for _, revision := range []int64{s.View().Revision, write(id, 120), write(id, 120), write(id, 120)} {
			c, err := s.At(t.Context(), keyIn(id, "").Scope, revision)
			if err != nil {
				t.Fatal(err)
			}
			for shard := range 60 {
				value, from := fmt.Sprint(shard), []storage.Key{{}, anyKey(id)}[shard%2]
				matching := func(c Collection) []*Object {
					return slices.DeleteFunc(slices.Collect(c.From(from.Namespace, from.Name)),
						func(obj *Object) bool { return obj.Labels().Get("shard") != value })
				}
				if !slices.Equal(matching(c.Labelled("shard", value)), matching(c)) {
					t.Fatalf("seed %d: objects of shard %s are lost at revision %d", seed, value, revision)
				}
			}
		}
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
