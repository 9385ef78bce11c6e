package podlog

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"os"
	"slices"
	"time"
)

const (
	followEvery = 100 * time.Millisecond
	// maxRecordBytes is beyond what any runtime writes. A longer line is passed over.
	maxRecordBytes = 1 << 20
	// stampLayout has a fixed width, so that lines align.
	stampLayout = "2006-01-02T15:04:05.000000000Z07:00"
)

// Query says what to read of a log. Its zero value is all that is there.
type Query struct {
	Since      time.Time
	TailLines  *int64
	LimitBytes *int64
	Timestamps bool
	// While, if set, makes the read wait for more for as long as it returns true.
	While func() bool
}

var errEnough = errors.New("the limit is reached")

// Copy writes the text of a log. One that has no file yet is empty. Before each wait it calls Write, if need be
// with no bytes.
func Copy(ctx context.Context, to io.Writer, path string, q Query) error {
	files := open(path)
	defer func() { closeAll(files) }()
	p := &printer{Query: q, to: bufio.NewWriter(to), room: math.MaxInt64}
	if q.LimitBytes != nil {
		p.room = *q.LimitBytes
	}
	if q.TailLines != nil {
		files, p.skip = tail(files, *q.TailLines)
	}
	var s scanner
	for ctx.Err() == nil {
		// Both are asked before the read, which then misses nothing that the run or the file still got.
		live := q.While != nil && q.While()
		if len(files) <= 1 {
			files = append(files, newer(path, files)...)
		}
		if len(files) > 0 {
			if err := s.scan(files[0], p.print); errors.Is(err, errEnough) {
				break
			} else if err != nil {
				return err
			}
		}
		if len(files) > 1 {
			closeAll(files[:1])
			files, s.rest = files[1:], s.rest[:0]
			continue
		}
		if !live {
			break
		}
		if err := p.to.Flush(); err != nil {
			return err
		}
		if _, err := to.Write(nil); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
		case <-time.After(followEvery):
		}
	}
	return p.to.Flush()
}

// open returns the files of a log, the oldest first, also if it is rotated meanwhile.
func open(path string) (files []*os.File) {
	current, _ := os.Open(path)
	for _, n := range setAside(path) {
		if file, err := os.Open(numbered(path, n)); err == nil {
			files = append(files, file)
		}
	}
	if current != nil && indexOf(files, current) >= 0 {
		_ = current.Close()
	} else if current != nil {
		files = append(files, current)
	}
	return files
}

// newer opens the files that have come after the one that is being read, if one is.
func newer(path string, reading []*os.File) []*os.File {
	files := open(path)
	if len(reading) == 0 {
		return files
	}
	read := indexOf(files, reading[0]) + 1
	closeAll(files[:read])
	return files[read:]
}

func indexOf(files []*os.File, wanted *os.File) int {
	a, _ := wanted.Stat()
	return slices.IndexFunc(files, func(file *os.File) bool {
		b, _ := file.Stat()
		return os.SameFile(a, b)
	})
}

func closeAll(files []*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}

// tail returns the files that hold the last lines, and how many lines to skip in them.
func tail(files []*os.File, lines int64) (_ []*os.File, skip int64) {
	var found int64
	for i, file := range slices.Backward(files) {
		unfinished, newest := false, found == 0
		_ = new(scanner).scan(io.NewSectionReader(file, 0, math.MaxInt64), func(r record) error {
			if unfinished = !r.whole; r.whole {
				found++
			}
			return nil
		})
		if unfinished && newest {
			found++
		}
		if found > lines {
			closeAll(files[:i])
			return files[i:], found - lines
		}
	}
	return files, 0
}

type record struct {
	stamp, text []byte
	whole       bool
}

func parse(line []byte) (r record, ok bool) {
	r.stamp, line, _ = bytes.Cut(line, []byte(" "))
	_, line, ok = bytes.Cut(line, []byte(" "))
	tag, text, _ := bytes.Cut(line, []byte(" "))
	r.text, r.whole = text, bytes.HasPrefix(tag, []byte("F"))
	return r, ok && (r.whole || bytes.HasPrefix(tag, []byte("P")))
}

// scanner keeps the start of a record whose end has not been written yet.
type scanner struct{ rest []byte }

// scan visits the records up to the end of what is there. It passes over damaged ones, which a full disk leaves.
func (s *scanner) scan(from io.Reader, visit func(record) error) error {
	for {
		s.rest = slices.Grow(s.rest, 32<<10)
		n, err := from.Read(s.rest[len(s.rest):cap(s.rest)])
		data := s.rest[:len(s.rest)+n]
		end := bytes.LastIndexByte(data, '\n') + 1
		for line := range bytes.Lines(data[:end]) {
			if r, ok := parse(line[:len(line)-1]); ok {
				if err := visit(r); err != nil {
					return err
				}
			}
		}
		if s.rest = data[:copy(data, data[end:])]; len(s.rest) > maxRecordBytes {
			s.rest = s.rest[:0]
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

type printer struct {
	Query
	to         *bufio.Writer
	skip, room int64
	inLine     bool
	line       []byte
}

func (p *printer) print(r record) error {
	if p.skip > 0 {
		if r.whole {
			p.skip--
		}
		return nil
	}
	p.line = p.line[:0]
	if !p.inLine && (p.Timestamps || !p.Since.IsZero()) {
		at, _ := time.Parse(time.RFC3339Nano, string(r.stamp))
		if at.Before(p.Since) {
			return nil
		}
		if p.Timestamps {
			p.line = append(at.UTC().AppendFormat(p.line, stampLayout), ' ')
		}
	}
	p.line = append(p.line, r.text...)
	if p.inLine = !r.whole; r.whole {
		p.line = append(p.line, '\n')
	}
	n, err := p.to.Write(p.line[:min(int64(len(p.line)), p.room)])
	if p.room -= int64(n); err == nil && p.room <= 0 {
		return errEnough
	}
	return err
}
