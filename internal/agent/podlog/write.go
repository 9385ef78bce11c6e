// Package podlog writes, rotates and reads the log of one run of a container, in the format of CRI runtimes. Each
// record is a line "TIME STREAM TAG TEXT", where the tag is F if a newline followed the text and P if not.
//
// The newest records are in the file itself. Older ones are beside it, in files whose names add a rising number.
package podlog

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	// MaxFileBytes is the size from which a file is set aside.
	MaxFileBytes = 10 << 20
	// keptFiles is how many of those are kept.
	keptFiles = 4
	// maxTextBytes is the most text in one record that a Writer writes.
	maxTextBytes = 16 << 10
)

// Writer is safe for concurrent use.
type Writer struct {
	path  string
	limit int64

	mu   sync.Mutex
	file *os.File
	size int64
}

// NewWriter returns a writer that makes its file with the first record.
func NewWriter(path string) *Writer { return &Writer{path: path, limit: MaxFileBytes} }

// Append adds what a stream, stdout or stderr, has produced. After an error the next call tries again.
func (w *Writer) Append(now time.Time, stream string, data []byte) (err error) {
	var records []byte
	for line := range bytes.Lines(data) {
		for piece := range slices.Chunk(line, maxTextBytes) {
			text, whole := bytes.CutSuffix(piece, []byte("\n"))
			tag := 'P'
			if whole {
				tag = 'F'
			}
			records = fmt.Appendf(now.UTC().AppendFormat(records, time.RFC3339Nano), " %s %c %s\n", stream, tag, text)
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.size >= w.limit {
		err = errors.Join(w.file.Close(), Rotate(w.path))
		w.file, w.size = nil, 0
	}
	if w.file == nil {
		file, err := os.OpenFile(w.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			return err
		}
		w.file = file
	}
	n, writeErr := w.file.Write(records)
	w.size += int64(n)
	return errors.Join(err, writeErr)
}

// Rotate sets a log's file aside, and removes the oldest if there are too many. Its writer must then open it again.
func Rotate(path string) error {
	numbers := append([]int{0}, setAside(path)...)
	err := os.Rename(path, numbered(path, numbers[len(numbers)-1]+1))
	for _, n := range numbers[1:max(len(numbers)-keptFiles+1, 1)] {
		err = errors.Join(err, os.Remove(numbered(path, n)))
	}
	return err
}

// Remove deletes all of a log.
func Remove(path string) {
	for _, n := range setAside(path) {
		_ = os.Remove(numbered(path, n))
	}
	_ = os.Remove(path)
}

func numbered(path string, n int) string { return path + "." + strconv.Itoa(n) }

// setAside returns the numbers of a log's older files, in order.
func setAside(path string) (numbers []int) {
	entries, _ := os.ReadDir(filepath.Dir(path))
	for _, entry := range entries {
		suffix, ours := strings.CutPrefix(entry.Name(), filepath.Base(path)+".")
		if n, err := strconv.Atoi(suffix); ours && err == nil {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	return numbers
}
