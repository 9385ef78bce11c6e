//go:build unix

package main

import (
	"fmt"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// awaitParentsEnd returns once the process that started this one is gone. It polls: Linux's signal for this follows
// the parent's thread, which in a Go program may end at any time.
func awaitParentsEnd() {
	parent := os.Getppid()
	// The parent may have died while this program loaded. A real one shares its child's session, unless the child leads it.
	own, _ := unix.Getsid(0)
	if parents, err := unix.Getsid(parent); err == nil && own != parents && own != os.Getpid() {
		return
	}
	for os.Getppid() == parent {
		time.Sleep(100 * time.Millisecond)
	}
}

// parentsOutput opens the parent's standard error where the system offers it, or else the terminal, or returns nil.
// Under "go test" the former is a pipe. A plain file is left alone, since its owner would write over the addition.
func parentsOutput() *os.File {
	for _, path := range []string{fmt.Sprintf("/proc/%d/fd/2", os.Getppid()), "/dev/tty"} {
		if info, err := os.Stat(path); err != nil || info.Mode()&(fs.ModeNamedPipe|fs.ModeCharDevice) == 0 {
			continue
		}
		if out, err := os.OpenFile(path, os.O_WRONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0); err == nil {
			return out
		}
	}
	return nil
}
