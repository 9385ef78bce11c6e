package main

import "os"

// failSignals yields nothing: Windows has no SIGUSR1.
func failSignals() <-chan os.Signal { return nil }
