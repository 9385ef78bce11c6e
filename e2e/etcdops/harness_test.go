//go:build scenario && linux

package etcdops

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	ops "github.com/keelson-io/keelson/internal/etcdops"
	"github.com/keelson-io/keelson/internal/launch"
	"github.com/keelson-io/keelson/internal/testenv"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, step func() error) {
	t.Helper()
	deadline := time.Now().Add(2 * time.Minute)
	for err := step(); err != nil; err = step() {
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// site is what the machines share: the programs, a server of releases, and the folder in which commands are typed.
type site struct {
	t                                *testing.T
	keelson, version, releases, work string
	// unrun holds the manual's commands, and whether each is yet to be run.
	unrun map[string]bool
	// first is the endpoint that stands for the manual's.
	first string
}

func newSite(t *testing.T) *site {
	s := &site{t: t, work: t.TempDir(), unrun: map[string]bool{}}
	out, err := exec.Command(testenv.Program(t, "etcd"), "--version").Output()
	must(t, err)
	s.version = strings.Fields(string(out))[2]
	s.serveRelease()
	s.keelson, err = launch.Build(t.Context(), t.TempDir())
	must(t, err)
	manual, err := os.ReadFile("../../docs/etcd.md")
	must(t, err)
	for _, found := range regexp.MustCompile(`(?m)^keelson etcd (.*)$`).FindAllStringSubmatch(string(manual), -1) {
		s.unrun[found[1]] = true
	}
	return s
}

func (s *site) serveRelease() {
	name := fmt.Sprintf("etcd-v%s-linux-%s", s.version, runtime.GOARCH)
	var archive bytes.Buffer
	zipped, _ := gzip.NewWriterLevel(&archive, gzip.NoCompression)
	packed := tar.NewWriter(zipped)
	for _, program := range []string{"etcd", "etcdutl"} {
		content, err := os.ReadFile(testenv.Program(s.t, program))
		must(s.t, err)
		must(s.t, packed.WriteHeader(&tar.Header{Name: name + "/" + program, Size: int64(len(content)), Mode: 0o755}))
		_, err = packed.Write(content)
		must(s.t, err)
	}
	must(s.t, packed.Close())
	must(s.t, zipped.Close())
	routes := http.NewServeMux()
	for file, content := range map[string][]byte{
		name + ".tar.gz": archive.Bytes(), "SHA256SUMS": fmt.Appendf(nil, "%x  %s.tar.gz\n", sha256.Sum256(archive.Bytes()), name),
	} {
		routes.HandleFunc("/v"+s.version+"/"+file, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(content) })
	}
	server := httptest.NewServer(routes)
	s.t.Cleanup(server.Close)
	s.releases = server.URL
}

// machine is a root of its own.
type machine struct {
	*site
	name, root string
}

func (s *site) machine(name string) *machine {
	m := &machine{s, name, filepath.Join(s.t.TempDir(), "the machine's root")}
	s.t.Cleanup(func() {
		for _, instance := range []string{"main", "events"} {
			_ = m.command("stop --name " + instance).Run()
		}
	})
	return m
}

// command keeps a line on loopback and under the machine's root. Flags that come later win.
func (m *machine) command(line string, more ...string) *exec.Cmd {
	args := strings.Fields(strings.NewReplacer("10.0.0.1:2379", m.first, ops.DefaultVersion, m.version).Replace(line))
	if args[0] == "init" || args[0] == "join" {
		args = append(args, "--member", m.name, "--address", "127.0.0.1", "--version", m.version, "--release-url", m.releases)
		for _, flag := range []string{"--client-port", "--peer-port"} {
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			must(m.t, err)
			defer listener.Close()
			args = append(args, flag, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
		}
	}
	command := exec.Command(m.keelson, slices.Concat([]string{"etcd", "--root=" + m.root}, args, more)...)
	command.Dir = m.work
	return command
}

func (m *machine) try(line string, more ...string) (string, error) {
	m.t.Helper()
	began := time.Now()
	out, err := m.command(line, more...).CombinedOutput()
	m.t.Logf("%s$ keelson etcd %s (%.1f s)\n%s", m.name, line, time.Since(began).Seconds(), out)
	return string(out), err
}

func (m *machine) run(line string, more ...string) string {
	m.t.Helper()
	out, err := m.try(line, more...)
	must(m.t, err)
	return out
}

// manual runs a line that the manual has.
func (m *machine) manual(line string, more ...string) string {
	m.t.Helper()
	if _, found := m.unrun[line]; !found {
		m.t.Fatalf("the manual has no %q", line)
	}
	m.unrun[line] = false
	return m.run(line, more...)
}

func (m *machine) refuses(line, why string) {
	m.t.Helper()
	if out, err := m.try(line); err == nil || !strings.Contains(out, why) {
		m.t.Fatalf("got %v, want a failure with %q", err, why)
	}
}

func (m *machine) members() (members []ops.Member) {
	out, _ := m.command("status -o json").Output()
	_ = json.Unmarshal(out, &members)
	return members
}

// wantMembers marks those that are not healthy with a question mark.
func (m *machine) wantMembers(want string) {
	m.t.Helper()
	eventually(m.t, func() error {
		var got []string
		for _, member := range m.members() {
			got = append(got, member.Name+map[bool]string{false: "?"}[member.Healthy])
		}
		if slices.Sort(got); strings.Join(got, " ") != want {
			return fmt.Errorf("the members are %q, want %q", got, want)
		}
		return nil
	})
}

// storage is what a shell makes of "env".
func (m *machine) storage(instance string) string {
	out, err := exec.Command("sh", "-c", m.manual("env", "--name", instance)+`printf %s "$KEELSON_STORAGE"`).Output()
	must(m.t, err)
	return string(out)
}

func (m *machine) pki(file string) string {
	return filepath.Join(m.root, "etc/keelson/etcd/main/pki", file)
}

// expireClient makes the client certificate one that ends at a time.
func (m *machine) expireClient(at time.Time) {
	ca, err := tls.LoadX509KeyPair(m.pki("authority.pem"), m.pki("authority.pem"))
	must(m.t, err)
	client, err := tls.LoadX509KeyPair(m.pki("client.crt"), m.pki("client.key"))
	must(m.t, err)
	client.Leaf.NotAfter = at
	der, err := x509.CreateCertificate(rand.Reader, client.Leaf, ca.Leaf, client.Leaf.PublicKey, ca.PrivateKey)
	must(m.t, err)
	must(m.t, os.WriteFile(m.pki("client.crt"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600))
}

// wantBare allows only what a reset is to keep.
func (m *machine) wantBare() {
	m.t.Helper()
	must(m.t, fs.WalkDir(os.DirFS(m.root), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !regexp.MustCompile(`^var/(cache|backups)/|/\.lock$`).MatchString(path) {
			m.t.Errorf("%s still has %s", m.name, path)
		}
		return err
	}))
}
