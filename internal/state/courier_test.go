package state

import (
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/keelson-io/keelson/storage/memory"
)

// fickleDeputy declines some of what it is offered, and shares its list with its reader.
type fickleDeputy struct {
	random           *rand.Rand
	got              []int64
	taken, unflushed *atomic.Int32
}

func (d *fickleDeputy) note(events []*Event) {
	for _, e := range events {
		d.got = append(d.got, e.Revision)
	}
}

func (d *fickleDeputy) Take(events []*Event, _ *Round) bool {
	if d.random.IntN(3) == 0 {
		return false
	}
	d.note(events)
	d.taken.Add(1)
	d.unflushed.Add(1)
	return true
}

func (d *fickleDeputy) Flush() { d.unflushed.Add(-1) }

func TestDeputiesAndReadersTogetherGetEachEventOnceAndInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := start(t, memory.New(), Options{FeedBytes: 8192})
		var taken, unflushed atomic.Int32
		var done atomic.Bool
		var readers sync.WaitGroup
		watchers := map[*Watcher]*fickleDeputy{}
		for i := range 3 * leastCrowd {
			w := s.Watch(things, []Interest{{}, {indexedField, "n"}}[i%2], s.View().Revision)
			d := &fickleDeputy{random: rand.New(rand.NewPCG(uint64(i), 1)), taken: &taken, unflushed: &unflushed}
			watchers[w] = d
			readers.Go(func() {
				for w.Wait(d); !done.Load(); w.Wait(d) {
					events, _, err := w.Next(t.Context())
					if d.note(events); err != nil {
						t.Error(err)
					}
				}
			})
		}
		random := rand.New(rand.NewPCG(1, 2))
		var want []int64
		for range 300 {
			if want = append(want, putOn(t, s, "a", "n")); random.IntN(8) == 0 {
				synctest.Wait()
			}
		}
		synctest.Wait()
		done.Store(true)
		for w := range watchers {
			w.Wake()
		}
		readers.Wait()
		for w, d := range watchers {
			if !slices.Equal(d.got, want) {
				t.Fatalf("the watcher of %v got %v, want %v", w.interest, d.got, want)
			}
		}
		if taken.Load() == 0 || unflushed.Load() != 0 {
			t.Errorf("deputies took %d times, and %d were not flushed", taken.Load(), unflushed.Load())
		}
	})
}
