package sqlite

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"hash/crc32"
	"slices"

	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/internal/archive"
)

// store is the Log as an archive.Store and, while reading is held, as an archive.View.
type store struct{ *Log }

// numberOf stands in a pair's checksum for its key.
func numberOf(key []byte) int64 { return int64(crc32.ChecksumIEEE(key)) }

func (s store) Read(ctx context.Context, work func(archive.View) error) error {
	s.reading.Lock()
	defer s.reading.Unlock()
	if err := s.usable(ctx); err != nil {
		return err
	}
	err := work(s)
	known := []error{nil, storage.ErrCompacted, storage.ErrConflict, storage.ErrUnavailable, ctx.Err()}
	if slices.ContainsFunc(known, func(kind error) bool { return errors.Is(err, kind) }) {
		return err
	}
	return s.unavailable("read", err)
}

// Write leaves the room that it frees to later changes; the file does not shrink.
func (s store) Write(ctx context.Context, edit *archive.Edit) (bool, error) {
	slices.Sort(edit.Shed)
	slices.SortFunc(edit.Puts, func(a, b archive.Pair) int { return cmp.Compare(a.Key, b.Key) })
	return s.rewrite(ctx, edit.Before, func(next *summary) error {
		next.mark, next.horizon = edit.After, max(next.horizon, edit.Horizon)
		for _, span := range edit.Deletes {
			if err := s.writer.exec(`DELETE FROM archive WHERE key >= ? AND key < ?`, []byte(span.From), []byte(span.To)); err != nil {
				return err
			}
		}
		for shed := edit.Shed; len(shed) > 0; {
			// Objects that were written together tend to be replaced together.
			n := 1
			for next.rowSum -= shed[0]; n < len(shed) && shed[n] == shed[n-1]+1; n++ {
				next.rowSum -= shed[n]
			}
			if err := s.writer.exec(`DELETE FROM changes WHERE revision BETWEEN ? AND ?`, shed[0], shed[n-1]); err != nil {
				return err
			}
			shed = shed[n:]
		}
		for _, pair := range edit.Puts {
			const put = `INSERT INTO archive VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET record = excluded.record`
			key := []byte(pair.Key)
			if err := s.writer.exec(put, key, seal(numberOf(key), pair.Value)); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s store) State() archive.State {
	s.mu.Lock()
	defer s.mu.Unlock()
	return archive.State{Base: s.summary.base, Head: s.summary.head.Revision, Horizon: s.summary.horizon, Mark: s.summary.mark}
}

// scan is conn.query on the reader, for a visit that may fail.
func (s store) scan(visit func(row) (more bool, _ error), sql string, args ...any) error {
	if err := s.prepareReader(); err != nil {
		return err
	}
	var fault error
	err := s.reader.query(func(r row) (more bool) {
		more, fault = visit(r)
		return more && fault == nil
	}, sql, args...)
	return cmp.Or(err, fault)
}

func (s store) Get(spans []archive.Span) ([][]archive.Pair, error) {
	got := make([][]archive.Pair, len(spans))
	for i, span := range spans {
		if err := s.scan(func(r row) (bool, error) {
			r.number = numberOf(r.key)
			value, sound := fieldsOf(r)
			if !sound {
				return false, damaged("the record %q of its history does not match its checksum", r.key)
			}
			got[i] = append(got[i], archive.Pair{Key: string(r.key), Value: value})
			return len(got[i]) != span.Limit, nil
		}, `SELECT key, record FROM archive WHERE key >= ? AND key < ? ORDER BY key`, []byte(span.From), []byte(span.To)); err != nil {
			return nil, err
		}
	}
	return got, nil
}

// Rows has one statement for all that it must read. Each commit empties the reader's cache, so with one for each row
// it would fetch the same pages over and over.
func (s store) Rows(revisions []int64) ([]archive.Row, error) {
	rows := make([]archive.Row, len(revisions))
	var places []int
	var wanted []int64
	for i, revision := range revisions {
		if known := s.recentRows(revision, 1); known != nil {
			rows[i] = known[0]
		} else {
			places, wanted = append(places, i), append(wanted, revision)
		}
	}
	if wanted == nil {
		return rows, nil
	}
	list, _ := json.Marshal(wanted) // Integers always encode.
	repeated := words{}
	err := s.scan(func(r row) (bool, error) {
		i := places[r.number]
		decoded, err := repeated.decodeStored(row{number: revisions[i], record: r.record})
		rows[i] = decoded.Row
		return true, err
	}, `SELECT key, record FROM json_each(?) LEFT JOIN changes ON revision = value`, string(list))
	return rows, err
}

// RowsAfter stops at the head, since the file has a commit a moment before memory does.
func (s store) RowsAfter(revision int64, limit int) (rows []archive.Row, err error) {
	if rows = s.recentRows(revision+1, limit); rows != nil {
		return rows, nil
	}
	var bytes int64
	err = s.scan(func(r row) (bool, error) {
		decoded, err := decodeStored(r)
		rows, bytes = append(rows, decoded.Row), bytes+decoded.Size()
		return len(rows) < limit && bytes < maxReadBytes, err
	}, `SELECT revision, record FROM changes WHERE revision > ? AND revision <= ? ORDER BY revision`, revision, s.State().Head)
	return rows, err
}

func (s store) Live(keys []storage.Key) ([]int64, error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.live.Live(keys), nil
}

func (s store) LiveIn(shelf storage.Shelf, bornBy int64) ([]int64, error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.live.LiveIn(shelf, bornBy), nil
}
