//go:build scenario

package moving

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/keelson-io/keelson/internal/launch"
	"github.com/keelson-io/keelson/internal/testenv"
)

var built testenv.Keelson

func TestMain(m *testing.M) {
	defer built.Remove()
	m.Run()
}

func serve(t *testing.T, dataDir string, flags ...string) *launch.Server {
	t.Helper()
	server, err := launch.Keelson(t.Context(), built.Path(t), dataDir, flags...)
	testenv.Must(t, err)
	t.Cleanup(server.Kill)
	return server
}

func stop(t *testing.T, server *launch.Server) {
	t.Helper()
	_, err := server.Stop()
	testenv.Must(t, err)
}

// keelson runs a command, and requires its exit code and some words in its output.
func keelson(t *testing.T, code int, words string, args ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), built.Path(t), args...)
	command.Dir = t.TempDir()
	out, err := command.CombinedOutput()
	if command.ProcessState.ExitCode() != code || !strings.Contains(string(out), words) {
		t.Fatalf("keelson %q: got %v, want exit code %d and %q in:\n%s", args, err, code, words, out)
	}
	return string(out)
}
