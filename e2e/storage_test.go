package e2e

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/keelson-io/keelson/internal/launch"
	"github.com/keelson-io/keelson/internal/smalldisk"
)

// storeUser is a server on a data directory, and the writes that it has acknowledged.
type storeUser struct {
	*testing.T
	dir    string
	server *launch.Server
	client corev1client.ConfigMapInterface
	live   map[string]crashWrite
}

func newStoreUser(t *testing.T, dir string) *storeUser {
	u := &storeUser{T: t, dir: dir, live: map[string]crashWrite{}}
	u.start()
	return u
}

func (u *storeUser) must(err error) {
	u.Helper()
	if err != nil {
		u.Fatal(err)
	}
}

func (u *storeUser) start() {
	u.Helper()
	server, client := serve(u.T, u.dir)
	u.server, u.client = server, client.CoreV1().ConfigMaps("default")
}

func (u *storeUser) stop() {
	u.Helper()
	if status, err := u.server.Stop(); status != 0 || err != nil {
		u.Fatalf("got exit status %d and error %v; the log:\n%s", status, err, u.server.Log())
	}
}

// put creates or updates a ConfigMap of about this size.
func (u *storeUser) put(name string, size int) (err error) {
	current, exists := u.live[name]
	value := fmt.Sprint(name, " after ", current.revision)
	object := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Data:       map[string]string{"value": value, "padding": strings.Repeat("p", size)},
	}
	if exists {
		object, err = u.client.Update(u.Context(), object, metav1.UpdateOptions{})
	} else {
		object, err = u.client.Create(u.Context(), object, metav1.CreateOptions{})
	}
	if err == nil {
		u.live[name] = crashWriteOf(object)
	}
	return err
}

func (u *storeUser) wantNothingLost() {
	u.Helper()
	wantLive(u.T, u.client, u.live)
}

// wantRefusal starts a server that must fail, with one line that has all of these parts.
func (u *storeUser) wantRefusal(parts ...string) {
	u.Helper()
	path := built.Path(u.T)
	ctx, cancel := context.WithTimeout(u.Context(), time.Minute)
	defer cancel()
	command := exec.CommandContext(ctx, path, "serve", "--data-dir", u.dir, "--listen", "127.0.0.1:0")
	output, err := command.CombinedOutput()
	refused := command.ProcessState.ExitCode() == 1 && bytes.Count(output, []byte("\n")) == 1
	for _, part := range parts {
		if !refused || !bytes.Contains(output, []byte(part)) {
			u.Fatalf("got %v and %q, want exit status 1 and one line with %q", err, output, part)
		}
	}
}

func TestASecondServerIsRefusedAndTheFirstGoesOn(t *testing.T) {
	u := newStoreUser(t, t.TempDir())
	u.must(u.put("before", 10))
	u.wantRefusal(u.dir, fmt.Sprint("in use by process ", u.server.PIDs[0]), "--data-dir")
	_, err := os.Stat(u.server.Kubeconfig)
	u.must(err)
	u.must(u.put("after", 10))
	u.wantNothingLost()
}

func TestAStoreThatCannotBeTrustedIsRefusedAndLeftAsItWas(t *testing.T) {
	u := newStoreUser(t, t.TempDir())
	u.must(u.put("precious", 10))
	u.stop()
	path := filepath.Join(u.dir, "keelson.db")
	sound, err := os.ReadFile(path)
	u.must(err)
	const formatOffset = 60 // of user_version, in SQLite's header
	newer := bytes.Clone(sound)
	binary.BigEndian.PutUint32(newer[formatOffset:], 99)

	for _, test := range []struct {
		content []byte
		want    string
	}{
		{bytes.ReplaceAll(sound, []byte("precious after"), []byte("precioUs after")), "the file is damaged"},
		{sound[:len(sound)/2], "the file is damaged"},
		{nil, "the file is damaged"},
		{[]byte("a shopping list\n"), "not a Keelson store"},
		{newer, "it has format 99"},
	} {
		u.must(os.WriteFile(path, test.content, 0o600))
		u.wantRefusal(path, test.want)
		after, err := os.ReadFile(path)
		if u.must(err); !bytes.Equal(after, test.content) {
			t.Fatalf("after %q the file has changed", test.want)
		}
	}
	u.must(os.WriteFile(path, sound, 0o600))
	u.start()
	u.wantNothingLost()
}

// wantDiskFull writes until the room that the files already have is used up.
func (u *storeUser) wantDiskFull() {
	u.Helper()
	var err error
	for i := 0; err == nil && i < 1000; i++ {
		err = u.put(fmt.Sprint("filler-", len(u.live)), 100<<10)
	}
	// Which it is depends on whether the server has looked at the disk since it was filled.
	foreseen := apierrors.ReasonForError(err) == "InsufficientStorage"
	if !foreseen && (!apierrors.IsServiceUnavailable(err) || !strings.Contains(err.Error(), "the disk is full")) {
		u.Fatalf("got %v, want a 507, or a 503 that says that the disk is full", err)
	}
}

func TestAFullDiskLosesNothingAndServiceResumes(t *testing.T) {
	for name, meanwhile := range map[string]func(*storeUser){
		"in the same process": func(*storeUser) {},
		"after a stop":        func(u *storeUser) { u.stop(); u.start() },
		"after a kill":        func(u *storeUser) { u.server.Kill(); u.start() },
	} {
		t.Run(name, func(t *testing.T) {
			disk := smalldisk.Mount(t, 16<<20)
			u := newStoreUser(t, filepath.Join(disk.Dir, "data"))
			u.must(u.put("before", 100<<10))
			disk.Fill()
			u.wantDiskFull()
			disk.Fill()
			meanwhile(u)
			u.wantDiskFull()
			u.wantNothingLost()

			disk.Free()
			u.must(u.put("after", 100<<10))
			u.server.Kill()
			u.start()
			u.wantNothingLost()
		})
	}
}

func TestFilesStayBoundedUnderEndlessUpdates(t *testing.T) {
	// The server keeps 32 MiB of a resource's past. The rest is for the write-ahead log, and for compaction to catch up.
	const size, written, bound = 256 << 10, 128 << 20, 64 << 20
	u := newStoreUser(t, t.TempDir())
	for i := range written / size {
		u.must(u.put(fmt.Sprint("busy-", i%4), size))
		files, err := os.ReadDir(u.dir)
		u.must(err)
		var total int64
		for _, file := range files {
			info, err := file.Info()
			u.must(err)
			total += info.Size()
		}
		if total > bound {
			t.Fatalf("after %d bytes of updates the files take %d", i*size, total)
		}
	}
	u.wantNothingLost()
}
