package backup

import (
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/keelson-io/keelson/storage"
)

// A record is a byte that says what it is, the length of its content in four bytes, and the content: a
// sequence of varints and of byte strings that follow their length.
const (
	recordBackup   = 'B'
	recordSection  = 'S'
	recordPut      = 'P'
	recordDeletion = 'D'
	recordErased   = 'X'
	recordHorizon  = 'H'
	recordEnd      = 'E'

	recordPrefix = 5
	// maxRecordBytes is several times the largest object that a server stores.
	maxRecordBytes = 64 << 20
)

// recordWriter writes records, each with one call of Write.
type recordWriter struct {
	to      io.Writer
	buffer  []byte
	written int64
}

func (w *recordWriter) begin(kind byte) { w.buffer = append(w.buffer[:0], kind, 0, 0, 0, 0) }

func (w *recordWriter) ints(values ...int64) {
	for _, value := range values {
		w.buffer = binary.AppendVarint(w.buffer, value)
	}
}

func (w *recordWriter) texts(values ...string) {
	for _, value := range values {
		w.ints(int64(len(value)))
		w.buffer = append(w.buffer, value...)
	}
}

func (w *recordWriter) bytes(value []byte) {
	w.ints(int64(len(value)))
	w.buffer = append(w.buffer, value...)
}

func (w *recordWriter) end() error {
	size := len(w.buffer) - recordPrefix
	if size > maxRecordBytes {
		return fmt.Errorf("a change takes %d bytes, and a backup holds none above %d", size, maxRecordBytes)
	}
	binary.BigEndian.PutUint32(w.buffer[1:], uint32(size))
	n, err := w.to.Write(w.buffer)
	w.written += int64(n)
	return err
}

func (w *recordWriter) entry(e *entry) error {
	switch {
	case e.horizon:
		w.begin(recordHorizon)
	case e.Deleted:
		w.begin(recordDeletion)
	case e.Erased:
		w.begin(recordErased)
	default:
		w.begin(recordPut)
	}
	w.ints(e.Workspace)
	w.texts(e.Resource, e.Namespace)
	if !e.horizon {
		w.texts(e.Name, e.User, e.Verb, e.Subresource)
		w.ints(e.Revision, e.Recorded.UnixMicro(), e.Valid.UnixMicro())
	}
	if !e.horizon && !e.Deleted && !e.Erased {
		w.bytes(e.Index)
		w.bytes(e.Body)
	}
	return w.end()
}

// record is one record, or what is left of it to decode. After a fault it gives zeros, so that one check
// at the end is enough.
type record struct {
	kind   byte
	rest   []byte
	faulty bool
}

// readRecord gives each record memory of its own, since a log keeps the bodies that it is given.
func readRecord(from io.Reader) (record, error) {
	var prefix [recordPrefix]byte
	if _, err := io.ReadFull(from, prefix[:]); err != nil {
		return record{}, err
	}
	size := int64(binary.BigEndian.Uint32(prefix[1:]))
	if size > maxRecordBytes {
		return record{}, damaged("a record claims %d bytes, and the limit is %d", size, maxRecordBytes)
	}
	// A length is believed only a step at a time.
	const step = 1 << 20
	var content []byte
	for left := int(size); left > 0; left -= step {
		have, more := len(content), min(left, step)
		content = slices.Grow(content, more)[:have+more]
		if _, err := io.ReadFull(from, content[have:]); err != nil {
			return record{}, err
		}
	}
	return record{kind: prefix[0], rest: content}, nil
}

func (r *record) int() int64 {
	value, n := binary.Varint(r.rest)
	if n <= 0 {
		r.rest, r.faulty = nil, true
		return 0
	}
	r.rest = r.rest[n:]
	return value
}

func (r *record) time() time.Time { return time.UnixMicro(r.int()).UTC() }

func (r *record) text() string { return string(r.bytes()) }

func (r *record) bytes() []byte {
	n := r.int()
	if n < 0 || n > int64(len(r.rest)) {
		r.rest, r.faulty = nil, true
	}
	if r.faulty || n == 0 {
		return nil
	}
	value := r.rest[:n:n]
	r.rest = r.rest[n:]
	return value
}

// finish returns an error unless the record is of one of the kinds, was sound, and has been read to its end.
func (r *record) finish(kinds ...byte) error {
	switch {
	case !slices.Contains(kinds, r.kind):
		return damaged("it has a record %q in place of one of %q", r.kind, kinds)
	case r.faulty || len(r.rest) > 0:
		return damaged("a record %q cannot be decoded", r.kind)
	}
	return nil
}

// entry reads one of a file in that format. The first had no subresources, and one horizon for a whole scope.
func (r *record) entry(fileFormat int) (entry, error) {
	e := entry{horizon: r.kind == recordHorizon}
	e.Deleted, e.Erased = r.kind == recordDeletion, r.kind == recordErased
	if e.Workspace, e.Resource, e.Namespace = r.int(), r.text(), storage.Forgotten; fileFormat > 1 || !e.horizon {
		e.Namespace = r.text()
	}
	if !e.horizon {
		if e.Name, e.User, e.Verb = r.text(), r.text(), r.text(); fileFormat > 1 {
			e.Subresource = r.text()
		}
		e.Revision, e.Recorded, e.Valid = r.int(), r.time(), r.time()
	}
	if r.kind == recordPut {
		e.Index, e.Body = r.bytes(), r.bytes()
	}
	return e, r.finish(recordPut, recordDeletion, recordErased, recordHorizon)
}
