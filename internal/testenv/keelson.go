package testenv

import (
	"context"
	"errors"
	"os"
	"sync"
	"testing"

	"github.com/keelson-io/keelson/internal/launch"
)

// Must ends a test on an error, by skipping it if the error is that a store's program is not installed.
func Must(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, launch.ErrNotInstalled) {
		Missing(t, "a program: "+err.Error())
	}
	if err != nil {
		t.Fatal(err)
	}
}

// Keelson is the program, built once for all the tests of a package. Their TestMain defers Remove.
type Keelson struct {
	once      sync.Once
	dir, path string
	err       error
}

// Path returns where the program is, and builds it if no test has needed it yet.
func (k *Keelson) Path(t testing.TB) string {
	t.Helper()
	k.once.Do(func() {
		if k.dir, k.err = os.MkdirTemp("", "keelson-program-"); k.err == nil {
			k.path, k.err = launch.Build(context.Background(), k.dir)
		}
	})
	Must(t, k.err)
	return k.path
}

// Remove deletes what was built.
func (k *Keelson) Remove() {
	if k.dir != "" {
		_ = os.RemoveAll(k.dir)
	}
}
