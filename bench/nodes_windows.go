package main

import "syscall"

// The benchmark builds on Windows, and refuses to run.
const failSignal = syscall.Signal(0)

func openFileLimit() uint64 { return 0 }
