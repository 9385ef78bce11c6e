// Package smalldisk gives a test a real file system that it can fill up. Only tests import it.
package smalldisk

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/keelson-io/keelson/internal/testenv"
)

// Disk is a file system that lasts until the end of its test.
type Disk struct {
	// Dir is where it is mounted.
	Dir string
	t   testing.TB
}

// Mount makes an empty disk of so many bytes. It skips the test where that is not allowed.
func Mount(t testing.TB, bytes int) *Disk {
	t.Helper()
	dir := t.TempDir()
	unmount, err := mount(dir, bytes)
	if err != nil {
		testenv.Missing(t, fmt.Sprintf("the right to mount a tmpfs (%v)", err))
	}
	t.Cleanup(func() {
		if err := unmount(); err != nil {
			t.Error(err)
		}
	})
	return &Disk{Dir: dir, t: t}
}

func (d *Disk) ballast() string {
	return filepath.Join(d.Dir, "ballast")
}

// Fill takes up all the room that is left.
func (d *Disk) Fill() {
	d.t.Helper()
	file, err := os.OpenFile(d.ballast(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		d.t.Fatal(err)
	}
	defer file.Close()
	for block := make([]byte, 1<<20); err == nil; {
		_, err = file.Write(block)
	}
	if !errors.Is(err, syscall.ENOSPC) {
		d.t.Fatal(err)
	}
}

// Free gives back the room that Fill took.
func (d *Disk) Free() {
	d.t.Helper()
	if err := os.Remove(d.ballast()); err != nil {
		d.t.Fatal(err)
	}
}
