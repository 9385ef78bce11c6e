package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// cpuTime adds up the time that the processes' threads have run, in user and kernel mode. The scheduler
// counts it in nanoseconds, where /proc/PID/stat has only ticks. Go programs keep their threads.
func cpuTime(pids []int) (time.Duration, error) {
	var total time.Duration
	for _, pid := range pids {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
		if len(threads) == 0 {
			return 0, fmt.Errorf("read the CPU time of process %d: it has ended, or this is not Linux with schedstat", pid)
		}
		for _, thread := range threads {
			text, err := os.ReadFile(thread)
			if errors.Is(err, fs.ErrNotExist) {
				continue
			} else if err != nil {
				return 0, err
			}
			var ran int64
			if _, err := fmt.Sscan(string(text), &ran); err != nil {
				return 0, fmt.Errorf("read %s: %w", thread, err)
			}
			total += time.Duration(ran)
		}
	}
	return total, nil
}

// memory is in MB of 2^20 bytes, summed over processes.
type memory struct{ resident, anonymous, mostResident float64 }

func readMemory(pids []int) (memory, error) {
	var m memory
	for _, pid := range pids {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		if err != nil {
			return m, err
		}
		for name, sum := range map[string]*float64{"VmRSS": &m.resident, "RssAnon": &m.anonymous, "VmHWM": &m.mostResident} {
			_, rest, _ := strings.Cut(string(status), "\n"+name+":")
			var kilobytes float64
			if _, err := fmt.Sscan(rest, &kilobytes); err != nil {
				return m, fmt.Errorf("read %s of process %d: %w", name, pid, err)
			}
			*sum += kilobytes / 1024
		}
	}
	return m, nil
}

// samplePeak follows the processes' memory until the function that it returns is called. The kernel
// keeps the peak of resident memory; that of anonymous memory is the largest of the samples.
func samplePeak(pids []int) func() (memory, error) {
	var peak memory
	stop, stopped := make(chan struct{}), make(chan error, 1)
	go func() {
		ticker := time.NewTicker(100 * time.Millisecond)
		defer ticker.Stop()
		var err error
		for last := false; !last && err == nil; {
			select {
			case <-stop:
				last = true
			case <-ticker.C:
			}
			var now memory
			now, err = readMemory(pids)
			peak.resident, peak.anonymous = max(peak.resident, now.mostResident), max(peak.anonymous, now.anonymous)
		}
		stopped <- err
	}()
	return func() (memory, error) {
		close(stop)
		err := <-stopped
		return peak, err
	}
}
