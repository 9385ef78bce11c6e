//go:build linux

package etcdops

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/keelson-io/keelson/internal/testenv"
	driver "github.com/keelson-io/keelson/storage/etcd"
)

// rosterOf has a member for each letter: the Leader, a Healthy one, one that is Down, or a learner (n).
func rosterOf(letters string) (r roster) {
	for n, letter := range letters {
		m := Member{Name: strconv.Itoa(n), PeerURL: strconv.Itoa(n), Leader: letter == 'L', Learner: letter == 'n'}
		if m.Healthy = letter == 'L' || letter == 'H'; letter != 'D' {
			m.Version = "3.6.1"
		}
		r = append(r, m)
	}
	return r
}

func TestAMemberMayGoOnlyIfTheRestHaveAQuorum(t *testing.T) {
	// The first member is the one to go.
	for letters, may := range map[string]bool{
		"HL": true, "HLH": true, "HLD": false, "DLH": true, "HLHD": true, "HLHDD": false, "nLHD": true, "HLDn": false, "HLHHD": true,
	} {
		if r := rosterOf(letters); (r.checkCanLose(r[0]) == nil) != may {
			t.Errorf("%s: got %v", letters, r.checkCanLose(r[0]))
		}
	}
}

func TestASnapshotComesFromAHealthyFollower(t *testing.T) {
	// The second member is this machine's.
	for letters, want := range map[string]string{"HHL": "1", "HLH": "0", "LDH": "2", "LnD": "0", "DLn": "1"} {
		if got := rosterOf(letters).snapshotSource("1").Name; got != want {
			t.Errorf("%s: got %s, want %s", letters, got, want)
		}
	}
}

func TestAnUpgradeSkipsNoMinorVersion(t *testing.T) {
	others := rosterOf("LD")
	must(t, errors.Join(checkStep("3.6.1", "3.7.0", others), checkStep("3.6.9", "3.6.1", others)))
	wantError(t, checkStep("3.5.30", "3.7.0", nil), "first upgrade every member to 3.6")
	wantError(t, checkStep("3.7.1", "3.8.0", others), "0 runs etcd 3.6.1, so 3.8.0 would skip")
	wantError(t, checkStep("3.7.1", "3.6.9", others), "downgrade")
}

func TestAnUpgradeChangesTheOwnerAndGoesBackIfItFails(t *testing.T) {
	b, etcd := newBench(t), realEtcd(t)
	b.do(b.Init(settings(t, "", "m", etcd), nil))
	b.put("main", "v")
	version := b.loaded("main").Version
	next := fmt.Sprintf("3.%d.0", minor(version)+1)
	server := serveReleases(t, map[string]string{version: claiming(version, "exec '"+etcd+`' "$@"`), next: claiming(next, "exit 1")})
	to := func(version string) *Plan { return b.Upgrade("main", Config{Version: version, ReleaseURL: server.url}) }

	wantError(t, b.try(to(fmt.Sprintf("3.%d.0", minor(version)+2))), "would skip a minor version")
	wantError(t, b.try(to(next)), "phase restart")
	b.wantValue("main", "v")
	if i := b.loaded("main"); i.Binary != etcd || i.Version != version {
		t.Fatalf("after the failure, it has %+v", i.Config)
	}
	b.do(to(version))
	b.do(to(version))
	b.wantValue("main", "v")
	i := b.loaded("main")
	copies, _ := os.ReadDir(i.state("bin"))
	snapshots, _ := os.ReadDir(i.SnapshotDir)
	if i.Binary != "" || len(copies) != 1 || len(snapshots) != 2 || !exists(etcd) {
		t.Fatalf("got the binary %q, the copies %v and the snapshots %v", i.Binary, copies, snapshots)
	}
	wantError(t, b.try(b.Restore("main", filepath.Join(i.SnapshotDir, snapshots[0].Name()))), "this needs etcdutl")
}

func TestAFailedInitLeavesNothing(t *testing.T) {
	t.Parallel()
	b, c := newBench(t), settings(t, "", "m", realEtcd(t))
	c.EtcdArgs = []string{"--election-timeout=1"}
	wantError(t, b.try(b.Init(c, nil)), "--election-timeout")
	b.wantNoFiles()
}

func TestOneMemberFromInitToReset(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	c := Config{SnapshotEvery: "1s", SnapshotKeep: 1}.Over(settings(t, "", "m", realEtcd(t)))
	b.do(b.Init(c, nil))
	b.put("main", "v")
	b.do(b.Init(Config{}, nil))
	i := b.loaded("main")

	connection, err := b.Connection(t.Context(), "main")
	must(t, err)
	log, err := driver.Open(t.Context(), connection.Storage+"&timeout=1m", driver.Options{})
	must(t, err)
	must(t, log.Close())

	// get returns the serial number of the certificate that answers.
	get := func(url, as string) (string, error) {
		config, err := b.authorityOf("main").clientTLS()
		must(t, err)
		if config.Certificates = nil; as != "" {
			pair, err := tls.LoadX509KeyPair(i.pki(as+".crt"), i.pki(as+".key"))
			must(t, err)
			config.Certificates = []tls.Certificate{pair}
		}
		response, err := (&http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}).Get(url + "/version")
		if err != nil {
			return "", err
		}
		return response.TLS.PeerCertificates[0].SerialNumber.String(), response.Body.Close()
	}
	b.do(b.RenewCertificates("main", false))
	renewed, err := i.readLeaf(b.authorityOf("main"), "server")
	must(t, err)
	for url, as := range map[string][2]string{i.clientURL(): {"client", ""}, i.peerURL(): {"peer", "client"}} {
		if serial, err := get(url, as[0]); serial != renewed.SerialNumber.String() {
			t.Errorf("%s does not show the renewed certificate: %v", url, err)
		}
		if _, err := get(url, as[1]); err == nil {
			t.Errorf("%s lets in the certificate %q", url, as[1])
		}
	}

	must(t, syscall.Kill(etcdPID(t, i), syscall.SIGKILL))
	b.wantMembers("main", "m")
	must(t, b.await(t.Context(), "the timer to replace a snapshot", func(ctx context.Context) error {
		return unless(strings.Contains(i.service().log(ctx), "removed main-"), "it has not")
	}))
	b.wantValue("main", "v")

	agree := b.Confirm
	b.Confirm = func(context.Context, string) error { return io.EOF }
	wantError(t, b.try(b.Reset("main")), "EOF")
	b.Confirm = agree
	wantError(t, b.Reset("main").Run(t.Context(), Selection{Only: []string{"remove"}}), "run the phase stop first")
	b.do(b.Reset("main"))
	b.do(b.Reset("main"))
	if len(b.asked) != 2 || !strings.Contains(b.asked[1], "default instance. This member has the last copy") {
		t.Errorf("it asked %q", b.asked)
	}
	if files := b.files(); len(files) == 0 || !strings.HasPrefix(files[0], "/var/backups/") || !exists(c.Binary) {
		t.Errorf("these are left: %q", files)
	}
	must(t, os.RemoveAll(i.SnapshotDir))
	b.wantNoFiles()
}

// etcdPID finds the process that the test has started on an instance's data.
func etcdPID(t *testing.T, i *instance) int {
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range paths {
		if args, _ := os.ReadFile(path); strings.Contains(string(args), "\x00--data-dir="+i.dataDir()+"\x00") {
			pid, err := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			must(t, err)
			return pid
		}
	}
	t.Fatal("etcd does not run")
	return 0
}

func TestAMemberThatHasLostItsDiskDoesNotStartEmpty(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	b.do(b.Init(settings(t, "", "m", realEtcd(t)), nil))
	b.do(b.Stop("main"))
	must(t, os.RemoveAll(b.instance("main").dataDir()))
	wantError(t, b.try(b.Start("main")), "ended")
	wantError(t, b.try(b.Init(Config{}, nil)), "has no data")
}

func TestARestoreGoesBackInDataAndForwardInRevisions(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	b.do(b.Init(settings(t, "", "m", filepath.Join(filepath.Dir(testenv.Program(t, "etcdutl")), "etcd")), nil))
	b.put("main", "saved")
	file := filepath.Join(t.TempDir(), "a.db")
	b.do(b.SaveSnapshot("main", file))
	wantError(t, b.try(b.SaveSnapshot("main", file)), "exists")
	text, err := os.ReadFile(file)
	must(t, err)
	must(t, os.WriteFile(file+".cut", text[:len(text)-4096], 0o600))
	wantError(t, b.try(b.Restore("main", file+".cut")), "damaged, cut short")
	for range 2 {
		last := b.put("main", "later")
		b.do(b.Restore("main", file))
		b.wantValue("main", "saved")
		if event := <-b.client("main").Watch(t.Context(), "k", clientv3.WithRev(last+1)); !errors.Is(event.Err(), rpctypes.ErrCompacted) {
			t.Fatalf("a watcher from before got %v", event.Err())
		}
	}
}

func TestDefragmentingMakesRoomInAFullCluster(t *testing.T) {
	t.Parallel()
	b, c := newBench(t), settings(t, "", "m", realEtcd(t))
	c.EtcdArgs = append(c.EtcdArgs, "--quota-backend-bytes=2000000")
	b.do(b.Init(c, nil))
	client, err := b.client("main"), error(nil)
	for err == nil {
		_, err = client.Put(t.Context(), "k", strings.Repeat("x", 200_000))
	}
	wantError(t, err, "space exceeded")
	deleted, err := client.Delete(t.Context(), "k")
	must(t, err)
	_, err = client.Compact(t.Context(), deleted.Header.Revision, clientv3.WithCompactPhysical())
	must(t, err)
	b.do(b.Defragment("main"))
	b.put("main", strings.Repeat("x", 200_000))
}

func TestTwoMembersThroughJoinsAndTheLossOfQuorum(t *testing.T) {
	t.Parallel()
	one, two := newBench(t), newBench(t)
	etcd := filepath.Join(filepath.Dir(testenv.Program(t, "etcdutl")), "etcd")
	one.do(one.Init(settings(t, "x", "one", etcd), nil))
	endpoint, authority := one.loaded("x").clientURL(), one.authorityOf("x")
	// Calls from this address leave from another, as on a machine that has several.
	c := Config{Address: "127.0.0.2"}.Over(settings(t, "x", "two", etcd))

	stranger, err := newAuthority("x")
	must(t, err)
	wantError(t, two.try(two.Join(endpoint, c, stranger)), "unknown authority")
	wantError(t, two.try(two.Join(endpoint, c, nil)), "give it with --authority")
	wantError(t, two.try(two.Join(endpoint, Config{Member: "one"}.Over(c), authority)), "has a member one")
	wantError(t, two.try(two.Join(endpoint, Config{Version: "3.99.0"}.Over(settings(t, "x", "two", "")), authority)), "give --version 3.")
	wantError(t, two.try(two.Join(endpoint, Config{EtcdArgs: []string{"--election-timeout=1"}}.Over(c), authority)), "phase start")
	two.wantNoFiles()
	one.wantMembers("x", "one")

	must(t, two.Join(endpoint, c, authority).Run(t.Context(), Selection{Skip: []string{"promote"}}))
	one.wantMembers("x", "one two?")
	for range 2 {
		two.do(two.Join(endpoint, Config{Name: "x"}, nil))
		one.wantMembers("x", "one two")
	}
	wantError(t, one.try(one.RemoveMember("x", "two")), "two is healthy")
	one.do(one.Recover("x"))
	one.wantMembers("x", "one two")

	// A member that has run no command since the other joined learns of it as it stops.
	must(t, os.Remove(one.loaded("x").state("endpoints")))
	one.do(one.Stop("x"))
	wantError(t, one.try(one.Recover("x")), "other members still run (two)")
	one.do(one.Start("x"))
	one.wantMembers("x", "one two")

	// This write hardly reaches the survivor's database. Its log has it, and does not yet say that it is committed.
	one.put("x", "last")
	for _, b := range []*bench{two, one} {
		must(t, syscall.Kill(etcdPID(t, b.loaded("x")), syscall.SIGKILL))
	}
	must(t, errors.Join(two.loaded("x").stop(t.Context()), one.loaded("x").stop(t.Context())))
	wantError(t, one.try(one.Reset("x")), "add --skip-phases leave")
	must(t, one.Reset("x").Run(t.Context(), Selection{Skip: []string{"leave"}}))
	two.do(two.Recover("x"))
	two.wantMembers("x", "two")
	two.wantValue("x", "last")
	if revision := two.put("x", "next"); revision < time.Now().Add(-time.Hour).UnixMicro() {
		t.Errorf("the revision is %d", revision)
	}
	if len(one.asked) != 1 || !strings.Contains(one.asked[0], "may be the last copy") || len(two.asked) != 1 {
		t.Errorf("they asked %q and %q", one.asked, two.asked)
	}
}
