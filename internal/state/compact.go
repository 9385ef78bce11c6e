package state

import (
	"context"
	"time"

	"github.com/keelson-io/keelson/storage"
)

const (
	// Compaction runs on this period for the limit on age, and for the limit on size whenever an
	// overshoot'th part of that limit has been written.
	compactPeriod = time.Minute
	overshoot     = 8
)

func (s *Store) compact(ctx context.Context) {
	trouble := complaint{logger: s.logger, what: "compact the store"}
	ticker := time.NewTicker(compactPeriod)
	defer ticker.Stop()
	for {
		// The first round also keeps the files bounded for a server that never runs for long.
		keep := storage.Retention{Since: time.Now().Add(-s.options.PastAge), Bytes: s.options.PastBytes}
		err := s.bound(ctx, compactPeriod, func(ctx context.Context) error {
			return s.log.Compact(ctx, func(storage.Scope) storage.Retention { return keep })
		})
		if ctx.Err() != nil {
			return
		}
		trouble.report(err)
		select {
		case <-ticker.C:
		case <-s.grown:
		case <-ctx.Done():
			return
		}
	}
}
