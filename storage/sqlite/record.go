package sqlite

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/internal/stamp"
)

// A record is the value of a row: a sequence of varints and of byte strings led by their length, then
// a checksum. SQLite has none of its own outside the write-ahead log. The checksum starts from the
// row's number, so that a record is also refused in the wrong row.
const checksumSize = 4

func checksum(number int64, fields []byte) uint32 {
	return crc32.Update(uint32(number)^uint32(number>>32), crc32.IEEETable, fields)
}

func appendInts(record []byte, values ...int64) []byte {
	for _, value := range values {
		record = binary.AppendVarint(record, value)
	}
	return record
}

func appendBytes[T string | []byte](record []byte, values ...T) []byte {
	for _, value := range values {
		record = append(appendInts(record, int64(len(value))), value...)
	}
	return record
}

// seal completes the record of a row.
func seal(number int64, fields []byte) []byte {
	return binary.LittleEndian.AppendUint32(fields, checksum(number, fields))
}

// decoder takes a record apart. After a fault it returns zeros, so that one check at the end is enough.
type decoder struct {
	rest   []byte
	faulty bool
}

func unseal(r row) decoder {
	end := len(r.record) - checksumSize
	if end < 0 || checksum(r.number, r.record[:end]) != binary.LittleEndian.Uint32(r.record[end:]) {
		return decoder{faulty: true}
	}
	return decoder{rest: r.record[:end]}
}

func (d *decoder) int() int64 {
	value, n := binary.Varint(d.rest)
	if n <= 0 {
		*d = decoder{faulty: true}
		return 0
	}
	d.rest = d.rest[n:]
	return value
}

// bytes returns a part of the record, not a copy.
func (d *decoder) bytes() []byte {
	n := d.int()
	if n < 0 || n > int64(len(d.rest)) {
		*d = decoder{faulty: true}
		return nil
	}
	if n == 0 {
		return nil
	}
	value := d.rest[:n:n]
	d.rest = d.rest[n:]
	return value
}

// finish returns an error that names the row, unless its record was sound and has been read to its end.
func (d *decoder) finish(what string, number int64) error {
	if d.faulty || len(d.rest) > 0 {
		return damaged("%s %d does not match its checksum", what, number)
	}
	return nil
}

// stored is a row of the table changes. It says all that the index needs, which can so be written later.
type stored struct {
	storage.Change
	previous version
	endsTxn  bool
}

const (
	flagDeleted = 1 << iota
	flagEndsTxn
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
	recorded := s.Recorded.UnixMicro()
	record := appendInts(buffer[:0], flags, s.previous.revision, s.previous.size)
	record = appendInts(record, recorded, s.Valid.UnixMicro()-recorded, s.Workspace)
	record = appendBytes(record, s.Resource, s.Namespace, s.Name, s.User, s.Verb)
	return seal(s.Revision, appendBytes(record, s.Index, s.Body))
}

func decodeStored(r row) (stored, error) {
	if r.record == nil {
		return stored{}, damaged("revision %d is missing", r.number)
	}
	d := unseal(r)
	flags := d.int()
	s := stored{previous: version{revision: d.int(), size: d.int()}, endsTxn: flags&flagEndsTxn != 0}
	s.Revision, s.Deleted = r.number, flags&flagDeleted != 0
	recorded := d.int()
	s.Recorded, s.Valid, s.Workspace = stamp.Time(recorded), stamp.Time(recorded+d.int()), d.int()
	for _, text := range []*string{&s.Resource, &s.Namespace, &s.Name, &s.User, &s.Verb} {
		*text = string(d.bytes())
	}
	s.Index, s.Body = d.bytes(), d.bytes()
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
