//go:build !linux

package worker

import (
	"fmt"
	"os"
	"runtime/metrics"
	"time"
)

// limitMemory has no kernel to lean on. It looks often, so a script gets past the limit only by what it can touch
// between two looks, or within one copy that the scheduler cannot interrupt.
func limitMemory() error {
	go func() {
		heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
		for range time.Tick(10 * time.Millisecond) {
			if metrics.Read(heap); heap[0].Value.Uint64() > MemoryLimit {
				fmt.Fprintln(os.Stderr, "out of memory")
				os.Exit(1)
			}
		}
	}()
	return nil
}
