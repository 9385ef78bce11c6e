package worker

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// MemoryLimit is the most heap that a worker can come by, and assuredMemory what it always gets.
	MemoryLimit   = 320 << 20
	assuredMemory = 64 << 20
	// nativeStack bounds recursion in the parser and in built-in functions, which goja's own limit does not see.
	nativeStack = 16 << 20
)

// A program that embeds the server has a main of its own, or is a test binary, so only this hook can make it a worker.
func init() { //nolint:gochecknoinits // It changes nothing in any other process.
	if len(os.Args) != 1 || os.Args[0] != Name {
		return
	}
	// This goroutine is tied to its thread, which makes every switch to another dear.
	ended := make(chan error)
	go func() { ended <- serve(os.Stdin, os.Stdout) }()
	if err := <-ended; !errors.Is(err, io.EOF) {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// serve answers calls until the server closes its end.
func serve(in io.Reader, out io.Writer) error {
	// These reach the whole process group, and the server still needs its workers while it drains.
	signal.Ignore(os.Interrupt, syscall.SIGTERM)
	debug.SetMaxStack(nativeStack)
	debug.SetGCPercent(200)
	debug.SetMemoryLimit(2 * assuredMemory)
	if err := limitMemory(); err != nil {
		return fmt.Errorf("limit the memory: %w", err)
	}
	var deadline atomic.Pointer[time.Time]
	go func() {
		for now := range time.Tick(time.Second) {
			if end := deadline.Load(); end != nil && now.Sub(*end) > time.Second {
				os.Exit(1)
			}
		}
	}()

	if _, err := io.WriteString(out, Greeting); err != nil {
		return err
	}
	var compiled programs
	for calls, answers := gob.NewDecoder(in), gob.NewEncoder(out); ; {
		var call Call
		if err := calls.Decode(&call); err != nil {
			return err
		}
		deadline.Store(new(time.Now().Add(call.Timeout)))
		answer := compiled.answer(&call)
		deadline.Store(nil)
		if err := answers.Encode(answer); err != nil {
			return err
		}
	}
}
