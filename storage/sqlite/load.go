package sqlite

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/internal/archive"
	"github.com/keelson-io/keelson/storage/internal/stamp"
)

// load checks the file and fills memory from it. It reads the table changes, once,
// and nothing of the archive. It writes nothing, so that it also works on a full disk.
func (l *Log) load() error {
	size := sizeOfFile(l.path)
	if size == 0 {
		return damaged("it is empty")
	}
	// This comes first, since even a read-only connection removes a write-ahead log in which it finds nothing.
	if err := checkWAL(l.path + walSuffix); err != nil {
		return err
	}
	c, err := connect(l.path, inspecting())
	if err != nil {
		return err
	}
	defer c.close()
	if err := checkFormat(c); err != nil {
		return err
	}
	// SQLite notices only whole pages that are missing. A checkpoint that ran out of room may leave a
	// part of one, but then the write-ahead log still has it.
	if size%pageSize != 0 && sizeOfFile(l.path+walSuffix) == 0 {
		return damaged("it ends within a page")
	}
	if err := c.exec(readerCache); err != nil {
		return err
	}
	if l.summary, err = readSummary(c); err != nil {
		return err
	}
	l.recorded = l.summary.head.Revision
	return l.loadLive(c)
}

func checkFormat(c *conn) error {
	id, err := c.queryOne(`PRAGMA application_id`)
	if err != nil {
		return err
	}
	format, err := c.queryOne(`PRAGMA user_version`)
	switch {
	case err != nil:
		return err
	case id.number != applicationID || format.number < 1:
		return errForeign
	case format.number < formatVersion:
		return fmt.Errorf("it has format %d, and this Keelson reads format %d; "+
			"take a backup with the Keelson that wrote it, and run keelson restore with this one", format.number, formatVersion)
	case format.number > formatVersion:
		return fmt.Errorf("it has format %d, and this Keelson knows formats up to %d; use the newer Keelson that wrote it",
			format.number, formatVersion)
	}
	return nil
}

// loadLive goes through the rows from the last, so that the first of each key says what it holds.
func (l *Log) loadLive(c *conn) error {
	l.live = archive.Pointers{}
	replaced, deleted := map[int64]bool{}, map[storage.Key]bool{}
	repeated := words{}
	var fault error
	var last storage.Change
	var recordedSum, laterSum, later int64
	err := c.query(func(r row) bool {
		if r.number <= l.recorded {
			recordedSum += r.number
		} else {
			laterSum, later = laterSum+r.number, later+1
		}
		s, err := repeated.decodeStored(r)
		if err != nil {
			// Damage in the past fails only those who read it.
			if !replaced[r.number] {
				fault = err
			}
			return fault == nil
		}
		if last.Revision == 0 {
			last = s.Change
		}
		if delete(replaced, r.number); s.Revision > l.summary.horizon {
			replaced[s.Previous.Revision] = true
		}
		switch {
		case deleted[s.Key] || l.live.Get(s.Key).Revision != 0:
		case s.Deleted:
			deleted[s.Key] = true
		default:
			l.live.Set(s.Key, s.Pointer())
			l.loaded.push(s.Change)
		}
		return true
	}, `SELECT revision, record FROM changes ORDER BY revision DESC`)
	switch {
	case err != nil || fault != nil:
		return cmp.Or(err, fault)
	case recordedSum != l.summary.rowSum:
		return damaged("its changes up to revision %d do not match their checksum", l.recorded)
	case later > 0 && last.Revision != l.recorded+later:
		return damaged("a revision between %d and %d is missing", l.recorded, last.Revision)
	case later > 0:
		l.summary.head = stamp.Head{Revision: last.Revision, Recorded: last.Recorded}
		l.summary.rowSum += laterSum
	}
	return nil
}

// pile is a stack of changes in pieces. A single slice of a million would be copied as it grew, and be held whole until
// the last was taken.
type pile [][]storage.Change

const changesPerPiece = 1024

func (p *pile) push(c storage.Change) {
	if len(*p) == 0 {
		*p = pile{nil}
	} else if len((*p)[len(*p)-1]) == changesPerPiece {
		*p = append(*p, make([]storage.Change, 0, changesPerPiece))
	}
	top := &(*p)[len(*p)-1]
	*top = append(*top, c)
}

// drain visits the changes from the top, and lets go of each piece on the way.
func (p pile) drain(visit func(storage.Change) error) error {
	for i, piece := range slices.Backward(p) {
		p[i] = nil
		for _, c := range slices.Backward(piece) {
			if err := visit(c); err != nil {
				return err
			}
		}
	}
	return nil
}
