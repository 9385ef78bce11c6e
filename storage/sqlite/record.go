package sqlite

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/keelson-io/keelson/storage/internal/archive"
	"github.com/keelson-io/keelson/storage/internal/record"
	"github.com/keelson-io/keelson/storage/internal/stamp"
)

// A record is the value of a row: a sequence of varints and of byte strings led by their length, then
// a checksum. SQLite has none of its own outside the write-ahead log. The checksum starts from the
// row's number, so that a record is also refused in the wrong row.
const checksumSize = 4

func checksum(number int64, fields []byte) uint32 {
	return crc32.Update(uint32(number)^uint32(number>>32), crc32.IEEETable, fields)
}

// seal completes the record of a row.
func seal(number int64, fields []byte) []byte {
	return binary.LittleEndian.AppendUint32(fields, checksum(number, fields))
}

// decoder takes apart a record whose checksum holds.
type decoder struct{ record.Decoder }

// fieldsOf returns a record without its checksum, and whether that holds.
func fieldsOf(r row) (_ []byte, sound bool) {
	end := len(r.record) - checksumSize
	if end < 0 || checksum(r.number, r.record[:end]) != binary.LittleEndian.Uint32(r.record[end:]) {
		return nil, false
	}
	return r.record[:end], true
}

func unseal(r row) decoder {
	if fields, sound := fieldsOf(r); sound {
		return decoder{record.Decode(fields)}
	}
	return decoder{}
}

// finish returns an error that names the row, unless its record was sound and has been read to its end.
func (d *decoder) finish(what string, number int64) error {
	if !d.Done() {
		return damaged("%s %d does not match its checksum", what, number)
	}
	return nil
}

// stored is a row of the table changes.
type stored struct {
	archive.Row
	endsTxn bool
}

const (
	flagDeleted = 1 << iota
	flagEndsTxn
	flagErased
)

// encode builds the record in the buffer, whose content it replaces.
func (s *stored) encode(buffer []byte) []byte {
	var flags int64
	if s.Deleted {
		flags |= flagDeleted
	}
	if s.endsTxn {
		flags |= flagEndsTxn
	}
	if s.Erased {
		flags |= flagErased
	}
	recorded := s.Recorded.UnixMicro()
	fields := record.AppendInts(buffer[:0], flags, s.Previous.Revision, s.Previous.Born, s.Previous.Depth, s.Previous.Size)
	fields = record.AppendInts(fields, recorded, s.Valid.UnixMicro()-recorded, s.Workspace)
	fields = record.AppendBytes(fields, s.Resource, s.Namespace, s.Name, s.User, s.Verb, s.Subresource)
	return seal(s.Revision, record.AppendBytes(fields, s.Index, s.Body))
}

// words makes one string of each text that many rows repeat. A nil one makes a string each time.
type words map[string]string

// mostWords bounds words, in case every row has a text of its own.
const mostWords = 1 << 14

func (w words) of(text []byte) string {
	word, known := w[string(text)]
	if !known {
		if word = string(text); w != nil && len(w) < mostWords {
			w[word] = word
		}
	}
	return word
}

func decodeStored(r row) (stored, error) { return words(nil).decodeStored(r) }

func (w words) decodeStored(r row) (stored, error) {
	if r.record == nil {
		return stored{}, damaged("revision %d is missing", r.number)
	}
	d := unseal(r)
	flags := d.Int()
	s := stored{endsTxn: flags&flagEndsTxn != 0}
	s.Previous = archive.Pointer{Revision: d.Int(), Born: d.Int(), Depth: d.Int(), Size: d.Int()}
	s.Revision, s.Deleted, s.Erased = r.number, flags&flagDeleted != 0, flags&flagErased != 0
	recorded := d.Int()
	s.Recorded, s.Valid, s.Workspace = stamp.Time(recorded), stamp.Time(recorded+d.Int()), d.Int()
	s.Resource, s.Namespace, s.Name = w.of(d.Bytes()), w.of(d.Bytes()), string(d.Bytes())
	s.User, s.Verb, s.Subresource = w.of(d.Bytes()), w.of(d.Bytes()), w.of(d.Bytes())
	s.Index, s.Body = d.Bytes(), d.Bytes()
	return s, d.finish("revision", r.number)
}

// fetch reads a change that must exist.
func fetch(c *conn, revision int64) (stored, error) {
	r, err := c.queryOne(`SELECT revision, record FROM changes WHERE revision = ?`, revision)
	if err != nil {
		return stored{}, err
	}
	return decodeStored(row{number: revision, record: r.record})
}
