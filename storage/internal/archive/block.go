package archive

import (
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/internal/record"
)

// A block is small enough to unpack for one entry, and large enough for its anchors to compress each other.
// An entry that is larger has a block of its own, which so is never written again but to erase it.
const (
	blockBytes   = 12 << 10
	blockEntries = 128
)

const (
	flagDeleted = 1 << iota
	flagAnchor
	flagReplaces
)

// block is consecutive entries of a shelf, at least one.
type block struct {
	// follows is the revision of the shelf's entry before them, by which a missing block shows.
	follows int64
	entries []entry
}

func (b *block) last() int64 { return b.entries[len(b.entries)-1].revision }

func (b *block) key() string {
	return string(kind(blocks).shelf(b.entries[0].Shelf()).number(b.last()))
}

// after returns the entries that follow a revision.
func (b *block) after(revision int64) []entry { return entriesAfter(b.entries, revision) }

func entriesAfter(entries []entry, revision int64) []entry {
	first, _ := slices.BinarySearchFunc(entries, revision, func(e entry, revision int64) int {
		if e.revision <= revision {
			return -1
		}
		return 1
	})
	return entries[first:]
}

// split cuts entries of a shelf into blocks.
func split(follows int64, entries []entry) (all []*block) {
	for len(entries) > 0 {
		n, bytes := 0, 0
		for ; n < min(len(entries), blockEntries); n++ {
			if bytes += len(entries[n].Name) + len(entries[n].undo); bytes > blockBytes && n > 0 {
				break
			}
		}
		all = append(all, &block{follows: follows, entries: entries[:n]})
		follows, entries = entries[n-1].revision, entries[n:]
	}
	return all
}

func (b *block) encode() []byte {
	data := record.AppendInts(make([]byte, 0, 1<<10), b.follows, int64(len(b.entries)))
	last := &entry{revision: b.follows}
	for i := range b.entries {
		e := &b.entries[i]
		flags := flag(e.deleted, flagDeleted) | flag(e.anchor, flagAnchor) | flag(e.previous != 0, flagReplaces)
		data = record.AppendInts(data, flags, e.revision-last.revision, e.recorded-last.recorded, e.recorded-e.valid)
		if data = record.AppendBytes(data, e.Name); e.previous != 0 {
			data = record.AppendBytes(record.AppendInts(data, e.revision-e.previous, e.pastBytes), e.undo)
		}
		if last = e; e.deleted {
			data = record.AppendInts(data, e.revision-e.born)
		}
	}
	return data
}

func decodeBlock(shelf storage.Shelf, data []byte) (_ *block, ok bool) {
	d := record.Decode(data)
	follows, count := d.Int(), d.Int()
	if count < 1 || count > blockEntries {
		return nil, false
	}
	b := &block{follows: follows, entries: make([]entry, count)}
	last := &entry{revision: follows}
	for i := range b.entries {
		e, flags := &b.entries[i], d.Int()
		e.deleted, e.anchor = flags&flagDeleted != 0, flags&flagAnchor != 0
		e.revision, e.recorded = last.revision+d.Int(), last.recorded+d.Int()
		e.valid, e.Key = e.recorded-d.Int(), storage.Key{Scope: shelf.Scope, Namespace: shelf.Namespace, Name: string(d.Bytes())}
		if flags&flagReplaces != 0 {
			e.previous, e.pastBytes, e.undo = e.revision-d.Int(), d.Int(), d.Bytes()
		}
		if e.deleted {
			e.born = e.revision - d.Int()
		}
		if e.revision <= last.revision || e.previous >= e.revision || e.anchor && e.previous == 0 {
			return nil, false
		}
		last = e
	}
	return b, d.Done()
}

// codec compresses blocks. Its tables are in pools, so that they cost no memory at rest and keep no purged bytes.
type codec struct{ encoders, decoders sync.Pool }

func (c *codec) pack(b *block) []byte {
	encoder, ok := c.encoders.Get().(*zstd.Encoder)
	if !ok {
		// The options are valid ones.
		encoder, _ = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
			zstd.WithWindowSize(128<<10), zstd.WithLowerEncoderMem(true))
	}
	defer c.encoders.Put(encoder)
	data := b.encode()
	return encoder.EncodeAll(data, make([]byte, 0, len(data)/4+64))
}

func (c *codec) unpack(shelf storage.Shelf, pair Pair) (*block, error) {
	decoder, ok := c.decoders.Get().(*zstd.Decoder)
	if !ok {
		decoder, _ = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxContent))
	}
	defer c.decoders.Put(decoder)
	if data, err := decoder.DecodeAll(pair.Value, nil); err == nil {
		if b, ok := decodeBlock(shelf, data); ok && b.last() == lastNumber(pair.Key) {
			return b, nil
		}
	}
	return nil, damaged("the block of %s up to revision %d cannot be read", shelf.Resource, lastNumber(pair.Key))
}
