//go:build scenario

package moving

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/keelson-io/keelson/internal/launch"
	"github.com/keelson-io/keelson/internal/testenv"
)

// built returns the path of the program, which the first test to need it builds.
var built func() (string, error)

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "keelson-moving-")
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
		testenv.Missing(t, "a program: "+err.Error())
	}
	if err != nil {
		t.Fatal(err)
	}
}

func program(t *testing.T) string {
	t.Helper()
	path, err := built()
	must(t, err)
	return path
}

func serve(t *testing.T, dataDir string, flags ...string) *launch.Server {
	t.Helper()
	server, err := launch.Keelson(t.Context(), program(t), dataDir, flags...)
	must(t, err)
	t.Cleanup(server.Kill)
	return server
}

func stop(t *testing.T, server *launch.Server) {
	t.Helper()
	_, err := server.Stop()
	must(t, err)
}

// keelson runs a command, and requires its exit code and some words in its output.
func keelson(t *testing.T, code int, words string, args ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), program(t), args...)
	command.Dir = t.TempDir()
	out, err := command.CombinedOutput()
	if command.ProcessState.ExitCode() != code || !strings.Contains(string(out), words) {
		t.Fatalf("keelson %q: got %v, want exit code %d and %q in:\n%s", args, err, code, words, out)
	}
	return string(out)
}
