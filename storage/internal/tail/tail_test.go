package tail

import (
	"testing"

	"github.com/keelson-io/keelson/storage"
)

func TestOnlyTheVeryNextChangesAreReturned(t *testing.T) {
	var tail Tail
	tail.Push([]storage.Change{{Revision: 2}, {Revision: 3}})
	tail.Push([]storage.Change{{Revision: 5}})
	for after, want := range []int{0, 2, 1, 0, 1, 0} {
		if got := tail.After(int64(after)); len(got) != want || want > 0 && got[0].Revision != int64(after)+1 {
			t.Errorf("after %d: got %v", after, got)
		}
	}
}

func TestChangesAreLetGoWhenTooManyOrFollowed(t *testing.T) {
	var tail Tail
	body := make([]byte, 1<<20)
	for revision := range int64(7) {
		tail.Push([]storage.Change{{Revision: revision + 1, Body: body}})
	}
	if tail.bytes > maxBytes {
		t.Errorf("%d bytes are kept for a follower that lags", tail.bytes)
	}
	if got := tail.After(6); len(got) != 1 || len(tail.batches) != 1 {
		t.Errorf("got %d changes and %d batches kept, want only the last", len(got), len(tail.batches))
	}
}
