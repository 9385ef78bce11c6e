package state

import (
	"bytes"
	"sync"
	"testing"
)

// counted returns an encoding in which an object is as many bytes as its revision says, and the count of its builds.
func counted(cache *Cache, fill byte) (*Encoding, *int) {
	builds := new(int)
	return NewEncoding(cache, func(dst []byte, obj *Object) ([]byte, error) {
		*builds++
		for range obj.Revision {
			dst = append(dst, fill)
		}
		return dst, nil
	}), builds
}

func TestAnEncodingIsKeptOnlyIfItIsAskedForAgainWhileItWouldFit(t *testing.T) {
	const size = 1000
	for objects, wantBuilds := range map[int]int{50: 2 * 50, 500: 4 * 500} {
		cache := NewCache(100 * (size + slotOverhead))
		e, builds := counted(cache, 'a')
		all := make([]*Object, objects)
		for i := range all {
			all[i] = &Object{Revision: size}
		}
		for range 4 {
			for _, obj := range all {
				if got, err := e.Append([]byte("x"), obj); err != nil || len(got) != 1+size {
					t.Fatalf("got %d bytes, %v", len(got), err)
				}
			}
		}
		if *builds != wantBuilds || objects > 100 && len(cache.filled) > 0 {
			t.Errorf("four passes over %d objects took %d builds, and %d are kept", objects, *builds, len(cache.filled))
		}
	}
}

func TestAnObjectRemembersItsSizeForTheEncodingThatWasLastMade(t *testing.T) {
	cache, obj := NewCache(1), &Object{Revision: 300}
	long, builds := counted(cache, 'a')
	short := NewEncoding(cache, func(dst []byte, _ *Object) ([]byte, error) { return append(dst, 'b'), nil })
	for i, step := range []struct {
		e            *Encoding
		size, builds int
	}{{long, 300, 1}, {long, 300, 1}, {short, 1, 1}, {long, 300, 2}} {
		size, buffer, err := step.e.Size([]byte("x"), obj, 0)
		if err != nil || size != step.size || *builds != step.builds || !bytes.Equal(buffer, []byte("x")) {
			t.Errorf("step %d: got %d, %q, %v after %d builds", i, size, buffer, err, *builds)
		}
	}
}

func TestReadersOfSeveralEncodingsGetTheirOwnWhileTheCacheDropsThem(t *testing.T) {
	cache, objects := NewCache(20*slotOverhead), []*Object{{Revision: 10}, {Revision: 200}, {Revision: 900}}
	var readers sync.WaitGroup
	for fill := range byte(3) {
		want := func(obj *Object) []byte { return bytes.Repeat([]byte{fill}, int(obj.Revision)+int(fill)) }
		e := NewEncoding(cache, func(dst []byte, obj *Object) ([]byte, error) { return append(dst, want(obj)...), nil })
		for range 2 {
			readers.Go(func() {
				for i := range 1000 {
					obj := objects[i%len(objects)]
					size, _, _ := e.Size(nil, obj, 0)
					if got, _ := e.Append(nil, obj); !bytes.Equal(got, want(obj)) || size != len(got) {
						t.Errorf("encoding %d gave the size %d, and then %v", fill, size, got)
						return
					}
					if i%7 == 0 {
						obj.dropForms()
					}
				}
			})
		}
	}
	readers.Wait()
}
