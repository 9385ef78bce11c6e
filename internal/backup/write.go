package backup

import (
	"bufio"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
)

// A file is one line that names the format, then records under gzip. The last holds the SHA-256 of the others.
const (
	magic  = "keelson backup format "
	format = 2

	ioBufferBytes = 64 << 10
)

// Write writes the backup as a file. It holds one change in memory at a time.
func (b *Backup) Write(to io.Writer) error {
	buffered := bufio.NewWriterSize(to, ioBufferBytes)
	fmt.Fprintf(buffered, "%s%d\n", magic, format)
	// The server pays for this while it serves, and stored JSON is repetitive enough for the fastest level.
	compressed, err := gzip.NewWriterLevel(buffered, gzip.BestSpeed)
	if err != nil {
		return err
	}
	sum := sha256.New()
	records := recordWriter{to: io.MultiWriter(compressed, sum)}
	records.begin(recordBackup)
	records.ints(b.Taken.UnixMicro(), b.Changes())
	if err := records.end(); err != nil {
		return err
	}
	for _, s := range b.sections {
		if err := s.write(&records); err != nil {
			return err
		}
	}
	records.begin(recordEnd)
	records.bytes(sum.Sum(nil))
	if err := records.end(); err != nil {
		return err
	}
	if err := compressed.Close(); err != nil {
		return err
	}
	return buffered.Flush()
}

func (s *section) write(records *recordWriter) error {
	records.begin(recordSection)
	records.texts(s.store)
	records.ints(s.head)
	if err := records.end(); err != nil {
		return err
	}
	for e, err := range s.entries {
		if err == nil {
			err = records.entry(&e)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
