// Package testenv finds what a test needs from the machine, and skips the test where that is missing.
// Only tests import it.
package testenv

import (
	"os"
	"os/exec"
	"testing"
)

// Missing skips a test for want of something. With KEELSON_NO_SKIP set, as in CI, it fails the test.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("KEELSON_NO_SKIP") != "" {
		t.Fatalf("this test needs %s, and KEELSON_NO_SKIP forbids skipping it", what)
	}
	t.Skipf("skipped: this test needs %s", what)
}

// Program returns the path of a program on PATH.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, name+" on PATH")
	}
	return path
}
