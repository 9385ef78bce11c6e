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
	// If the Log is Shared, the suite has several open at a time, and opens some at once.
	New func(t *testing.T) (open func() (storage.Log, error))
	// Durable says that a store keeps its content when it is closed and opened again.
	Durable bool
	// MoreSeeds lengthens the test of random operations, for a driver that is quick.
	MoreSeeds uint64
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
		{"a transaction may change hundreds of keys", wideTransaction},
		{"versions come with what they replaced", versions},
		{"any version of a busy key can be read", longLife},
		{"a list in the past has the keys that existed then", shortLives},
		{"a time and a revision name each other", moments},
		{"a purge erases one key's past and nothing else", purged},
		{"an erased version can be appended, as by a restore", appendedErased},
		{"a namespace that is gone is forgotten, and its horizon is not", forgottenShelves},
		{"an erased workspace leaves nothing", erasedWorkspace},
		{"compaction keeps exactly what the retention asks for", retentionLimits},
		{"the head outlives its own compaction", compactedHead},
		{"compaction goes on for as many steps as it takes", longCompaction},
		{"a rebased log starts above the revision", rebased},
		{"a log that holds something cannot be rebased", rebasedTooLate},
		{"a log that has been emptied can start anew", rebasedWhenEmptied},
		{"a snapshot stops at the first error", snapshotError},
		{"a follower waits for a change", followWaits},
		{"a cancelled call gets the context's error", cancellation},
		{"closing ends waiting and later calls", closing},
		{"one of several racing writers wins", racingWriters},
		{"readers see no holes under appends and compaction", concurrentReaders},
		{"random operations agree with a model", randomOperations},
		{"handles that are opened at once share one new store", openedAtOnce},
		{"a handle follows, and conflicts with, the changes of another", othersChanges},
		{"handles that compact at once keep what one would", othersCompaction},
		{"a handle learns that another has rebased the log", othersRebase},
		{"busy handles all get their turn, in one order", busyHandles},
		{"random operations on several handles agree with a model", randomHandles},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(newSubject(t, driver)) })
	}
}
