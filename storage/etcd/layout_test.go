package etcd

import (
	"reflect"
	"testing"

	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/internal/remote"
	"github.com/keelson-io/keelson/storage/internal/stamp"
)

// FuzzStored reads any key and value as each kind of record. What is taken for sound must survive being written again.
func FuzzStored(f *testing.F) {
	const k = keys("/keelson")
	change := storage.Change{Key: storage.Key{Scope: storage.Scope{Workspace: 3, Resource: "a/%_"}, Name: "a"}, Valid: stamp.Time(1)}
	key := []byte(k.at(changes, scopeName(change.Scope), 7))
	for _, value := range []string{
		"", "\xff\xff", newHead().encode(), encodeChange(&change, 5), encode(&summary{1, 2, 3}),
		commit{parent: remote.Position{Revision: 1, Token: -2}, bytes: 3, scopes: []string{"0/pods"}}.encode(),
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
		if c, previous, err := decodeChange(key, value); err == nil && !c.Valid.IsZero() {
			again, previousAgain, err := decodeChange(key, []byte(encodeChange(&c, previous)))
			same([]any{again, previousAgain}, []any{c, previous}, err == nil)
		}
		if scope, err := k.scopeIn(changes, key); err == nil {
			again, err := k.scopeIn(changes, []byte(k.at(changes, scopeName(scope), 1)))
			same(again, scope, err == nil)
		}
	})
}
