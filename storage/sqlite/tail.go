package sqlite

import "github.com/keelson-io/keelson/storage"

// maxTailBytes bounds what is kept for a follower that lags. The latest batch is kept whatever its size.
const maxTailBytes = 4 << 20

// tail holds the latest batches of changes, for Follow. Their revisions have no gaps.
type tail struct {
	batches [][]storage.Change
	bytes   int64
}

func (t *tail) push(batch []storage.Change) {
	t.batches = append(t.batches, batch)
	t.bytes += sizeOf(batch)
	for t.bytes > maxTailBytes && len(t.batches) > 1 {
		t.pop()
	}
}

func (t *tail) pop() {
	t.bytes -= sizeOf(t.batches[0])
	t.batches[0] = nil
	t.batches = t.batches[1:]
}

// after returns the rest of the batch that holds the next revision, or nil if there is none such. It
// lets go of the batches before, since a server has one follower and that has now seen them.
func (t *tail) after(revision int64) []storage.Change {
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
