package sqlite

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"os"
)

const (
	walSuffix = "-wal"
	// checkpointBytes is the length at which SQLite moves the write-ahead log into the main file, and starts it over.
	checkpointBytes = 4 << 20
	// maxWALBytes is the length to which it is cut back if a large transaction or a reader made it grow further.
	maxWALBytes = 2 * checkpointBytes
)

// emptyOverlongWAL makes up for checkpoints that failed because each found a read under way. It is the
// reader that does so, between two statements, so that Append never waits for one. The caller holds l.reading.
func (l *Log) emptyOverlongWAL() {
	if sizeOfFile(l.path+walSuffix) <= maxWALBytes {
		return
	}
	l.writing.Lock()
	defer l.writing.Unlock()
	// Reads must go on where this fails, as on a full disk. The next write reports the cause.
	_ = l.writer.exec(`PRAGMA wal_checkpoint(TRUNCATE)`)
}

// sizeOfFile returns 0 for a file that is missing.
func sizeOfFile(path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return info.Size()
}

// The layout of the write-ahead log, from SQLite's file format. Each header ends in a checksum.
const (
	walHeaderSize   = 32
	frameHeaderSize = 24
	walSumSize      = 8
)

// checkWAL looks for damage in the write-ahead log that a crash left behind. SQLite takes the first bad
// frame for the end, and would drop the commits after it without a word. But a crash can only tear the
// last transaction: if a good frame follows a commit, all before it was once durable.
func checkWAL(path string) error {
	if sizeOfFile(path) < walHeaderSize+frameHeaderSize+pageSize {
		return nil
	}
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := checkFrames(file); err != nil {
		return err
	}
	// The crash may have come between the last commit's write and its sync. It must not be shown before that.
	return file.Sync()
}

func checkFrames(wal io.Reader) error {
	header, frame := make([]byte, walHeaderSize), make([]byte, frameHeaderSize+pageSize)
	if _, err := io.ReadFull(wal, header); err != nil {
		return err
	}
	bigEndian, salt := header[3]&1 != 0, header[16:24]
	sum := readWALSum(header)
	if (walSum{}).add(bigEndian, header[:walHeaderSize-walSumSize]) != sum {
		return damaged("the header of its write-ahead log does not match its checksum")
	}
	firstBad, followsCommit := 0, false
	for number := 1; ; number++ {
		if _, err := io.ReadFull(wal, frame); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return nil
		} else if err != nil {
			return err
		}
		// A frame with another salt is left over from before the log last started over.
		stated := readWALSum(frame[:frameHeaderSize])
		current := bytes.Equal(frame[8:16], salt)
		good := current && sum.add(bigEndian, frame[:8]).add(bigEndian, frame[frameHeaderSize:]) == stated
		if good && followsCommit && firstBad != 0 {
			return damaged("frame %d of its write-ahead log does not match its checksum", firstBad)
		}
		if !good && firstBad == 0 {
			firstBad = number
		}
		sum, followsCommit = stated, current && binary.BigEndian.Uint32(frame[4:]) != 0
	}
}

// walSum is the running checksum of the write-ahead log: each frame's continues that of the one before.
type walSum [2]uint32

func readWALSum(header []byte) walSum {
	field := header[len(header)-walSumSize:]
	return walSum{binary.BigEndian.Uint32(field), binary.BigEndian.Uint32(field[4:])}
}

func (s walSum) add(bigEndian bool, data []byte) walSum {
	for ; len(data) > 0; data = data[8:] {
		a, b := binary.LittleEndian.Uint32(data), binary.LittleEndian.Uint32(data[4:])
		if bigEndian {
			a, b = binary.BigEndian.Uint32(data), binary.BigEndian.Uint32(data[4:])
		}
		s[0] += a + s[1]
		s[1] += b + s[0]
	}
	return s
}
