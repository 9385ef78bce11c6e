//go:build scenario && linux

package etcdops

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/keelson-io/keelson/internal/launch"
)

const join = "join 10.0.0.1:2379 --address 10.0.0.2 --authority authority.pem"

func TestNoAcknowledgedWriteIsLostInTheLifeOfACluster(t *testing.T) {
	s := newSite(t)
	m1, m2, m3, m4 := s.machine("m1"), s.machine("m2"), s.machine("m3"), s.machine("m4")

	t.Log("Three members, and an instance for events")
	m1.manual("init --address 10.0.0.1 --snapshot-every 6h")
	s.first = m1.members()[0].Endpoint
	must(t, os.Link(m1.pki("authority.pem"), filepath.Join(s.work, "authority.pem")))
	m2.manual(join)
	m1.manual("init --name events --address 10.0.0.1 --client-port 2381 --peer-port 2382")
	m3.manual(join)
	m3.manual("status")
	if list := m1.manual("list"); !strings.Contains(list, "\nevents ") || !strings.Contains(list, "\nmain ") {
		t.Fatal("an instance is not listed")
	}
	must(t, os.RemoveAll(filepath.Join(m1.root, "var/cache")))

	// Keelson starts with a certificate that will have expired when it must connect again.
	stores := []string{"--storage", m1.storage("main"), "--storage-for", "events=" + m1.storage("events")}
	expiry := time.Now().Add(20 * time.Second)
	m1.expireClient(expiry)
	server, err := launch.Keelson(t.Context(), s.keelson, t.TempDir(), stores...)
	must(t, err)
	defer server.Kill()
	main, stopMain := startLoad(t, server.Config, "configmaps", "ConfigMap", 3)
	events, stopEvents := startLoad(t, server.Config, "events", "Event", 1)
	main.wantProgress()

	t.Log("Renew the certificates")
	m1.refuses("certs check", "expires within 30 days")
	for _, m := range []*machine{m1, m2, m3} {
		m.manual("certs renew")
		m.manual("certs check")
	}

	t.Log("Replace a dead member")
	m3.manual("stop")
	if !strings.Contains(m3.run("recover --yes"), "nothing to recover") {
		t.Fatal("a member that is down did not find the others")
	}
	m2.refuses("reset --yes", "would have no quorum")
	m2.refuses("defrag", "m3 is not healthy")
	m2.manual("member remove m3")
	m3.refuses("reset", "Add --yes")
	m3.manual("reset", "--yes")
	m3.wantBare()
	m4.manual(join)
	m1.wantMembers("m1 m2 m4")
	main.wantProgress()

	t.Log("Break a join half-way: by an interrupt, which it undoes, and by a kill, which a reset undoes")
	breakJoin(m3, m1, syscall.SIGINT)
	m1.wantMembers("m1 m2 m4")
	m3.wantBare()
	breakJoin(m3, m1, syscall.SIGKILL)
	m1.wantMembers("? m1 m2 m4")
	m3.run("reset --yes")
	m1.wantMembers("m1 m2 m4")
	m3.wantBare()

	t.Log("Upkeep")
	m1.manual("join --list-phases")
	m1.manual("defrag --dry-run")
	followers, leader, _ := strings.Cut(m1.manual("defrag"), "[leader]")
	if strings.Count(followers, " KiB") != 2 || strings.Count(leader, " KiB") != 1 {
		t.Fatal("not two followers, and then the leader")
	}
	m2.manual("upgrade --version 3.6.17")
	m1.run("upgrade", "--binary="+filepath.Join(m4.root, "var/lib/keelson/etcd/main/bin", s.version, "etcd"))
	m1.run("upgrade --version 3.6.17")
	m1.manual("snapshot save")
	m1.manual("snapshot save --only-phases prune")
	main.wantProgress()
	main.wantKept(server.Config, main.written())

	t.Log("Lose the quorum, and restore")
	saved := main.written()
	m1.manual("snapshot save before.db")
	main.wantProgress()
	main.wantProgress()
	late := main.written()
	late = late[len(late)-1:]
	m1.refuses("snapshot restore before.db --yes", "other members still run")
	m2.run("stop")
	m4.run("stop")
	m1.wantMembers("m1? m2? m4?")
	m1.refuses("status", "no quorum")
	time.Sleep(time.Until(expiry))
	lost := len(main.written())
	m1.manual("snapshot restore before.db --yes")
	events.wantProgress()
	main.wantProgress()
	if len(main.missing(server.Config, late)) == 0 {
		t.Fatal("Keelson still shows a write from after the snapshot")
	}

	t.Log("Grow again, and let a live member leave")
	for _, m := range []*machine{m2, m4} {
		m.manual("reset --skip-phases leave --yes")
	}
	m2.run(join)
	m1.wantMembers("m1 m2")
	main.wantProgress()
	m2.run("reset --yes")
	m1.wantMembers("m1")
	m1.manual("recover --yes")
	m1.run("stop")
	m1.manual("start")
	main.wantProgress()
	stopMain()
	stopEvents()

	// This server has nothing but what is in etcd.
	server.Kill()
	fresh, err := launch.Keelson(t.Context(), s.keelson, t.TempDir(), stores...)
	must(t, err)
	defer fresh.Kill()
	main.wantKept(fresh.Config, slices.Concat(saved, main.written()[lost:]))
	events.wantKept(fresh.Config, events.written())
	fresh.Kill()

	m1.refuses("reset --name events", "the last copy")
	m1.run("reset --name events --yes")
	m1.wantMembers("m1")
	m1.run("reset --yes")
	for _, m := range []*machine{m1, m2, m4} {
		m.wantBare()
	}
	for line, unrun := range s.unrun {
		if unrun {
			t.Errorf("the manual's %q was not run", line)
		}
	}
}

// breakJoin signals a join once the cluster has its learner. Its etcd never serves, so it cannot end first.
func breakJoin(m, witness *machine, signal syscall.Signal) {
	stuck := filepath.Join(m.t.TempDir(), "etcd")
	text := "#!/bin/sh\n[ \"$1\" = --version ] && echo 'etcd Version: " + m.version + "' || exec sleep 600\n"
	must(m.t, os.WriteFile(stuck, []byte(text), 0o755))
	command := m.command(join, "--binary", stuck)
	must(m.t, command.Start())
	defer func() { _ = command.Process.Kill() }()
	witness.wantMembers("? m1 m2 m4")
	if signal == syscall.SIGKILL {
		// The reset is to find a service too.
		eventually(m.t, func() error {
			_, err := os.Stat(filepath.Join(m.root, "var/lib/keelson/etcd/main/control"))
			return err
		})
	}
	must(m.t, command.Process.Signal(signal))
	if command.Wait() == nil {
		m.t.Fatal("the join has succeeded")
	}
}
