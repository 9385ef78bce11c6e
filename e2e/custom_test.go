//go:build unix

package e2e

import (
	"os"
	"os/exec"
	"regexp"
	"testing"

	"github.com/keelson-io/keelson/internal/testenv"
)

func TestACustomKindIsUsedAsTheDocsSay(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "sh")
	testenv.Program(t, "kubectl")
	page, err := os.ReadFile("../docs/custom-resources.md")
	if err != nil {
		t.Fatal(err)
	}
	server, _ := serve(t, t.TempDir(), "--storage", "memory", "--controllers", "none")
	shell := exec.CommandContext(t.Context(), "sh", "-e", "-c", string(regexp.MustCompile("(?s)```sh\n(.*?)```").FindSubmatch(page)[1]))
	shell.Env = append(os.Environ(), "KUBECONFIG="+server.Kubeconfig, "HOME="+t.TempDir())
	output, err := shell.CombinedOutput()
	if err != nil || !regexp.MustCompile(`(?s)BURNERS\nbig +2\n.*deleted`).Match(output) {
		t.Errorf("got %v:\n%s", err, output)
	}
}
