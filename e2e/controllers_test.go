//go:build unix

package e2e

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/internal/testenv"
)

func TestTheRealManagerAndSchedulerRunAsTheDocsSay(t *testing.T) {
	for _, name := range []string{"sh", "kubectl", "kube-controller-manager", "kube-scheduler"} {
		testenv.Program(t, name)
	}
	page, err := os.ReadFile("../docs/controllers.md")
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(page), "\n## Running kube-controller-manager")
	var script string
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(section, -1) {
		script += block[1]
	}
	server, client := serve(t, t.TempDir(), "--storage", "memory")

	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	shell := exec.CommandContext(ctx, "sh", "-e", "-c", script)
	shell.Dir = t.TempDir()
	shell.Env = append(os.Environ(), "KUBECONFIG="+server.Kubeconfig, "HOME="+shell.Dir)
	// The page leaves two programs running. They are in the shell's process group, and end with it.
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	output, err := shell.CombinedOutput()
	if shell.Process != nil {
		defer func() { _ = syscall.Kill(-shell.Process.Pid, syscall.SIGKILL) }()
	}
	if err != nil {
		for _, name := range []string{"manager.log", "scheduler.log"} {
			log, _ := os.ReadFile(filepath.Join(shell.Dir, name))
			t.Logf("%s ends with:\n%s", name, log[max(0, len(log)-4000):])
		}
		t.Fatalf("the commands failed: %v\n%s", err, output)
	}

	pods, err := client.CoreV1().Pods(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=pretend"})
	if err != nil || len(pods.Items) != 1 {
		t.Errorf("the Node has the Pods %v (%v), want the Deployment's one", pods, err)
	}
}
