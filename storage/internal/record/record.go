// Package record is the encoding that the drivers share: a sequence of varints, and of byte strings led
// by their length.
package record

import (
	"encoding/binary"

	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/internal/stamp"
)

// AppendInts adds numbers to a record.
func AppendInts(record []byte, values ...int64) []byte {
	for _, value := range values {
		record = binary.AppendVarint(record, value)
	}
	return record
}

// AppendBytes adds byte strings to a record.
func AppendBytes[T string | []byte](record []byte, values ...T) []byte {
	for _, value := range values {
		record = append(AppendInts(record, int64(len(value))), value...)
	}
	return record
}

const (
	flagDeleted = 1 << iota
	flagValid
	flagErased
)

// AppendChange adds all of a change but its Revision and Recorded, which are settled as it is committed.
func AppendChange(record []byte, c *storage.Change) []byte {
	var flags, valid int64
	if c.Deleted {
		flags |= flagDeleted
	}
	if c.Erased {
		flags |= flagErased
	}
	if !c.Valid.IsZero() {
		flags, valid = flags|flagValid, c.Valid.UnixMicro()
	}
	record = AppendInts(record, flags, valid, c.Workspace)
	record = AppendBytes(record, c.Resource, c.Namespace, c.Name, c.User, c.Verb, c.Subresource)
	return AppendBytes(record, c.Index, c.Body)
}

// Decoder takes a record apart. After a fault it returns zeros, so that one check at the end is enough.
// The zero Decoder has had a fault.
type Decoder struct {
	rest  []byte
	sound bool
}

// Decode starts at the beginning of a record.
func Decode(record []byte) Decoder { return Decoder{rest: record, sound: true} }

// Int returns the next number.
func (d *Decoder) Int() int64 {
	if len(d.rest) > 0 && d.rest[0] < 0x80 {
		small := int64(d.rest[0])
		d.rest = d.rest[1:]
		return small>>1 ^ -(small & 1)
	}
	value, n := binary.Varint(d.rest)
	if n <= 0 {
		*d = Decoder{}
		return 0
	}
	d.rest = d.rest[n:]
	return value
}

// Bytes returns the next byte string: a part of the record, not a copy.
func (d *Decoder) Bytes() []byte {
	n := d.Int()
	if n < 0 || n > int64(len(d.rest)) {
		*d = Decoder{}
		return nil
	}
	if n == 0 {
		return nil
	}
	value := d.rest[:n:n]
	d.rest = d.rest[n:]
	return value
}

// Change returns what AppendChange added, completed by a revision and a time in microseconds.
func (d *Decoder) Change(revision, recorded int64) storage.Change {
	flags, valid := d.Int(), d.Int()
	if flags&flagValid == 0 || valid > recorded {
		valid = recorded
	}
	c := storage.Change{Revision: revision, Deleted: flags&flagDeleted != 0, Recorded: stamp.Time(recorded), Valid: stamp.Time(valid)}
	c.Erased, c.Workspace = flags&flagErased != 0, d.Int()
	for _, text := range []*string{&c.Resource, &c.Namespace, &c.Name, &c.User, &c.Verb, &c.Subresource} {
		*text = string(d.Bytes())
	}
	c.Index, c.Body = d.Bytes(), d.Bytes()
	return c
}

// Rest returns what is left to read.
func (d *Decoder) Rest() []byte { return d.rest }

// More reports whether there is something left to read.
func (d *Decoder) More() bool { return len(d.rest) > 0 }

// Done reports whether the record was sound, and has been read to its end.
func (d *Decoder) Done() bool { return d.sound && !d.More() }
