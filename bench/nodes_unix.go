//go:build unix

package main

import "syscall"

// failSignal makes every simulated container fail.
const failSignal = syscall.SIGUSR1

// openFileLimit returns the hard limit, to which a Go program raises its own.
func openFileLimit() uint64 {
	var limit syscall.Rlimit
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // Zero then refuses every size.
	return uint64(limit.Max)                             //nolint:unconvert // It is signed on some systems.
}
