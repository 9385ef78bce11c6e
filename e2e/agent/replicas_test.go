//go:build scenario && linux

package agent

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/keelson-io/keelson/internal/launch"
	"github.com/keelson-io/keelson/internal/testenv"
)

// newDatabase returns a URL with the server's socket file, which can be reached from any network namespace.
func newDatabase(t *testing.T) string {
	postgres, err := launch.StartPostgres(t.Context(), "fsync=off")
	testenv.Must(t, err)
	t.Cleanup(postgres.Close)
	url, err := postgres.NewDatabase(t.Context())
	testenv.Must(t, err)
	sockets, err := postgres.SQL(t.Context(), "postgres", "SHOW unix_socket_directories")
	testenv.Must(t, err)
	return url + "&host=" + sockets
}

// Each of the two is killed in turn, so it does not matter which has the agent's watch and tunnel.
func TestTheAgentGoesOnWithAnotherReplicaAndRestartsNoPod(t *testing.T) {
	t.Parallel()
	const spec = `containers: [{name: c, args: ["echo began | tee -a /shared/runs; exec sleep 1000"]}]`
	s, store := newEmptySite(t), newDatabase(t)
	first := s.serve(store, "server", 6443)
	second := s.serve(store, "second", 6444)
	s.turnTo(6443)
	s.join("process", "--server", serverAt(6444))
	s.create(t, "steady", spec)
	steady := s.await(t, "steady", ready)

	goesOnWith := func(port int) {
		s.turnTo(port)
		name := fmt.Sprint("after-", port)
		s.create(t, name, spec)
		s.await(t, name, ready)
		s.shows(t, "kubectl --server "+serverAt(port)+" logs steady", "began\n")
		s.await(t, "steady", ready, "restartCount: 0", steady.Status.ContainerStatuses[0].ContainerID)
	}
	second.stop(syscall.SIGKILL)
	goesOnWith(6443)
	s.serve(store, "second-again", 6444)
	first.stop(syscall.SIGKILL)
	goesOnWith(6444)

	if runs := s.read(steady, "runs"); runs != "began\n" {
		t.Errorf("the Pod says %q", runs)
	}
}
