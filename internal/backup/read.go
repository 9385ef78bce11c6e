package backup

import (
	"bufio"
	"bytes"
	"compress/flate"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	maxSections = 1024
	// maxRevision leaves a restored store room for its own revisions.
	maxRevision = 1 << 61
)

func damaged(format string, args ...any) error {
	return fmt.Errorf("the backup is damaged: %s; use another copy", fmt.Sprintf(format, args...))
}

// Open verifies a whole file, and returns its content, which is read from the file again when it is used.
func Open(ctx context.Context, file io.ReaderAt, progress Progress) (*Backup, error) {
	b, err := verify(ctx, fromStart(file), progress)
	if err != nil {
		return nil, err
	}
	for i := range b.sections {
		b.sections[i].entries = entriesOf(file, i)
	}
	return b, nil
}

// Verify reads a file to its end, and returns the number of its changes if all of it can be restored.
func Verify(ctx context.Context, file io.Reader, progress Progress) (changes int64, _ error) {
	b, err := verify(ctx, file, progress)
	if err != nil {
		return 0, err
	}
	return b.Changes(), nil
}

func fromStart(file io.ReaderAt) io.Reader { return io.NewSectionReader(file, 0, math.MaxInt64) }

func verify(ctx context.Context, file io.Reader, progress Progress) (*Backup, error) {
	r, err := newReader(file)
	if err != nil {
		return nil, err
	}
	b := &Backup{Taken: r.taken}
	var done int64
	for r.next.kind != recordEnd {
		s, err := r.section()
		if err != nil {
			return nil, err
		}
		if len(b.sections) == maxSections || slices.ContainsFunc(b.sections, func(other section) bool { return other.store == s.store }) {
			return nil, damaged("it has two sections for one store, or more than %d", maxSections)
		}
		past, revision := newHistory(), int64(0)
		for e, err := range r.entries() {
			if err == nil {
				err = errors.Join(past.add(&e), ctx.Err())
			}
			switch {
			case err != nil:
				return nil, err
			case e.horizon:
			case e.Revision <= revision || e.Revision > s.head:
				return nil, damaged("the revision %d is out of order", e.Revision)
			default:
				revision, s.changes, done = e.Revision, s.changes+1, done+1
				progress(done, r.changes)
			}
		}
		b.sections = append(b.sections, s)
	}
	if err := r.end(); err != nil {
		return nil, err
	}
	if done != r.changes || len(b.sections) == 0 || b.sections[len(b.sections)-1].store != Main {
		return nil, damaged("it has %d of its %d changes, or does not end with the main store", done, r.changes)
	}
	return b, nil
}

// entriesOf reads one section of a file that has been verified.
func entriesOf(file io.ReaderAt, index int) entries {
	return func(yield func(entry, error) bool) {
		r, err := newReader(fromStart(file))
		for begun := 0; err == nil && begun <= index; err = r.advance() {
			if r.next.kind == recordSection {
				begun++
			}
		}
		if err != nil {
			yield(entry{}, err)
			return
		}
		r.entries()(yield)
	}
}

// reader reads a file's records, and is always one ahead.
type reader struct {
	format  int
	taken   time.Time
	changes int64
	next    record

	file    *bufio.Reader
	records io.Reader
	sum     hash.Hash
	// sumBefore covers the records before next.
	sumBefore []byte
}

func newReader(file io.Reader) (*reader, error) {
	r := &reader{file: bufio.NewReaderSize(file, ioBufferBytes), sum: sha256.New()}
	if err := r.readFormat(); err != nil {
		return nil, err
	}
	compressed, err := gzip.NewReader(r.file)
	if err != nil {
		return nil, explain(err)
	}
	compressed.Multistream(false)
	r.records = io.TeeReader(compressed, r.sum)
	if err := r.advance(); err != nil {
		return nil, err
	}
	r.taken, r.changes = r.next.time(), r.next.int()
	if err := r.next.finish(recordBackup); err != nil {
		return nil, err
	}
	return r, r.advance()
}

func (r *reader) readFormat() error {
	line, err := r.file.ReadSlice('\n')
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, bufio.ErrBufferFull) {
		return explain(err)
	}
	if len(line) == 0 {
		return errors.New("it is empty")
	}
	stamp, ours := strings.CutPrefix(string(line), magic)
	number, err := strconv.Atoi(strings.TrimSuffix(stamp, "\n"))
	switch {
	case !ours:
		return errors.New("it is not a Keelson backup; objects in YAML or JSON are for keelson import")
	case strings.HasSuffix(stamp, "\r\n"):
		return damaged("it was copied as text, which has changed its line ends")
	case err != nil || number < 1:
		return damaged("its first line names no format")
	case number > format:
		return fmt.Errorf("it has format %d, and this Keelson reads formats up to %d; use the newer Keelson that wrote it", number, format)
	}
	r.format = number
	return nil
}

// explain tells the faults of the file's content from those of reading it.
func explain(err error) error {
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return damaged("it is cut short")
	case errors.Is(err, gzip.ErrChecksum), errors.Is(err, gzip.ErrHeader), errors.As(err, new(flate.CorruptInputError)):
		return damaged("it cannot be decompressed")
	}
	return err
}

func (r *reader) advance() (err error) {
	r.sumBefore = r.sum.Sum(r.sumBefore[:0])
	r.next, err = readRecord(r.records)
	return explain(err)
}

func (r *reader) section() (section, error) {
	s := section{store: r.next.text(), head: r.next.int()}
	if err := r.next.finish(recordSection); err != nil {
		return s, err
	}
	if s.head < 0 || s.head > maxRevision {
		return s, damaged("it claims the revision %d", s.head)
	}
	return s, r.advance()
}

// entries reads up to the end of the section.
func (r *reader) entries() entries {
	return func(yield func(entry, error) bool) {
		for r.next.kind != recordSection && r.next.kind != recordEnd {
			e, err := r.next.entry(r.format)
			if err == nil {
				err = r.advance()
			}
			if !yield(e, err) || err != nil {
				return
			}
		}
	}
}

func (r *reader) end() error {
	if want := r.next.bytes(); r.next.finish(recordEnd) != nil || !bytes.Equal(want, r.sumBefore) {
		return damaged("it does not match its checksum")
	}
	// Reading to its end also makes gzip compare its own checksum.
	for _, rest := range []io.Reader{r.records, r.file} {
		if n, err := io.CopyN(io.Discard, rest, 1); n > 0 {
			return damaged("something follows its end")
		} else if !errors.Is(err, io.EOF) {
			return explain(err)
		}
	}
	return nil
}
