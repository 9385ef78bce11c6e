package recent

import (
	"slices"
	"sync"
	"time"
)

const (
	fewValues = 8
	fewLife   = time.Minute
)

// Few keeps the last few values that were put into it, each for a minute. The zero value is empty, and an empty one
// holds no memory and no timer.
type Few[K comparable, V any] struct {
	mu      sync.Mutex
	entries []*fewEntry[K, V] // oldest first
}

type fewEntry[K comparable, V any] struct {
	key   K
	value V
	timer *time.Timer
}

// Get returns the value of a key, if it is still there.
func (f *Few[K, V]) Get(key K) (value V, ok bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, e := range f.entries {
		if e.key == key {
			return e.value, true
		}
	}
	return value, false
}

// Put adds a value, in place of the key's last or else of the oldest.
func (f *Few[K, V]) Put(key K, value V) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.drop(key)
	if len(f.entries) == fewValues {
		f.drop(f.entries[0].key)
	}
	f.entries = append(f.entries, &fewEntry[K, V]{key, value, time.AfterFunc(fewLife, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.drop(key)
	})})
}

func (f *Few[K, V]) drop(key K) {
	if i := slices.IndexFunc(f.entries, func(e *fewEntry[K, V]) bool { return e.key == key }); i >= 0 {
		f.entries[i].timer.Stop()
		f.entries = slices.Delete(f.entries, i, i+1)
	}
}
