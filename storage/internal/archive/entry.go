package archive

import (
	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/internal/record"
	"github.com/keelson-io/keelson/storage/internal/stamp"
)

// entry is what the archive has of a change. The version that the change made is in the key's next entry, or live.
type entry struct {
	storage.Key
	revision        int64
	recorded, valid int64 // in microseconds
	previous        int64 // the revision that it replaced, or 0
	born            int64 // of the key, if this is its deletion
	pastBytes       int64 // what it added to the past
	deleted, anchor bool
	// undo is the author, if this is a deletion, and then the previous version: its times, its author, and its index
	// and body as deltas. A creation and a pending entry have none.
	undo []byte
	// holder is the block to load for undo, if that is still to do.
	holder *block
}

func entryOf(r *Row) entry {
	e := entry{
		Key: r.Key, revision: r.Revision, recorded: r.Recorded.UnixMicro(), valid: r.Valid.UnixMicro(),
		previous: r.Previous.Revision, pastBytes: r.Previous.Size, deleted: r.Deleted, anchor: r.Previous.Depth == chainLength-1,
	}
	if r.Deleted {
		e.born, e.anchor, e.pastBytes = r.Previous.Born, true, e.pastBytes+r.Size()
	}
	return e
}

// setUndo takes the change itself, of which an anchor needs no content, and the version before it.
func (e *entry) setUndo(f *differ, change, previous *storage.Change) {
	var undo, index, body []byte
	if e.deleted {
		undo = record.AppendBytes(undo, change.User, change.Verb, change.Subresource)
	}
	if !e.anchor {
		index, body = change.Index, change.Body
	}
	recorded := previous.Recorded.UnixMicro()
	undo = record.AppendInts(undo, flag(previous.Erased, 1), e.recorded-recorded, recorded-previous.Valid.UnixMicro())
	undo = record.AppendBytes(undo, previous.User, previous.Verb, previous.Subresource)
	e.undo = f.appendDelta(f.appendDelta(undo, index, previous.Index), body, previous.Body)
}

// heading returns the version that the entry replaced without its content, and for a deletion the change too.
func (e *entry) heading() (v storage.Version, rest record.Decoder) {
	d := record.Decode(e.undo)
	if e.deleted {
		v.Change = storage.Change{Key: e.Key, Revision: e.revision, Deleted: true, Recorded: stamp.Time(e.recorded), Valid: stamp.Time(e.valid)}
		v.User, v.Verb, v.Subresource = string(d.Bytes()), string(d.Bytes()), string(d.Bytes())
	}
	p := &storage.Change{Key: e.Key, Revision: e.previous, Erased: d.Int() != 0}
	recorded := e.recorded - d.Int()
	p.Recorded, p.Valid = stamp.Time(recorded), stamp.Time(recorded-d.Int())
	p.User, p.Verb, p.Subresource = string(d.Bytes()), string(d.Bytes()), string(d.Bytes())
	v.Previous = p
	return v, d
}

// version returns the change together with what it replaced. For an anchor, made may be nil.
func (e *entry) version(c *codec, made *storage.Change) (storage.Version, error) {
	if e.previous == 0 {
		return storage.Version{Change: *made}, nil
	}
	if err := c.load(e.holder); err != nil {
		return storage.Version{}, err
	}
	v, d := e.heading()
	if made != nil {
		v.Change = *made
	}
	var indexOK, bodyOK bool
	v.Previous.Index, indexOK = applyDelta(&d, v.Index)
	v.Previous.Body, bodyOK = applyDelta(&d, v.Body)
	if !indexOK || !bodyOK || !d.Done() {
		return v, damaged("revision %d cannot be undone", e.revision)
	}
	return v, nil
}

// erase takes the content out of the undo, and reports whether that has changed it. Its block must have been loaded.
func (e *entry) erase() bool {
	if e.previous == 0 {
		return false
	}
	v, _ := e.heading()
	if v.Previous.Erased {
		return false
	}
	v.Previous.Erased = true
	e.setUndo(new(differ), &v.Change, v.Previous)
	return true
}

func flag(set bool, value int64) int64 {
	if set {
		return value
	}
	return 0
}
