//go:build scenario && linux

package agent

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/keelson-io/keelson/internal/testenv"
)

const serverIP, routerIP, nodeIP = "203.0.113.10", "203.0.113.1", "192.168.7.2"

// machine is a network namespace with no name, which ends with the test.
type machine struct {
	t         *testing.T
	namespace *os.File
}

func newMachine(t *testing.T) *machine {
	if os.Geteuid() != 0 {
		testenv.Missing(t, "root, to make network namespaces")
	}
	testenv.Program(t, "ip")
	testenv.Program(t, "nft")
	m := &machine{t: t}
	testenv.Must(t, onThread(func() error { return unix.Unshare(unix.CLONE_NEWNET) }, func() (err error) {
		m.namespace, err = os.Open("/proc/thread-self/ns/net")
		return err
	}))
	t.Cleanup(func() {
		m.killAll()
		_ = m.namespace.Close()
	})
	m.sh("ip link set lo up")
	return m
}

// onThread moves the calling thread to another network for one piece of work.
func onThread(enter, work func() error) error {
	runtime.LockOSThread()
	home, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return err
	}
	defer home.Close()
	if err = enter(); err == nil {
		err = work()
	}
	if unix.Setns(int(home.Fd()), unix.CLONE_NEWNET) == nil {
		runtime.UnlockOSThread()
	}
	return err
}

func (m *machine) within(work func() error) error {
	return onThread(func() error { return unix.Setns(int(m.namespace.Fd()), unix.CLONE_NEWNET) }, work)
}

// killAll ends what runs in the namespace, all of which the test has started. Pods outlive their agent.
func (m *machine) killAll() {
	own, _ := m.namespace.Stat()
	links, _ := filepath.Glob("/proc/[0-9]*/ns/net")
	for _, link := range links {
		pid, _ := strconv.Atoi(strings.Split(link, "/")[2])
		if other, err := os.Stat(link); err == nil && os.SameFile(own, other) && pid != os.Getpid() {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}
}

func (m *machine) dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	err = m.within(func() (err error) {
		conn, err = new(net.Dialer).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

func (m *machine) run(command *exec.Cmd) (string, error) {
	var output strings.Builder
	command.Stdout, command.Stderr = &output, &output
	err := m.within(command.Start)
	if err == nil {
		err = command.Wait()
	}
	return output.String(), err
}

func (m *machine) sh(format string, args ...any) {
	m.t.Helper()
	script := fmt.Sprintf(format, args...)
	if output, err := m.run(exec.Command("sh", "-ec", script)); err != nil {
		m.t.Fatalf("%s\nfailed: %v\n%s", script, err, output)
	}
}

// daemon is a program that runs until it is stopped, or the test ends.
type daemon struct {
	*exec.Cmd
	logFile string
}

func (m *machine) start(command *exec.Cmd) *daemon {
	m.t.Helper()
	log, err := os.CreateTemp(m.t.TempDir(), "log")
	testenv.Must(m.t, err)
	defer log.Close()
	d := &daemon{command, log.Name()}
	command.Stdout, command.Stderr = log, log
	testenv.Must(m.t, m.within(command.Start))
	m.t.Cleanup(func() {
		if d.stop(syscall.SIGKILL); m.t.Failed() {
			text := d.log()
			m.t.Logf("%s ends with:\n%s", command, text[max(0, len(text)-3000):])
		}
	})
	return d
}

func (d *daemon) log() string {
	text, _ := os.ReadFile(d.logFile)
	return string(text)
}

// stop returns the exit status.
func (d *daemon) stop(signal syscall.Signal) int {
	_ = d.Process.Signal(signal)
	_ = d.Wait()
	return d.ProcessState.ExitCode()
}

// network is a server's machine, and a node's behind a router with NAT. The router forwards nothing inwards but
// answers, and the node drops all else once more.
type network struct{ server, router, node *machine }

func newNetwork(t *testing.T) network {
	n := network{newMachine(t), newMachine(t), newMachine(t)}
	at := func(m *machine) string { return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), m.namespace.Fd()) }
	n.router.sh(`
		ip link add wan type veth peer name eth0 netns %s; ip address add %s/24 dev wan; ip link set wan up
		ip link add lan type veth peer name eth0 netns %s; ip address add 192.168.7.1/24 dev lan; ip link set lan up
		echo 1 >/proc/sys/net/ipv4/ip_forward
		nft 'table ip router {
			chain nat { type nat hook postrouting priority srcnat; oifname wan masquerade; }
			chain cut { type filter hook forward priority -1; }
			chain forward { type filter hook forward priority 0; policy drop; iifname lan accept; ct state established accept; }
		}'`, at(n.server), routerIP, at(n.node))
	// The server even has a route to the node, so only the rules stand in the way.
	n.server.sh(`ip address add %s/24 dev eth0; ip link set eth0 up; ip route add default via %s`, serverIP, routerIP)
	n.node.sh(`
		ip address add %s/24 dev eth0; ip link set eth0 up; ip route add default via 192.168.7.1
		nft 'table inet node { chain input { type filter hook input priority 0; iifname eth0 ct state != established drop; }; }'`, nodeIP)
	return n
}

// cut drops every packet, and tells neither end.
func (n network) cut()  { n.router.sh("nft add rule ip router cut drop") }
func (n network) heal() { n.router.sh("nft flush chain ip router cut") }
