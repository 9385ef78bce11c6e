package main

import (
	"context"
	"os"
	"runtime"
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

	// Between collections the heap grows by at least leastGrowth percent. A small one under load may grow by what is allocated in
	// a cycleTime, up to mostSlack bytes and mostGrowth percent.
	leastGrowth, mostGrowth = 50, 800
	cycleTime               = 250 * time.Millisecond
	mostSlack               = 64 << 20
)

// tendMemory paces the garbage collector, unless GOGC does, and gives the system back what a burst of work has left behind,
// which the runtime would hold for minutes. It runs until ctx ends, and sleeps while the process is quiet.
func tendMemory(ctx context.Context) {
	samples := []metrics.Sample{
		{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"},
		{Name: "/gc/scan/total:bytes"},
	}
	read := func() (allocated, live uint64) {
		metrics.Read(samples)
		return samples[0].Value.Uint64(), samples[1].Value.Uint64() + samples[2].Value.Uint64()
	}
	pace := func(live uint64, perSecond float64) {
		if os.Getenv("GOGC") == "" {
			debug.SetGCPercent(growth(live, samples[3].Value.Uint64(), perSecond))
		}
	}
	var b burst
	look, collected := time.After(quietTime), nextCollection()
	cycleBegan := time.Now()
	allocatedThen, _ := read()
	for {
		select {
		case <-ctx.Done():
			return
		case <-collected:
			allocated, live := read()
			pace(live, float64(allocated-allocatedThen)/time.Since(cycleBegan).Seconds())
			collected, cycleBegan, allocatedThen = nextCollection(), time.Now(), allocated
			if look == nil {
				look = time.After(quietTime)
			}
		case <-look:
			allocated, live := read()
			quiet, over := b.look(allocated, live)
			if look = nil; quiet {
				pace(live, 0)
			} else {
				look = time.After(quietTime)
			}
			if over {
				debug.FreeOSMemory()
			}
		}
	}
}

// growth is the percentage by which a heap may grow until the next collection. The collector does not read objects' bytes, so a heap
// of those is cheap to collect often. One of connections, which it must scan, gets the runtime's usual room. A small one would be
// collected dozens of times a second.
func growth(live, scanned uint64, allocatedPerSecond float64) int {
	slack := max(float64(min(2*scanned, live)), min(allocatedPerSecond*cycleTime.Seconds(), mostSlack))
	return int(min(max(100*slack/float64(max(live, 1)), leastGrowth), mostGrowth))
}

// nextCollection returns a channel that closes after the next garbage collection.
func nextCollection() <-chan struct{} {
	done := make(chan struct{})
	runtime.AddCleanup(new(*byte), func(done chan struct{}) { close(done) }, done)
	return done
}

// burst has the total of allocated bytes at the end of the last burst, and at the last look.
type burst struct{ began, seen uint64 }

// look reports whether little was allocated since the last look, and whether that ends a burst. The start is one. Any other is
// at least as large as the live heap, so that releases never add more collections than the runtime makes itself.
func (b *burst) look(allocated, live uint64) (quiet, over bool) {
	quiet = allocated-b.seen < quietBytes
	over = quiet && (b.began == 0 || allocated-b.began > max(leastBurst, live))
	if b.seen = allocated; over {
		b.began = allocated
	}
	return quiet, over
}
