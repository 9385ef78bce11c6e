package archive

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/internal/record"
)

func roundTrip(t *testing.T, base, target []byte) (size int) {
	t.Helper()
	delta := new(differ).appendDelta(nil, base, target)
	d := record.Decode(delta)
	if got, ok := applyDelta(&d, base); !ok || !d.Done() || !bytes.Equal(got, target) {
		t.Fatalf("from %q the delta gives %q, want %q", base, got, target)
	}
	return len(delta)
}

func TestADeltaTakesLittleMoreThanWhatHasChanged(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 300 {
		var base []byte
		for i := range 1 + random.IntN(300) {
			base = fmt.Appendf(base, `"field%d":{"value":"%x"},`, i, random.Uint32())
		}
		target, edits := slices.Clone(base), random.IntN(6)
		for range edits {
			at := random.IntN(len(target))
			target = slices.Replace(target, at, min(at+random.IntN(40), len(target)), fmt.Append(nil, random.Uint32())...)
		}
		if size := roundTrip(t, base, target); size > 10+50*edits {
			t.Fatalf("%d edits of %d bytes take %d", edits, len(base), size)
		}
	}
}

func FuzzDelta(f *testing.F) {
	f.Add([]byte("a base that is longer than a window"), []byte("no base that is longer than a window."))
	f.Add([]byte(""), []byte{4, 0, 0xfe, 0xff, 0xff, 0xff, 0x0f, 1})
	f.Fuzz(func(t *testing.T, base, other []byte) {
		roundTrip(t, base, other)
		// Taken for a delta, it may be refused, but must not panic.
		d := record.Decode(other)
		applyDelta(&d, base)
	})
}

func FuzzBlock(f *testing.F) {
	deletion := entry{revision: 9, recorded: 5, valid: 4, previous: 7, born: 7, pastBytes: 3, deleted: true, anchor: true}
	deletion.setUndo(new(differ), &storage.Change{User: "bob"}, &storage.Change{Body: []byte("body")})
	large := entry{revision: 12, previous: 11, undo: bytes.Repeat([]byte("x"), 2*mostInline)}
	f.Add(new(codec).pack(&block{follows: 3, entries: []entry{{revision: 7}, deletion, large}}))
	f.Fuzz(func(t *testing.T, data []byte) {
		c, at := new(codec), string(kind(blocks).number(12))
		first, err := unpack(storage.Shelf{}, Pair{Key: at, Value: data})
		if err != nil || c.load(first) != nil || slices.ContainsFunc(first.entries, func(e entry) bool { return e.holder != nil }) {
			return
		}
		second, err := unpack(storage.Shelf{}, Pair{Key: at, Value: c.pack(first)})
		if err != nil || c.load(second) != nil || !reflect.DeepEqual(first.entries, second.entries) {
			t.Fatalf("%+v came back as %+v, %v", first, second, err)
		}
		for _, e := range first.entries {
			_, _ = e.version(c, &storage.Change{}) // It must not panic.
		}
	})
}
