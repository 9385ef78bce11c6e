package sqlite

import (
	"testing"

	"github.com/keelson-io/keelson/storage"
)

func TestAPileGivesBackEveryChangeFromTheTopAndThenHoldsNone(t *testing.T) {
	for _, size := range []int64{0, 1, changesPerPiece, changesPerPiece + 1, 3 * changesPerPiece} {
		var p pile
		for revision := range size {
			p.push(storage.Change{Revision: revision})
		}
		left := size
		must(t, p.drain(func(c storage.Change) error {
			if left--; c.Revision != left {
				t.Fatalf("of %d: got %d, want %d", size, c.Revision, left)
			}
			return nil
		}))
		if left != 0 || size > 0 && p[0] != nil {
			t.Errorf("of %d: %d were left out, and it holds %d", size, left, len(p[0]))
		}
	}
}
