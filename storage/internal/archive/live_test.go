package archive

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/keelson-io/keelson/storage"
)

func TestPointersAgreeWithAPlainMapAndLeaveNothingBehind(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	ps, model := Pointers{}, map[storage.Key]Pointer{}
	for revision := int64(1); revision < 2000; revision++ {
		k := storage.Key{Namespace: []string{"", "a", "b"}[random.IntN(3)], Name: fmt.Sprint(random.IntN(3))}
		k.Workspace = random.Int64N(2)
		if model[k] = (Pointer{Revision: revision, Born: random.Int64N(4)}); random.IntN(2) == 0 {
			delete(model, k)
		}
		ps.Set(k, model[k])
		var want []int64
		for other, p := range model {
			if selects(storage.Key{Scope: k.Scope, Namespace: k.Namespace}, other) && p.Born <= 2 {
				want = append(want, p.Revision)
			}
		}
		got := ps.LiveIn(k.Shelf(), 2)
		slices.Sort(got)
		slices.Sort(want)
		if !slices.Equal(got, want) || ps.Get(k) != model[k] || len(slices.Collect(ps.Revisions())) != len(model) {
			t.Fatalf("after %v: its shelf has %v, want %v; all are %v, want %v", k, got, want, ps, model)
		}
	}
	for k := range maps.Keys(model) {
		ps.Set(k, Pointer{})
	}
	if len(ps) > 0 {
		t.Errorf("left behind: %v", ps)
	}
}
