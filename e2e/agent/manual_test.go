//go:build scenario && linux

package agent

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/keelson-io/keelson/internal/testenv"
)

func TestAFolderRunsWithNoServerAsTheManualSays(t *testing.T) {
	t.Parallel()
	const section = "Without a server"
	s := &site{t: t, dir: t.TempDir(), network: network{node: newMachine(t)}}
	steps, manifest := manual(t, section, "sh"), manual(t, section, "yaml")[0]
	file := filepath.Join(s.dir, "pods", "clock.yaml")
	writeFile(t, file, "\ufeff"+strings.ReplaceAll(manifest, "\n", "\r\n"))
	shows := func(parts ...string) {
		eventually(t, "the files show "+strings.Join(parts, " and "), func() bool {
			output, _ := s.node.run(s.command("%s", steps[1]))
			return strings.Contains(output, parts[0]) && strings.Contains(output, parts[1])
		})
	}
	agent := s.node.start(s.command("exec %s", steps[0]))
	shows(`"phase": "Running"`, "F tick")

	second, err := s.node.run(s.command("%s", steps[0]))
	if wantIn(t, second, "in use by process"); err == nil {
		t.Error("a second agent took the data directory")
	}
	writeFile(t, file, strings.Replace(manifest, "containers:", "kontainers:", 1))
	eventually(t, "the mistake is logged", func() bool { return strings.Contains(agent.log(), "kontainers") })
	agent.stop(syscall.SIGKILL)
	writeFile(t, file, manifest)
	agent = s.node.start(s.command("exec %s", steps[0]))
	eventually(t, "the agent is back", func() bool { return strings.Contains(agent.log(), "running a folder") })
	if runs, _ := filepath.Glob(filepath.Join(s.dir, "*", "runtime", "*")); len(runs) != 1 || !strings.HasSuffix(runs[0], ".0") {
		t.Errorf("after a mistake and a restart, the runs are %q", runs)
	}

	writeFile(t, file, strings.Replace(manifest, "echo $WORD", "echo $WORD tock", 1))
	shows(`"phase": "Running"`, "F tick tock")
	testenv.Must(t, os.Remove(file))
	eventually(t, "nothing is left of the Pod", func() bool {
		left, _ := filepath.Glob(filepath.Join(s.dir, "state", "*", "*"))
		return len(left) == 0
	})
}

func TestSimulatedNodesRunAsTheManualSays(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	steps := manual(t, "Simulated nodes", "sh")
	agent := s.server.start(s.command("exec %s", steps[0]))
	eventually(t, "the nodes are registered", func() bool { return strings.Contains(agent.log(), "all simulated nodes are registered") })
	wantIn(t, s.sh(t, "%s", steps[1]), "condition met")
	s.sh(t, `kubectl run steady --image any --overrides '{"spec": {"nodeName": "simulated-0099"}}'`)
	s.await(t, "steady", ready)
	testenv.Must(t, agent.Process.Signal(syscall.SIGUSR1))
	s.await(t, "steady", ready, "restartCount: 1", "exitCode: 1")
	if code := agent.stop(syscall.SIGTERM); code != 0 {
		t.Errorf("the agent ended with %d", code)
	}
}
