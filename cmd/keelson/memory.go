package main

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// The process is quiet if it allocates less than quietBytes in a quietTime.
	quietTime  = 500 * time.Millisecond
	quietBytes = 256 << 10
	// leastBurst is how much must have been allocated for a release to be worth a collection.
	leastBurst = 64 << 20
)

// releaseWhenQuiet gives the system back what a burst of work has left behind, such as installing many definitions,
// until ctx ends. The runtime would hold twice the heap's peak for minutes.
func releaseWhenQuiet(ctx context.Context) {
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}}
	ticker := time.NewTicker(quietTime)
	defer ticker.Stop()
	var b burst
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if metrics.Read(samples); b.isOver(samples[0].Value.Uint64(), samples[1].Value.Uint64()) {
			debug.FreeOSMemory()
		}
	}
}

// burst has the total of allocated bytes at the end of the last burst, and at the last look.
type burst struct{ began, seen uint64 }

// isOver holds once after each burst. A burst is at least as large as the live heap, so that releases never add
// more collections than the runtime makes itself.
func (b *burst) isOver(allocated, live uint64) bool {
	over := allocated-b.seen < quietBytes && allocated-b.began > max(leastBurst, live)
	if b.seen = allocated; over {
		b.began = allocated
	}
	return over
}
