package record

import (
	"reflect"
	"testing"

	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/internal/stamp"
)

func sample() storage.Change {
	return storage.Change{
		Key:      storage.Key{Scope: storage.Scope{Workspace: 7, Resource: "pods"}, Namespace: "\x00", Name: "a"},
		Revision: 3, Body: []byte("body"), Recorded: stamp.Time(9), Valid: stamp.Time(-5), User: "alice", Verb: "create",
	}
}

func TestOnlyAWholeRecordIsSound(t *testing.T) {
	change := sample()
	whole := AppendChange(nil, &change)
	longer := append(AppendChange(nil, &change), 0)
	for n := range len(longer) + 1 {
		d := Decode(longer[:n])
		if got := d.Change(3, 9); d.Done() != (n == len(whole)) || d.Done() && !reflect.DeepEqual(got, change) {
			t.Errorf("%d of %d bytes: got %+v, sound %v", n, len(whole), got, d.Done())
		}
	}
}

func FuzzChange(f *testing.F) {
	f.Add(AppendChange(nil, new(sample())))
	f.Add([]byte{0, 0, 0, 0xfe, 0xff, 0xff, 0xff, 0x0f})
	f.Fuzz(func(t *testing.T, data []byte) {
		d := Decode(data)
		change := d.Change(1, 2)
		if !d.Done() || change.Valid.IsZero() {
			return
		}
		d = Decode(AppendChange(nil, &change))
		if again := d.Change(1, 2); !d.Done() || !reflect.DeepEqual(again, change) {
			t.Fatalf("got %+v, want %+v", again, change)
		}
	})
}
