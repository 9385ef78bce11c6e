package archive

import (
	"slices"
	"sync"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"

	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/internal/record"
)

// A block is small enough to unpack for one entry, and large enough for its anchors to compress each other.
// An entry that is larger has a block of its own, which so is never written again but to erase it.
const (
	blockBytes   = 12 << 10
	blockEntries = 128
	// An undo above this size is part of the bulk.
	mostInline = 400
)

const (
	flagDeleted = 1 << iota
	flagAnchor
	flagReplaces
	flagBulk
)

// block is consecutive entries of a shelf, at least one. It is stored in two parts, since most steps of a walk need
// only the first: the entries, compressed for speed, and the bulk of their large undos, compressed for size.
type block struct {
	// follows is the revision of the shelf's entry before them, by which a missing block shows.
	follows int64
	entries []entry
	// bulk is that part as it is stored, until load has handed it out to the entries.
	bulk []byte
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

// encode returns the two parts before compression. The block must have been loaded.
func (b *block) encode() (data, bulk []byte) {
	data = record.AppendInts(make([]byte, 0, 1<<10), b.follows, int64(len(b.entries)))
	last := &entry{revision: b.follows}
	for i := range b.entries {
		e := &b.entries[i]
		flags := flag(e.deleted, flagDeleted) | flag(e.anchor, flagAnchor) | flag(e.previous != 0, flagReplaces) |
			flag(len(e.undo) > mostInline, flagBulk)
		data = record.AppendInts(data, flags, e.revision-last.revision, e.recorded-last.recorded, e.recorded-e.valid)
		if data = record.AppendBytes(data, e.Name); e.previous != 0 {
			data = record.AppendInts(data, e.revision-e.previous, e.pastBytes)
			if flags&flagBulk != 0 {
				bulk = record.AppendBytes(bulk, e.undo)
			} else {
				data = record.AppendBytes(data, e.undo)
			}
		}
		if last = e; e.deleted {
			data = record.AppendInts(data, e.revision-e.born)
		}
	}
	return data, bulk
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
			if e.previous, e.pastBytes = e.revision-d.Int(), d.Int(); flags&flagBulk != 0 {
				e.holder = b
			} else {
				e.undo = d.Bytes()
			}
		}
		if e.deleted {
			e.born = e.revision - d.Int()
		}
		if e.revision <= last.revision || e.previous >= e.revision || flags&flagReplaces != 0 && e.previous == 0 || e.anchor && e.previous == 0 {
			return nil, false
		}
		last = e
	}
	return b, d.Done()
}

// codec compresses blocks. Its tables are in pools, so that they cost no memory at rest and keep no purged bytes.
type codec struct{ encoders, decoders sync.Pool }

func (c *codec) pack(b *block) []byte {
	data, bulk := b.encode()
	packed := record.AppendBytes(make([]byte, 0, len(data)+len(bulk)/4+16), s2.Encode(nil, data))
	if bulk == nil {
		return packed
	}
	encoder, ok := c.encoders.Get().(*zstd.Encoder)
	if !ok {
		// The options are valid ones.
		encoder, _ = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
			zstd.WithWindowSize(128<<10), zstd.WithLowerEncoderMem(true))
	}
	defer c.encoders.Put(encoder)
	return encoder.EncodeAll(bulk, packed)
}

func unpack(shelf storage.Shelf, pair Pair) (*block, error) {
	d := record.Decode(pair.Value)
	packed := d.Bytes()
	if size, err := s2.DecodedLen(packed); err == nil && size <= maxContent {
		data, err := s2.Decode(nil, packed)
		if b, ok := decodeBlock(shelf, data); err == nil && ok && b.last() == lastNumber(pair.Key) {
			b.bulk = d.Rest()
			return b, nil
		}
	}
	return nil, unreadable(shelf, lastNumber(pair.Key))
}

// load gives the entries of a block the undos that are in its bulk. The block may be nil.
func (c *codec) load(b *block) error {
	if b == nil || len(b.bulk) == 0 {
		return nil
	}
	decoder, ok := c.decoders.Get().(*zstd.Decoder)
	if !ok {
		decoder, _ = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxContent))
	}
	defer c.decoders.Put(decoder)
	bulk, err := decoder.DecodeAll(b.bulk, nil)
	if b.bulk = nil; err != nil || !b.handOut(bulk) {
		return unreadable(b.entries[0].Shelf(), b.last())
	}
	return nil
}

func (b *block) handOut(bulk []byte) (ok bool) {
	d := record.Decode(bulk)
	for i := range b.entries {
		if e := &b.entries[i]; e.holder != nil {
			e.undo, e.holder = d.Bytes(), nil
		}
	}
	return d.Done()
}

func unreadable(shelf storage.Shelf, last int64) error {
	return damaged("the block of %s up to revision %d cannot be read", shelf.Resource, last)
}
