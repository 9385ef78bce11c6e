package e2e

import (
	"bufio"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/keelson-io/keelson/internal/testenv"
)

func TestSIGTERMEndsOpenWatchesAndExitsCleanly(t *testing.T) {
	t.Parallel()
	server, client := serve(t, t.TempDir())
	events, err := client.CoreV1().Secrets("").Watch(t.Context(), metav1.ListOptions{})
	if err != nil {
		t.Fatal(err)
	}
	defer events.Stop()
	if status, err := server.Stop(); status != 0 || err != nil || strings.Contains(server.Log(), "level=") {
		t.Errorf("got status %d, %v, and the log %s", status, err, server.Log())
	}
	for e := range events.ResultChan() {
		if e.Type == watch.Error {
			t.Errorf("the watch ended with %+v", e.Object)
		}
	}
}

func TestBadFlagsAreExplainedBeforeAnythingIsCreated(t *testing.T) {
	t.Parallel()
	for flag, want := range map[string]string{
		"--storage=mysql":                    "must be sqlite, ",
		"--service-cluster-ip-range=10.0.0.": "10.96.0.0/12",
		"--colour":                           "unknown flag",
		"--data-dir=":                        "name a folder",
	} {
		command := exec.Command(built.Path(t), "serve", flag)
		command.Dir = t.TempDir()
		out, err := command.CombinedOutput()
		left, _ := os.ReadDir(command.Dir)
		var exit *exec.ExitError
		if !errors.As(err, &exit) || exit.ExitCode() != 2 || !strings.Contains(string(out), want) || len(left) > 0 {
			t.Errorf("%s: got %v and %s, leaving %v", flag, err, out, left)
		}
	}
}

// The README's server runs in a folder with an awkward name, and its kubectl commands after the line that it prints.
func TestTheREADMEsCommandsWork(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "kubectl")
	readme, err := os.ReadFile(filepath.Join("..", "README.md"))
	if err != nil {
		t.Fatal(err)
	}
	arguments := regexp.MustCompile(`(?m)^go run ./cmd/keelson (.*)$`).FindSubmatch(readme)[1]
	server := exec.CommandContext(t.Context(), built.Path(t), append(strings.Fields(string(arguments)), "--listen", "127.0.0.1:0")...)
	server.Dir = filepath.Join(t.TempDir(), "it's $here")
	out, err := server.StdoutPipe()
	if err = errors.Join(err, os.Mkdir(server.Dir, 0o700), server.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Wait() })
	lines := bufio.NewScanner(out)
	for lines.Scan() && !strings.HasPrefix(lines.Text(), "export KUBECONFIG=") {
	}

	commands := regexp.MustCompile(`(?m)^kubectl .*$`).FindAllString(string(readme), -1)
	shell := exec.Command(testenv.Program(t, "sh"), "-ec", lines.Text()+"\n"+strings.Join(commands, "\n"))
	shell.Env = append(os.Environ(), "HOME="+t.TempDir())
	if printed, err := shell.CombinedOutput(); err != nil || !strings.Contains(string(printed), "deployment.apps/web") {
		t.Errorf("%q: %v: %s", commands, err, printed)
	}
}
