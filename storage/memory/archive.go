package memory

import (
	"context"
	"slices"

	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/internal/archive"
)

// store is the Log as an archive.Store and, while filing is held, as an archive.View.
type store struct{ *Log }

func (s store) Read(ctx context.Context, work func(archive.View) error) error {
	s.filing.RLock()
	defer s.filing.RUnlock()
	if _, err := s.Head(ctx); err != nil {
		return err
	}
	return work(s)
}

func (s store) Write(ctx context.Context, edit *archive.Edit) (bool, error) {
	s.filing.Lock()
	defer s.filing.Unlock()
	if _, err := s.Head(ctx); err != nil || s.State().Mark != edit.Before {
		return false, err
	}
	for _, span := range edit.Deletes {
		for _, pair := range s.pairsIn(span) {
			s.pairs.Delete(pair.Key)
		}
	}
	for _, pair := range edit.Puts {
		s.pairs.Set(pair.Key, slices.Clone(pair.Value)) // The copy has no spare room.
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, revision := range edit.Shed {
		delete(s.rows, revision)
	}
	s.mark, s.horizon = edit.After, max(s.horizon, edit.Horizon)
	s.recent = slices.Clone(s.after(s.horizon))
	return true, nil
}

func (s store) State() archive.State {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return archive.State{Base: s.base, Head: s.head.Revision, Horizon: s.horizon, Mark: s.mark}
}

func (s store) pairsIn(span archive.Span) (pairs []archive.Pair) {
	s.pairs.Ascend(span.From, func(key string, value []byte) bool {
		if key >= span.To {
			return false
		}
		pairs = append(pairs, archive.Pair{Key: key, Value: value})
		return len(pairs) != span.Limit
	})
	return pairs
}

func (s store) Get(spans []archive.Span) ([][]archive.Pair, error) {
	got := make([][]archive.Pair, len(spans))
	for i, span := range spans {
		got[i] = s.pairsIn(span)
	}
	return got, nil
}

func (s store) Rows(revisions []int64) ([]archive.Row, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	rows := make([]archive.Row, len(revisions))
	for i, revision := range revisions {
		rows[i] = s.rows[revision].Row
	}
	return rows, nil
}

func (s store) RowsAfter(revision int64, limit int) ([]archive.Row, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	rest := s.after(revision)
	rows := make([]archive.Row, min(len(rest), limit))
	for i := range rows {
		rows[i] = rest[i].Row
	}
	return rows, nil
}

func (s store) Live(keys []storage.Key) ([]int64, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.live.Live(keys), nil
}

func (s store) LiveIn(shelf storage.Shelf, bornBy int64) ([]int64, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.live.LiveIn(shelf, bornBy), nil
}
