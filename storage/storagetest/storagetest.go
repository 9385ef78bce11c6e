// Package storagetest is the contract of storage.Log as a test suite. A driver passes all of it, and
// has no way to leave a part out.
package storagetest

import (
	"testing"

	"github.com/keelson-io/keelson/storage"
)

// Driver is what the suite needs to know of a driver.
type Driver struct {
	// New makes an empty store, and returns the function that opens it. The suite closes what it opens.
	New func(t *testing.T) (open func() (storage.Log, error))
	// Durable says that a store keeps its content when it is closed and opened again.
	Durable bool
}

// Run holds a driver to the contract, in subtests that each get a store of their own.
func Run(t *testing.T, driver Driver) {
	for _, test := range []struct {
		name string
		run  func(*subject)
	}{
		{"an empty log has a head and nothing else", emptyLog},
		{"a write needs all of its conditions", conditions},
		{"a transaction sees those before it in the batch", batchOrder},
		{"keys and bodies are plain bytes", plainBytes},
		{"times are kept to the microsecond and never run backwards", times},
		{"a follower that is far behind gets whole transactions", farBehind},
		{"versions come with what they replaced", versions},
		{"compaction keeps exactly what the retention asks for", retentionLimits},
		{"the head outlives its own compaction", compactedHead},
		{"compaction goes on for as many steps as it takes", longCompaction},
		{"a rebased log starts above the revision", rebased},
		{"a log that has had a change cannot be rebased", rebasedTooLate},
		{"a snapshot stops at the first error", snapshotError},
		{"a follower waits for a change", followWaits},
		{"a cancelled call gets the context's error", cancellation},
		{"closing ends waiting and later calls", closing},
		{"one of several racing writers wins", racingWriters},
		{"readers see no holes under appends and compaction", concurrentReaders},
		{"random operations agree with a model", randomOperations},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(newSubject(t, driver)) })
	}
}
