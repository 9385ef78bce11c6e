package state

import (
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/keelson-io/keelson/storage/memory"
)

func TestAFlushWaitsOnlyBehindACrowdAndWhileTheCoresAreFull(t *testing.T) {
	const apart = gatherTime / 8
	for name, c := range map[string]struct {
		// earlier is the size of the batch before, which was flushed so long ago.
		earlier int
		ago     time.Duration
		// contendedFor is how many of the three writers that follow find others waiting for a core.
		contendedFor int
		batches      []int
		took         time.Duration
	}{
		"full cores":             {earlier: leastCompany, contendedFor: 3, batches: []int{3}, took: gatherTime},
		"free cores":             {earlier: leastCompany, batches: []int{1, 1, 1}, took: 3 * apart},
		"cores that become free": {earlier: leastCompany, contendedFor: 1, batches: []int{2, 1}, took: 3 * apart},
		"few writers":            {earlier: leastCompany - 1, contendedFor: 3, batches: []int{1, 1, 1}, took: 3 * apart},
		"a slow store":           {earlier: leastCompany, ago: gatherTime, contendedFor: 3, batches: []int{1, 1, 1}, took: 3 * apart},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var contended atomic.Bool
				var writers sync.WaitGroup
				log := &gatedLog{Log: memory.New(), gate: make(chan error)}
				s, _ := start(t, log, Options{Contended: contended.Load})
				write := func(i int) {
					writers.Go(func() { put(t, s, key("", strconv.Itoa(i)), "v") })
					synctest.Wait()
				}
				for i := range 1 + c.earlier {
					write(i)
				}
				log.gate <- nil
				time.Sleep(c.ago)
				close(log.gate)
				writers.Wait()

				began := time.Now()
				for i := range 3 {
					contended.Store(i < c.contendedFor)
					write(100 + i)
					time.Sleep(apart)
				}
				writers.Wait()
				if took := time.Since(began); !slices.Equal(log.batches[2:], c.batches) || took != c.took {
					t.Errorf("batches of %v in %v, want %v in %v", log.batches[2:], took, c.batches, c.took)
				}
			})
		})
	}
}
