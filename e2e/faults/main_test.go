//go:build scenario

package faults

import (
	"flag"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/keelson-io/keelson/internal/testenv"
)

var (
	seed   = flag.Uint64("faults.seed", 1, "decides the order of the faults, their victims, and the clients' requests")
	length = flag.Duration("faults.for", 0, "go on with rounds of faults for this long, with three replicas")
)

// patience is how long a test waits for what must happen.
const patience = 90 * time.Second

var built testenv.Keelson

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "serve" {
		fmt.Fprintln(os.Stderr, serveBroken(os.Args[2:]))
		os.Exit(1)
	}
	// These tests mostly wait, so all may run at once whatever the number of cores. The command line still wins.
	_ = flag.Set("test.parallel", "8")
	defer built.Remove()
	m.Run()
}

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %s in vain until %s", patience, what)
		}
	}
}
