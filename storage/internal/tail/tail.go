// Package tail keeps the changes that a process has just appended, so that following them takes no read.
package tail

import (
	"github.com/keelson-io/keelson/storage"
)

// maxBytes bounds what is kept for a follower that lags. The latest batch is kept whatever its size.
const maxBytes = 4 << 20

// Tail holds the latest batches of a log whose revisions have no gaps. Between two batches may lie changes
// that it does not hold. It is not safe for concurrent use.
type Tail struct {
	batches [][]storage.Change
	bytes   int64
}

// Push adds a batch of whole transactions, which is not empty.
func (t *Tail) Push(batch []storage.Change) {
	t.batches = append(t.batches, batch)
	t.bytes += sizeOf(batch)
	for t.bytes > maxBytes && len(t.batches) > 1 {
		t.pop()
	}
}

func (t *Tail) pop() {
	t.bytes -= sizeOf(t.batches[0])
	t.batches[0] = nil
	t.batches = t.batches[1:]
}

// After returns the rest of the batch that holds the next revision, or nil if there is none such. It
// lets go of the batches before, since a server has one follower and that has now seen them.
func (t *Tail) After(revision int64) []storage.Change {
	for len(t.batches) > 0 {
		batch := t.batches[0]
		seen := revision + 1 - batch[0].Revision
		if seen < 0 {
			return nil
		}
		if revision < batch[len(batch)-1].Revision {
			return batch[seen:]
		}
		t.pop()
	}
	return nil
}

func sizeOf(changes []storage.Change) (bytes int64) {
	for i := range changes {
		bytes += changes[i].Size()
	}
	return bytes
}
