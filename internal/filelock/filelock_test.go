package filelock_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/keelson-io/keelson/internal/filelock"
)

func TestASecondClaimNamesTheHolderUntilItIsReleased(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	if err := os.WriteFile(path, []byte("9999999999\n"), 0o600); err != nil { // left by a holder that crashed
		t.Fatal(err)
	}
	for range 2 {
		lock, err := filelock.Acquire(path)
		if err != nil {
			t.Fatal(err)
		}
		_, err = filelock.Acquire(path)
		held, ok := errors.AsType[*filelock.HeldError](err)
		if want := fmt.Sprintf("in use by process %d", os.Getpid()); !ok || held.Error() != want {
			t.Fatalf("second claim: got %v, want %q", err, want)
		}
		if err := lock.Release(); err != nil {
			t.Fatal(err)
		}
	}
}

func TestAMissingFolderIsNotTakenForAHolder(t *testing.T) {
	if _, err := filelock.Acquire(filepath.Join(t.TempDir(), "missing", "lock")); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("got %v, want a missing file", err)
	}
}
