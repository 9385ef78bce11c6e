//go:build linux

package etcdops

import (
	"archive/tar"
	"bytes"
	cryptorand "crypto/rand"
	"crypto/x509"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/keelson-io/keelson/internal/testenv"
)

// prepared runs all of init but the start.
func (b *bench) prepared(c Config) error {
	return b.Init(c, nil).Run(b.t.Context(), Selection{Skip: []string{"start"}})
}

func idleEtcd(t *testing.T) string { return script(t, claiming("3.6.1", "exit 1")) }

func TestTheConfigFileHasEverySettingAndServesAsInput(t *testing.T) {
	b := newBench(t)
	must(t, b.prepared(settings(t, "events", "007", idleEtcd(t))))
	first := b.loaded("events")
	read, err := ReadConfig(first.configFile())
	must(t, err)
	if read.Version != "3.6.1" || read.Service != "supervised" || read.SnapshotKeep != 7 || read.Member != "007" || read.Format != 1 {
		t.Fatalf("got %+v", read)
	}
	other := newBench(t)
	must(t, other.prepared(read))
	if got := other.loaded("events").Config; !reflect.DeepEqual(got, first.Config) {
		t.Fatalf("got %+v, want %+v", got, first.Config)
	}
}

func TestABadConfigFileIsRefusedWithItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"newField: 1\nformat: 2":                "has format 2",
		"name: a\nclientport: 1":                `:2: unknown field "clientport"`,
		"\ufeffname: a\r\npeerPort: 70000\r\n":  ":2: peerPort: must be from 1 to 65535",
		"name: ../a":                            ":1: name: an instance's name",
		"member: a,b=c":                         ":1: member:",
		"address: 0.0.0.0":                      ":1: address: must be one IP address",
		"version: 3.6":                          ":1: version: must have three numbers",
		"version: 3.4.9":                        ":1: version: must be 3.5.0 or",
		"binary: \"/a\\nExecStartPre=/b\"":      ":1: binary: must be an absolute path",
		"releaseURL: http://example.com":        ":1: releaseURL: must be an https",
		"snapshotEvery: 5":                      ":1: snapshotEvery: must be off, or",
		"etcdArgs: [--client-cert-auth=false]":  "--client-cert-auth is for keelson etcd to decide",
		"etcdArgs: [-data-dir=/elsewhere]":      "must have the form --FLAG",
		"{clientPort: 2379, peerPort: 2379}":    "must differ",
		"extraNames: [good.example, bad:2379]":  "without ports",
		"service: upstart\nsnapshotEvery: off ": "must be systemd or supervised",
	} {
		path := filepath.Join(t.TempDir(), "config.yaml")
		must(t, os.WriteFile(path, []byte(text), 0o600))
		_, err := ReadConfig(path)
		wantError(t, err, want)
	}
}

func TestAnAddressIsChosenOnlyIfThereIsNoChoice(t *testing.T) {
	network := func(ip string) net.Addr { return &net.IPNet{IP: net.ParseIP(ip)} }
	addresses := []net.Addr{network("127.0.0.1"), network("fe80::1"), network("192.0.2.1")}
	if got, err := onlyAddress(addresses); got != "192.0.2.1" {
		t.Fatal(got, err)
	}
	_, err := onlyAddress(append(addresses, network("192.0.2.2")))
	wantError(t, err, "--address; it has 192.0.2.1, 192.0.2.2")
}

func TestCollisionsAreRefusedBeforeAnythingChanges(t *testing.T) {
	b, etcd := newBench(t), idleEtcd(t)
	main := settings(t, "", "m", etcd)
	must(t, b.prepared(main))
	must(t, os.MkdirAll(b.instance("orphan").dataDir(), 0o700))
	busy, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer busy.Close()
	before := b.files()
	for want, c := range map[string]Config{
		`belongs to the instance "main"`:  {Name: "events", PeerPort: main.ClientPort},
		"address already in use":          {Name: "events", ClientPort: busy.Addr().(*net.TCPAddr).Port},
		`"main" exists, and its clientPo`: {Name: "main"},
		`the name "orphan" is taken`:      {Name: "orphan"},
		"is etcd 3.6.1, not 3.6.2":        {Name: "events", Version: "v3.6.2"},
		"is not etcd":                     {Name: "events", Binary: script(t, "#!/bin/sh\n")},
		"a reset would remove":            {Name: "events", SnapshotDir: b.instance("main").state("snapshots")},
	} {
		wantError(t, b.prepared(c.Over(settings(t, "", "m", etcd))), want)
		if after := b.files(); !slices.Equal(before, after) {
			t.Fatalf("%s: the files went from %q to %q", want, before, after)
		}
	}
}

func TestPhasesCanBePreviewedAndRunOneByOne(t *testing.T) {
	b := newBench(t)
	c := settings(t, "", "m", idleEtcd(t))
	run := func(s Selection) error { return b.Init(c, nil).Run(t.Context(), s) }
	must(t, run(Selection{DryRun: true, Skip: []string{"certs"}}))
	if said := b.said.String(); exists(b.Root) || !strings.Contains(said, "[start] would start") || strings.Contains(said, "[certs]") {
		t.Fatalf("the dry run made %q, and said:\n%s", b.files(), said)
	}
	wantError(t, run(Selection{Skip: []string{"cert"}}), `no phase "cert"; the phases are config, binary, certs, service, start`)
	wantError(t, run(Selection{Only: []string{"certs"}}), "run the phase config first")
	must(t, run(Selection{Only: []string{"config"}}))
	if files := b.files(); len(files) != 1 {
		t.Fatalf("got %q, want only the config file", files)
	}
	must(t, run(Selection{Only: []string{"certs"}}))
	authority := b.authorityOf("main")
	// This etcd does not start. What the earlier runs did is not this one's to undo.
	wantError(t, run(Selection{}), "phase start")
	if !b.authorityOf("main").pair.Leaf.Equal(authority.pair.Leaf) {
		t.Fatal("the CA was replaced")
	}
}

func TestAnArchiveIsVerifiedCachedAndCopied(t *testing.T) {
	b := newBench(t)
	server := serveReleases(t, map[string]string{"3.6.1": claiming("3.6.1", "true"), "3.6.2": claiming("3.6.1", "true")})
	from := func(name, version string) Config {
		return Config{Version: version, ReleaseURL: server.url}.Over(settings(t, name, "m", ""))
	}
	server.corrupt.Store(true)
	wantError(t, b.prepared(from("a", "3.6.1")), "does not have the checksum")
	server.corrupt.Store(false)
	wantError(t, b.prepared(from("a", "3.6.2")), "is etcd 3.6.1, not 3.6.2")
	wantError(t, b.prepared(from("a", "3.6.3")), "the answer is 404")
	b.wantNoFiles()

	server.downloads.Store(0)
	must(t, b.prepared(from("a", "3.6.1")))
	must(t, b.prepared(from("b", "3.6.1")))
	if n := server.downloads.Load(); n != 1 {
		t.Fatalf("the archive was downloaded %d times", n)
	}
	cached := filepath.Join(b.cacheDir(), "v3.6.1", archiveName("3.6.1"))
	must(t, os.WriteFile(cached, pack(regular("etcd", claiming("3.6.1", "false"))), 0o600))
	wantError(t, b.prepared(from("c", "3.6.1")), "does not have the checksum")
	// Without the list, it is an archive that was put there by hand.
	must(t, os.Remove(filepath.Join(filepath.Dir(cached), sumsFile)))
	must(t, b.prepared(Config{Version: "3.6.1"}.Over(settings(t, "c", "m", ""))))

	must(t, os.RemoveAll(b.cacheDir()))
	b.do(b.Reset("a"))
	b.do(b.Reset("c"))
	_, err := b.versionOf(t.Context(), b.loaded("b").program("etcd"), "3.6.1")
	must(t, err)
	b.do(b.Reset("b"))
	b.wantNoFiles()
}

func TestADownloadHasLimits(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/loop":
			http.Redirect(w, r, "/loop", http.StatusFound)
		case "/stall":
			<-r.Context().Done()
		default:
			_, _ = w.Write(make([]byte, 2<<20))
		}
	}))
	defer server.Close()
	m := &Machine{Timeout: time.Minute}
	wantError(t, m.download(t.Context(), server.URL+"/loop", new(bytes.Buffer), 1<<20), "redirects too often")
	wantError(t, m.download(t.Context(), server.URL+"/large", new(bytes.Buffer), 1<<20), "more than 1 MiB")
	m.Timeout = 10 * time.Millisecond
	wantError(t, m.download(t.Context(), server.URL+"/stall", new(bytes.Buffer), 1<<20), "nothing arrived")
}

func badArchives() map[string][]byte {
	good := pack(regular("d/etcd", "program"))
	return map[string][]byte{
		"no program named etcd": pack(regular("../etcd", "x"), regular("/etcd", "x"), regular("a/b/etcd", "x"),
			entry{header: tar.Header{Name: "d/etcd", Typeflag: tar.TypeSymlink, Linkname: "../other"}}),
		"more than 1024 MiB":      pack(entry{header: tar.Header{Name: "d/etcd", Typeflag: tar.TypeReg, Size: 1 << 40}}),
		"more than 10000 entries": pack(slices.Repeat([]entry{regular("d/doc", "")}, maxEntries+1)...),
		"file exists":             pack(regular("a/etcd", "x"), regular("b/etcd", "y")),
		"damaged":                 good[:len(good)-3],
		"no .tar.gz":              []byte("<html>not found</html>"),
	}
}

func TestABadArchiveIsRefused(t *testing.T) {
	for want, archive := range badArchives() {
		wantError(t, unpack(bytes.NewReader(archive), t.TempDir()), want)
	}
}

func FuzzUnpackWritesOnlyEtcdsPrograms(f *testing.F) {
	for _, archive := range badArchives() {
		f.Add(archive)
	}
	f.Fuzz(func(t *testing.T, archive []byte) {
		b := &bench{Machine: &Machine{Root: t.TempDir()}}
		dir := filepath.Join(b.Root, "a/b")
		must(t, os.MkdirAll(dir, 0o700))
		_ = unpack(bytes.NewReader(archive), dir)
		for _, file := range b.files() {
			info, err := os.Lstat(b.Root + file)
			if err != nil || !info.Mode().IsRegular() || !slices.Contains([]string{"/a/b/etcd", "/a/b/etcdutl", "/a/b/etcdctl"}, file) {
				t.Errorf("it wrote %s", file)
			}
		}
	})
}

func FuzzAnEndpointIsOneHostAndPort(f *testing.F) {
	for _, seed := range strings.Split("a.example https://127.0.0.1:1/ [::1] ::1 [::1]:5 http://a:1 a:1,b:2 a:0 u@a:1/x ", " ") {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if url, err := parseEndpoint(text); err == nil {
			if again, _ := parseEndpoint(url); again != url || strings.ContainsAny(strings.TrimPrefix(url, "https://"), "/@, ") {
				t.Errorf("%q became %q, and then %q", text, url, again)
			}
		}
	})
}

func TestUnitsPassSystemdsOwnCheck(t *testing.T) {
	analyze := testenv.Program(t, "systemd-analyze")
	b := newBench(t)
	etcd := filepath.Join(t.TempDir(), "my $etcd %i")
	must(t, os.Rename(idleEtcd(t), etcd))
	c := Config{Service: "systemd", SnapshotEvery: "6h"}.Over(settings(t, "events", "m", etcd))
	wantError(t, b.try(b.Init(c, nil)), "no systemd reads the units")
	b.wantNoFiles()
	must(t, b.prepared(c))
	units, err := os.ReadDir(b.unitDir())
	must(t, err)
	// systemd-analyze has a syntax of its own for the paths of units.
	plain := t.TempDir()
	must(t, os.CopyFS(plain, os.DirFS(b.unitDir())))
	verify := exec.Command(analyze, "verify", "--man=no")
	for _, unit := range units {
		verify.Args = append(verify.Args, filepath.Join(plain, unit.Name()))
	}
	if out, err := verify.CombinedOutput(); err != nil || bytes.Contains(out, []byte("keelson")) || len(units) != 7 {
		t.Fatalf("of %d units it says: %v\n%s", len(units), err, out)
	}
	for unit, want := range map[string]string{
		"service":        `/a 'b' \"c\" $$HOME %%n #&+@?\\/var/lib/keelson/etcd/events/data" \`,
		"snapshot.timer": "OnActiveSec=600\nOnUnitActiveSec=21600\n",
	} {
		if text, _ := os.ReadFile(filepath.Join(plain, "keelson-etcd-events."+unit)); !strings.Contains(string(text), want) {
			t.Errorf("%s lacks %s:\n%s", unit, want, text)
		}
	}
}

// No test may touch the machine's own systemd, so this one only holds what it would be told.
func TestSystemdIsToldOfEachChange(t *testing.T) {
	b, calls := newBench(t), filepath.Join(t.TempDir(), "calls")
	b.Systemctl = script(t, "#!/bin/sh\n[ $1 = is-active ] && exit 3\necho \"$*\" >>'"+calls+"'\n")
	wantError(t, b.try(b.Init(settings(t, "a", "m", idleEtcd(t)), nil)), "etcd has ended")
	b.wantNoFiles()
	got, err := os.ReadFile(calls)
	must(t, err)
	const want = "daemon-reload\ndaemon-reload\nenable --now U.service\nstatus --no-pager --full U.service\n" +
		"stop U.service\ndisable U.service\nstop U.service\nstop U.certs.timer\nstop U.certs.service\n" +
		"stop U.status.timer\nstop U.status.service\ndaemon-reload\n"
	if string(got) != strings.ReplaceAll(want, "U", "keelson-etcd-a") {
		t.Fatalf("got\n%s", got)
	}
}

func TestAShellReadsBackAnyPath(t *testing.T) {
	sh, random := testenv.Program(t, "sh"), rand.New(rand.NewPCG(1, 2))
	var commands, want string
	for range 200 {
		path := make([]byte, random.IntN(12))
		for n := range path {
			const alphabet = "a '\"\\$`;&|()#*~!\n"
			path[n] = alphabet[random.IntN(len(alphabet))]
		}
		commands += Connection{Key: string(path)}.Shell() + `printf '<%s>' "$ETCDCTL_KEY"` + "\n"
		want += "<" + string(path) + ">"
	}
	shell := exec.Command(sh)
	shell.Stdin, shell.Dir = strings.NewReader(commands), t.TempDir()
	if got, err := shell.CombinedOutput(); string(got) != want {
		t.Fatalf("got %q (%v), want %q", got, err, want)
	}
}

func TestCertificatesAreCheckedAndRenewedWhenDue(t *testing.T) {
	b := newBench(t)
	must(t, b.prepared(settings(t, "", "m", idleEtcd(t))))
	i, a := b.loaded("main"), b.authorityOf("main")
	for name, left := range map[string]time.Duration{"server": -time.Minute, "peer": 10 * day} {
		key, err := ensureKey(i.pki(name + ".key"))
		must(t, err)
		old := &x509.Certificate{NotAfter: time.Now().Add(left)}
		der, err := x509.CreateCertificate(cryptorand.Reader, old, a.pair.Leaf, key.Public(), a.pair.PrivateKey)
		must(t, err)
		must(t, writePublic(i.pki(name+".crt"), certificatePEM(der)))
	}
	wantProblems := func(want ...string) {
		t.Helper()
		certificates, err := b.Certificates("main")
		if !slices.EqualFunc(certificates, want, func(c Certificate, problem string) bool { return c.Problem == problem }) {
			t.Fatalf("got %v (%v), want %q", certificates, err, want)
		}
	}
	wantProblems("", "has expired", "expires within 30 days", "")
	b.said.Reset()
	b.do(b.RenewCertificates("main", true))
	wantProblems("", "", "", "")
	if strings.Contains(b.said.String(), "client.crt") {
		t.Fatal("a certificate that was not due was renewed")
	}
	for _, secret := range []string{authorityFile, "server.key", "peer.key", "client.key"} {
		if info, err := os.Stat(i.pki(secret)); err != nil || info.Mode() != 0o600 {
			t.Errorf("%s: %v, %v", secret, info, err)
		}
	}
}

func TestRetentionRemovesOnlyTheInstancesOldSnapshots(t *testing.T) {
	i := newBench(t).instance("a")
	i.SnapshotDir, i.SnapshotKeep = t.TempDir(), 2
	kept := []string{"a-20200102T000000.000Z.db", "a-20200103T000000.000Z.db", ".a-" + stamp() + ".db.partial-1",
		"a-b-20190101T000000.000Z.db", "a-mine.db", "a-20190101T000000.000Z.db.gz"}
	for _, name := range append([]string{"a-20200101T000000.000Z.db", ".a-20200104T000000.000Z.db.partial-1"}, kept...) {
		must(t, os.WriteFile(filepath.Join(i.SnapshotDir, name), nil, 0o600))
	}
	must(t, i.pruneSnapshots())
	entries, _ := os.ReadDir(i.SnapshotDir)
	if slices.Sort(kept); !slices.EqualFunc(entries, kept, func(e os.DirEntry, name string) bool { return e.Name() == name }) {
		t.Fatalf("got %v, want %v", entries, kept)
	}
}
