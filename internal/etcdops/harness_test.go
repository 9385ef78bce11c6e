//go:build linux

package etcdops

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/keelson-io/keelson/internal/testenv"
)

// TestMain lets the test binary be the supervisor, as keelson is.
func TestMain(m *testing.M) {
	if len(os.Args) != 5 || os.Args[1] != "etcd" {
		os.Exit(m.Run())
	}
	machine := Machine{Root: strings.TrimPrefix(os.Args[4], "--root="), Timeout: time.Minute}
	if err := machine.Supervise(context.Background(), strings.TrimPrefix(os.Args[3], "--name=")); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Fatalf("got %v, want an error with %q", err, part)
	}
}

// bench is a machine in a temporary folder, whose name has what a shell, a URL or a unit would take for syntax.
type bench struct {
	*Machine
	t     *testing.T
	said  *bytes.Buffer
	asked []string
}

func newBench(t *testing.T) *bench {
	self, err := os.Executable()
	must(t, err)
	b := &bench{t: t, said: new(bytes.Buffer)}
	b.Machine = &Machine{
		Root: filepath.Join(t.TempDir(), `a 'b' "c" $HOME %n #&+@?\`), Keelson: self, Timeout: time.Minute, Out: b.said,
		Confirm: func(_ context.Context, loss string) error { b.asked = append(b.asked, loss); return nil },
	}
	t.Cleanup(func() {
		configs, _ := b.List()
		for _, c := range configs {
			b.Timeout = time.Minute
			must(t, supervised{b.instance(c.Name)}.stop(context.Background()))
		}
		if t.Failed() {
			t.Log(b.said)
		}
	})
	return b
}

func (b *bench) try(p *Plan) error { return p.Run(b.t.Context(), Selection{}) }

func (b *bench) do(p *Plan) {
	b.t.Helper()
	must(b.t, b.try(p))
}

func (b *bench) loaded(name string) *instance {
	i := b.instance(name)
	must(b.t, i.load())
	return i
}

func (b *bench) authorityOf(name string) *Authority {
	a, err := b.instance(name).authority()
	must(b.t, err)
	return a
}

// wantMembers compares the names of the members, those that are not healthy with a question mark.
func (b *bench) wantMembers(name, want string) {
	b.t.Helper()
	must(b.t, b.await(b.t.Context(), "the members "+want, func(ctx context.Context) error {
		members, err := b.Status(ctx, name)
		var got []string
		for _, m := range members {
			got = append(got, m.Name+map[bool]string{false: "?"}[m.Healthy])
		}
		return unless(strings.Join(got, " ") == want, fmt.Sprint(got, err))
	}))
}

// files lists what is under the root, but for the lock and the cache.
func (b *bench) files() (files []string) {
	_ = filepath.WalkDir(b.Root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && entry.Name() != ".lock" && !strings.HasPrefix(path, b.cacheDir()) {
			files = append(files, strings.TrimPrefix(path, b.Root))
		}
		return nil
	})
	return files
}

func (b *bench) wantNoFiles() {
	b.t.Helper()
	if files := b.files(); len(files) > 0 {
		b.t.Fatalf("these are left: %q", files)
	}
}

func (b *bench) client(name string) *clientv3.Client {
	c, err := b.loaded(name).connect()
	must(b.t, err)
	client, err := clientv3.New(clientv3.Config{Endpoints: c.seeds[:1], TLS: c.tls, Logger: zap.NewNop()})
	must(b.t, err)
	b.t.Cleanup(func() { _ = client.Close() })
	return client
}

// put writes the key k, and returns the revision.
func (b *bench) put(name, value string) int64 {
	b.t.Helper()
	client := b.client(name)
	defer client.Close()
	response, err := client.Put(b.t.Context(), "k", value)
	must(b.t, err)
	return response.Header.Revision
}

// wantValue reads the key k.
func (b *bench) wantValue(name, want string) {
	b.t.Helper()
	client := b.client(name)
	defer client.Close()
	response, err := client.Get(b.t.Context(), "k")
	must(b.t, err)
	if len(response.Kvs) != 1 || string(response.Kvs[0].Value) != want {
		b.t.Fatalf("got %v, want %q", response.Kvs, want)
	}
}

// settings has free ports, and short elections.
func settings(t *testing.T, name, member, binary string) Config {
	c := Config{
		Name: name, Member: member, Binary: binary, Address: "127.0.0.1", ReleaseURL: "http://127.0.0.1:1",
		EtcdArgs: []string{"--heartbeat-interval=30", "--election-timeout=300"},
	}
	for _, port := range []*int{&c.ClientPort, &c.PeerPort} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		defer listener.Close()
		*port = listener.Addr().(*net.TCPAddr).Port
	}
	return c
}

func realEtcd(t *testing.T) string { return testenv.Program(t, "etcd") }

// claiming is a program that says it is a version of etcd, and otherwise runs a command.
func claiming(version, command string) string {
	return fmt.Sprintf("#!/bin/sh\nif [ \"$1\" = --version ]; then echo 'etcd Version: %s'; else %s; fi\n", version, command)
}

// script must not be called from a parallel test: a file can't be run while a child that is just starting has it open.
func script(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "program")
	must(t, os.WriteFile(path, []byte(text), 0o755))
	return path
}

type entry struct {
	header  tar.Header
	content string
}

func regular(name, content string) entry {
	return entry{tar.Header{Name: name, Typeflag: tar.TypeReg, Size: int64(len(content))}, content}
}

func pack(entries ...entry) []byte {
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	packed := tar.NewWriter(zipped)
	for _, e := range entries {
		_ = packed.WriteHeader(&e.header)
		_, _ = packed.Write([]byte(e.content))
	}
	_ = packed.Close() // It complains of an entry that only claims a size.
	_ = zipped.Close()
	return archive.Bytes()
}

// releases serves archives by their version, and counts their downloads.
type releases struct {
	url       string
	downloads atomic.Int32
	// corrupt makes an archive differ from its checksum.
	corrupt atomic.Bool
}

func serveReleases(t *testing.T, programs map[string]string) *releases {
	r := new(releases)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		version := strings.TrimPrefix(path.Dir(request.URL.Path), "/v")
		archive := pack(regular("etcd-v"+version+"/etcd", programs[version]))
		switch file := path.Base(request.URL.Path); {
		case programs[version] == "":
			http.NotFound(w, request)
		case file == sumsFile:
			fmt.Fprintf(w, "%064d  other.zip\n%x  %s\n", 0, sha256.Sum256(archive), archiveName(version))
		case r.corrupt.Load():
			_, _ = w.Write(append(archive, 0))
		default:
			r.downloads.Add(1)
			_, _ = w.Write(archive)
		}
	}))
	t.Cleanup(server.Close)
	r.url = server.URL
	return r
}
