package worker

import (
	"fmt"
	"os"
	"runtime"
	"syscall"
)

// limitMemory has the kernel refuse more address space, so that not even a single large allocation gets through.
// RLIMIT_DATA would not do: it overlooks pages that are mapped over a reservation, which is how Go's heap grows.
func limitMemory() error {
	// The heap starts at a random place in its first 64 MiB. Growing it once, without touching a page, leaves it with at
	// least assuredMemory and at most twice that.
	runtime.KeepAlive(make([]byte, assuredMemory))
	runtime.GC()

	sizes, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		return err
	}
	var pages uint64
	if _, err := fmt.Sscan(string(sizes), &pages); err != nil {
		return err
	}
	var given syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_AS, &given); err != nil {
		return err
	}
	limit := min(given.Cur, pages*uint64(os.Getpagesize())+MemoryLimit-2*assuredMemory)
	return syscall.Setrlimit(syscall.RLIMIT_AS, &syscall.Rlimit{Cur: limit, Max: limit})
}
