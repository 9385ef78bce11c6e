package sqlite

import (
	"fmt"
	"slices"

	"github.com/keelson-io/keelson/storage"
)

// load checks the file and fills memory from it. It reads the live and the pending changes, each once,
// and nothing of the past. It writes nothing, so that it also works on a full disk.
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
	if l.index, err = readIndex(c); err != nil {
		return err
	}
	if l.loaded, err = readLive(c, l.index); err != nil {
		return err
	}
	l.live = make(map[storage.Key]version, len(l.loaded))
	for i := range l.loaded {
		change := &l.loaded[i]
		l.live[change.Key] = version{revision: change.Revision, size: change.Size()}
	}
	return nil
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
	case format.number > formatVersion:
		return fmt.Errorf("it has format %d, and this Keelson knows formats up to %d; use the newer Keelson that wrote it",
			format.number, formatVersion)
	}
	return nil
}

// readLive returns the live versions, and adds the changes that were still pending to the index.
func readLive(c *conn, x *index) ([]storage.Change, error) {
	rows, err := c.query(`SELECT revision, record FROM live LEFT JOIN changes USING (revision)`)
	if err != nil {
		return nil, err
	}
	var sum int64
	for _, r := range rows {
		sum += r.number
	}
	if sum != x.liveSum {
		return nil, damaged("its list of live objects does not match its checksum")
	}
	live, replaced, err := readPending(c, x)
	if err != nil {
		return nil, err
	}
	live = slices.Grow(live, len(rows))
	for _, r := range rows {
		if replaced[r.number] {
			continue
		}
		change, err := decodeStored(r)
		if err != nil {
			return nil, err
		}
		live = append(live, change.Change)
	}
	return live, nil
}

// readPending adds the changes after its head to the index. It returns those of them that are live, and
// the revisions that they replaced.
func readPending(c *conn, x *index) (live []storage.Change, replaced map[int64]bool, _ error) {
	rows, err := c.query(`SELECT revision, record FROM changes WHERE revision > ? ORDER BY revision`, x.head.Revision)
	if err != nil {
		return nil, nil, err
	}
	replaced = map[int64]bool{}
	for _, r := range rows {
		if next := x.head.Revision + 1; r.number != next {
			return nil, nil, damaged("revision %d is missing", next)
		}
		change, err := decodeStored(r)
		if err != nil {
			return nil, nil, err
		}
		x.add(&change)
		live, replaced[change.previous.revision] = append(live, change.Change), true
	}
	return slices.DeleteFunc(live, func(c storage.Change) bool { return c.Deleted || replaced[c.Revision] }), replaced, nil
}
