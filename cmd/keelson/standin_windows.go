package main

import "os"

// awaitParentsEnd returns once the process that started this one is gone.
func awaitParentsEnd() {
	if parent, err := os.FindProcess(os.Getppid()); err == nil {
		_, _ = parent.Wait()
	}
}

// parentsOutput opens the console, or returns nil.
func parentsOutput() *os.File {
	console, _ := os.OpenFile("CONOUT$", os.O_WRONLY, 0)
	return console
}
