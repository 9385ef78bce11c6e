package etcdops

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"os"
	"path/filepath"

	"google.golang.org/protobuf/encoding/protowire"
)

// etcd's write-ahead log is a row of frames: 8 bytes of length, a record in protobuf, and padding to a multiple of 8.
// A record has a type (1), a running checksum (2) and data (3).
const (
	recordEntry    = 2 // kind (1), term (2), index (3)
	recordState    = 3 // term (1), vote (2), commit index (3)
	recordChecksum = 4 // no data: the checksum with which a file begins
	recordSnapshot = 5 // index (1), term (2)

	// The top byte of a frame's length has a mark, and the amount of padding.
	paddingShift = 56
	paddingMark  = 0x80
)

var errTornLog = errors.New("the log does not end with a whole record")

// walTail is what a log comes to.
type walTail struct {
	checksum            uint32
	term, vote, commit  uint64
	lastTerm, lastIndex uint64
	// lastChange is the index of the last change of the members, or 0.
	lastChange uint64
}

// commitLog marks the entries at the end of a stopped member's log as committed, and returns how many those are.
//
// A write is acknowledged once a quorum has its entry, and a member records that only later. Forced into a cluster of its
// own, etcd drops what is not so recorded. An entry that was never acknowledged may be kept, as after any time-out.
func commitLog(dataDir string) (uint64, error) {
	dir := filepath.Join(dataDir, "member/wal")
	files, err := os.ReadDir(dir)
	if err != nil {
		return 0, err
	}
	var tail walTail
	var path string
	var end int
	for _, file := range files {
		if filepath.Ext(file.Name()) != ".wal" {
			continue
		}
		path = filepath.Join(dir, file.Name())
		text, err := os.ReadFile(path)
		if err != nil {
			return 0, err
		}
		if end, err = tail.read(text); err != nil {
			return 0, err
		}
	}
	commit := tail.lastIndex
	if tail.lastChange > tail.commit {
		commit = tail.lastChange - 1 // It could be this member's own removal, at which etcd ends.
	}
	if commit <= tail.commit {
		return 0, nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return 0, err
	}
	_, err = file.WriteAt(tail.stateFrame(commit), int64(end))
	return commit - tail.commit, errors.Join(err, file.Close())
}

// read takes in one file of the log, and returns where its records end. Zeros may follow them.
func (t *walTail) read(text []byte) (end int, _ error) {
	for len(text)-end >= 8 {
		header := binary.LittleEndian.Uint64(text[end:])
		if header == 0 {
			break
		}
		size, padding := header&(1<<paddingShift-1), header>>paddingShift&7
		if size+padding > uint64(len(text)-end-8) || !t.take(text[end+8:][:size]) {
			return end, errTornLog
		}
		end += 8 + int(size+padding)
	}
	return end, nil
}

// take reports whether a record is whole.
func (t *walTail) take(record []byte) bool {
	head, data, whole := protoFields(record)
	if t.checksum = crc32.Update(t.checksum, crc32.MakeTable(crc32.Castagnoli), data); head[1] == recordChecksum {
		t.checksum = uint32(head[2])
	}
	switch f, _, _ := protoFields(data); head[1] {
	case recordState:
		t.term, t.vote, t.commit = f[1], f[2], f[3]
	case recordEntry:
		// An entry replaces any from its index on.
		if t.lastTerm, t.lastIndex = f[2], f[3]; f[1] != 0 {
			t.lastChange = t.lastIndex
		} else if t.lastChange >= t.lastIndex {
			t.lastChange = 0
		}
	case recordSnapshot:
		if f[2] > t.lastTerm { // A later leader's snapshot replaces them all.
			t.lastIndex, t.lastChange = 0, 0
		}
	}
	return whole && head[2] == uint64(t.checksum)
}

// stateFrame returns the frame that can follow the log, with another commit index.
func (t *walTail) stateFrame(commit uint64) []byte {
	return t.frame(recordState, protoNumbers(max(t.term, t.lastTerm), t.vote, commit))
}

func (t *walTail) frame(kind uint64, data []byte) []byte {
	record := protoNumbers(kind, uint64(crc32.Update(t.checksum, crc32.MakeTable(crc32.Castagnoli), data)))
	record = protowire.AppendBytes(protowire.AppendTag(record, 3, protowire.BytesType), data)
	header, padding := uint64(len(record)), uint64(-len(record)&7)
	if padding > 0 {
		header |= (paddingMark | padding) << paddingShift
	}
	return append(append(binary.LittleEndian.AppendUint64(nil, header), record...), make([]byte, padding)...)
}

// protoFields returns the numbers in a message's fields 1 to 3, and the bytes in its field 3.
func protoFields(message []byte) (numbers [4]uint64, data []byte, whole bool) {
	for len(message) > 0 {
		field, kind, size := protowire.ConsumeField(message)
		if size < 0 {
			return numbers, data, false
		}
		_, _, tag := protowire.ConsumeTag(message)
		if kind == protowire.VarintType && field <= 3 {
			numbers[field], _ = protowire.ConsumeVarint(message[tag:])
		} else if kind == protowire.BytesType && field == 3 {
			data, _ = protowire.ConsumeBytes(message[tag:])
		}
		message = message[size:]
	}
	return numbers, data, true
}

// protoNumbers returns a message with numbers in its first fields.
func protoNumbers(numbers ...uint64) (message []byte) {
	for n, number := range numbers {
		message = protowire.AppendVarint(protowire.AppendTag(message, protowire.Number(n+1), protowire.VarintType), number)
	}
	return message
}
