//go:build unix

package main

import (
	"os"
	"os/signal"
	"syscall"
)

// failSignals yields each SIGUSR1.
func failSignals() <-chan os.Signal {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGUSR1)
	return signals
}
