package state

import (
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/keelson-io/keelson/storage/memory"
)

func TestAFlushWaitsOnlyBehindACrowdAndForPatientWriters(t *testing.T) {
	const apart = gatherTime / 8
	for name, c := range map[string]struct {
		// The batch before was of the earlier writers, and was flushed so long ago. A writer is the name of its key, in
		// lower case if it is patient.
		earlier, writers string
		ago              time.Duration
		batches          []int
		took             time.Duration
	}{
		"all patient":        {earlier: "XYZ", writers: "abc", batches: []int{3}, took: gatherTime},
		"none patient":       {earlier: "XYZ", writers: "ABC", batches: []int{1, 1, 1}, took: 3 * apart},
		"one in a hurry":     {earlier: "XYZ", writers: "aBC", batches: []int{2, 1}, took: 3 * apart},
		"few before":         {earlier: "XY", writers: "abc", batches: []int{1, 1, 1}, took: 3 * apart},
		"a slow store":       {earlier: "XYZ", ago: gatherTime, writers: "abc", batches: []int{1, 1, 1}, took: 3 * apart},
		"a line for one key": {earlier: "XYZ", writers: "abcaaa", batches: []int{3, 1, 1, 1}, took: gatherTime},
	} {
		synctest.Test(t, func(t *testing.T) {
			log := &gatedLog{Log: memory.New(), gate: make(chan error)}
			s, _ := start(t, log, Options{})
			var writers sync.WaitGroup
			write := func(names string, pause time.Duration) {
				for _, name := range names {
					writers.Go(func() {
						if _, _, err := s.Update(t.Context(), Author{}, func(txn *Txn) error {
							txn.Patient = name >= 'a'
							txn.Put(key("", string(name)), Content{JSON: []byte("v")})
							return nil
						}); err != nil {
							t.Error(err)
						}
					})
					synctest.Wait()
					time.Sleep(pause)
				}
			}
			write("W"+c.earlier, 0)
			log.gate <- nil
			time.Sleep(c.ago)
			close(log.gate)
			writers.Wait()

			began := time.Now()
			write(c.writers, apart)
			writers.Wait()
			if took := time.Since(began); !slices.Equal(log.batches[2:], c.batches) || took != c.took {
				t.Errorf("%s: batches of %v in %v, want %v in %v", name, log.batches[2:], took, c.batches, c.took)
			}
		})
	}
}

func TestWhatAFullBatchLeavesDoesNotWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := queue{filled: make(chan struct{}, 1), urgent: make(chan struct{}, 1)}
		for range batchTxns + 1 {
			q.waiting = append(q.waiting, new(submission))
		}
		began := time.Now()
		first, _ := q.take()
		q.gather(t.Context(), began.Add(gatherTime))
		if second, _ := q.take(); len(first) != batchTxns || len(second) != 1 || time.Since(began) != 0 {
			t.Errorf("batches of %d and %d, %v apart", len(first), len(second), time.Since(began))
		}
	})
}
