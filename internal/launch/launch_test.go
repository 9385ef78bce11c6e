package launch_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/keelson-io/keelson/internal/launch"
	"github.com/keelson-io/keelson/internal/testenv"
)

func script(t *testing.T, body string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "program")
	if err := os.WriteFile(path, []byte("#!"+testenv.Program(t, "sh")+"\n"+body+"\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestAnEarlyExitIsAnErrorWithTheStatusAndTheLog(t *testing.T) {
	_, err := launch.Keelson(t.Context(), script(t, "echo the disk is full >&2; exit 3"), t.TempDir())
	if err == nil || !strings.Contains(err.Error(), "exit status 3") || !strings.Contains(err.Error(), "the disk is full") {
		t.Fatalf("got %v", err)
	}
}

func TestAKubeconfigFromAnEarlierRunIsNeitherUsedNorRemoved(t *testing.T) {
	dir := t.TempDir()
	earlier := filepath.Join(dir, "admin.kubeconfig")
	if err := os.WriteFile(earlier, []byte("{"), 0o600); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := launch.Keelson(ctx, script(t, "exec sleep 600"), dir)
	if !errors.Is(err, context.Canceled) || !strings.Contains(err.Error(), "earlier run") {
		t.Errorf("got %v", err)
	}
	if _, err := os.Stat(earlier); err != nil {
		t.Error(err)
	}
}

func TestKillEndsBothProcessesOfTheReference(t *testing.T) {
	testenv.Program(t, "etcd")
	server, err := launch.Reference(t.Context(), filepath.Dir(testenv.Program(t, "kube-apiserver")), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	server.Kill()
	if len(server.PIDs) != 2 {
		t.Errorf("PIDs = %v, want etcd's and kube-apiserver's", server.PIDs)
	}
	for _, pid := range server.PIDs {
		if process, err := os.FindProcess(pid); err == nil && process.Signal(syscall.Signal(0)) == nil {
			t.Errorf("process %d is still there", pid)
		}
	}
}
