package etcd

import (
	"reflect"
	"testing"

	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/internal/archive"
	"github.com/keelson-io/keelson/storage/internal/remote"
	"github.com/keelson-io/keelson/storage/internal/stamp"
)

// FuzzStored reads any key and value as each kind of record. What is taken for sound must survive being written again.
func FuzzStored(f *testing.F) {
	const k = keys("/keelson")
	change := storage.Change{Key: storage.Key{Scope: storage.Scope{Workspace: 3, Resource: "a/%_"}, Name: "a"}, Valid: stamp.Time(1)}
	change.Recorded = stamp.Time(2)
	key := []byte(k.at(changes, 7))
	for _, value := range []string{
		"", "\xff\xff", newHead().encode(), encodeRow(&archive.Row{Change: change}), encode(&pointer{1, 2, 3, 4}),
		commit{parent: remote.Position{Revision: 1, Token: -2}, bytes: 3}.encode(),
	} {
		f.Add(key, []byte(value))
	}
	f.Fuzz(func(t *testing.T, key, value []byte) {
		same := func(again, first any, sound bool) {
			t.Helper()
			if !sound || !reflect.DeepEqual(again, first) {
				t.Fatalf("got %+v (sound: %v), want %+v", again, sound, first)
			}
		}
		if h, ok := decodeHead(value); ok {
			again, ok := decodeHead([]byte(h.encode()))
			same(again, h, ok)
		}
		if c, ok := decodeCommit(value); ok {
			again, ok := decodeCommit([]byte(c.encode()))
			same(again, c, ok)
		}
		if r, err := decodeRow(key, value); err == nil && !r.Valid.IsZero() {
			again, err := decodeRow(key, []byte(encodeRow(&r)))
			same(again, r, err == nil)
		}
	})
}
