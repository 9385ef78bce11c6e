//go:build scenario

package faults

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/keelson-io/keelson/internal/launch"
	"github.com/keelson-io/keelson/internal/testenv"
)

var (
	seed   = flag.Uint64("faults.seed", 1, "decides the order of the faults, their victims, and the clients' requests")
	length = flag.Duration("faults.for", 0, "go on with rounds of faults for this long, with three replicas")
)

// patience is how long a test waits for what must happen.
const patience = 90 * time.Second

// built returns the path of the keelson program, which the first test to need it builds.
var built func() (string, error)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "serve" {
		fmt.Fprintln(os.Stderr, serveBroken(os.Args[2:]))
		os.Exit(1)
	}
	// These tests mostly wait, so all may run at once whatever the number of cores. The command line still wins.
	_ = flag.Set("test.parallel", "8")
	dir, err := os.MkdirTemp("", "keelson-faults-")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(dir)
	built = sync.OnceValues(func() (string, error) { return launch.Build(context.Background(), dir) })
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if errors.Is(err, launch.ErrNotInstalled) {
		testenv.Missing(t, "a store: "+err.Error())
	}
	if err != nil {
		t.Fatal(err)
	}
}

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %s in vain until %s", patience, what)
		}
	}
}
