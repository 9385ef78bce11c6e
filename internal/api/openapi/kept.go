package openapi

import (
	"slices"
	"sync"
)

const (
	// recentBytes bounds the v3 documents that are kept. Those of the built-in kinds take under half of it. Clients
	// keep what they have fetched, and one that has been dropped is quickly made again.
	recentBytes = 1 << 20
	// spareFormBytes is the size from which the v2 document is kept only in the form that was last asked for.
	spareFormBytes = 4 << 20
)

// kept is what has been built, by the hash of what it was built of. It outlives a change of the kinds.
type kept struct {
	mu sync.Mutex
	// pieces has those of the latest v2 document.
	pieces map[string]*built
	// recent has v3 documents, the one that was last asked for at the end.
	recent []*built
}

// built is a document, or a piece of one, in one media type.
type built struct {
	key string
	// size is set under kept's lock, once there are chunks.
	size int

	mu     sync.Mutex
	chunks []chunk
}

// get builds the chunks if no one has. It takes the way to build them each time so as to keep no kind alive.
func (b *built) get(build func() ([]chunk, error)) (_ []chunk, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.chunks == nil {
		b.chunks, err = build()
	}
	return b.chunks, err
}

func (b *built) bytes() (size int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, c := range b.chunks {
		size += len(c.deflated)
	}
	return size
}

func (b *built) drop() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.chunks = nil
}

// document returns a v3 document.
func (k *kept) document(key string, build func() ([]chunk, error)) ([]chunk, error) {
	k.mu.Lock()
	b := &built{key: key}
	if i := slices.IndexFunc(k.recent, func(other *built) bool { return other.key == key }); i >= 0 {
		b = k.recent[i]
		k.recent = slices.Delete(k.recent, i, i+1)
	}
	k.recent = append(k.recent, b)
	k.mu.Unlock()

	chunks, err := b.get(build)
	size := len(key) + b.bytes()
	k.mu.Lock()
	defer k.mu.Unlock()
	b.size = size
	for i, total := len(k.recent)-1, 0; i > 0; i-- {
		if total += k.recent[i].size; total > recentBytes {
			k.recent = slices.Delete(k.recent, 0, i)
			break
		}
	}
	return chunks, err
}

// keepOnly forgets the pieces with other keys, and makes room for these.
func (k *kept) keepOnly(keys []string) map[string]*built {
	k.mu.Lock()
	defer k.mu.Unlock()
	pieces := make(map[string]*built, len(keys))
	for _, key := range keys {
		if pieces[key] = k.pieces[key]; pieces[key] == nil {
			pieces[key] = &built{key: key}
		}
	}
	k.pieces = pieces
	return pieces
}
