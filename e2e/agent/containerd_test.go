//go:build scenario && linux

package agent

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/keelson-io/keelson/internal/testenv"
)

const (
	registryAddress = "127.0.0.1:5000"
	image           = registryAddress + "/box:1"
	cniPlugins      = "/usr/lib/cni"
)

// serveImage builds an image of busybox, and serves it under every name. Those with "private" in them need a login.
func serveImage(t *testing.T, m *machine) {
	busybox := testenv.Program(t, "busybox")
	program, readErr := os.ReadFile(busybox)
	applets, err := exec.Command(busybox, "--list").Output()
	testenv.Must(t, errors.Join(readErr, err))
	var layer bytes.Buffer
	files := tar.NewWriter(&layer)
	_ = files.WriteHeader(&tar.Header{Name: "tmp/", Typeflag: tar.TypeDir, Mode: 0o1777})
	_ = files.WriteHeader(&tar.Header{Name: "bin/", Typeflag: tar.TypeDir, Mode: 0o755})
	_ = files.WriteHeader(&tar.Header{Name: "bin/busybox", Mode: 0o755, Size: int64(len(program))})
	_, _ = files.Write(program)
	for applet := range strings.FieldsSeq(string(applets)) {
		if applet != "busybox" {
			_ = files.WriteHeader(&tar.Header{Name: "bin/" + applet, Typeflag: tar.TypeSymlink, Linkname: "busybox"})
		}
	}
	testenv.Must(t, files.Close())

	const oci = "application/vnd.oci.image."
	digest := func(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }
	refer := func(kind string, data []byte) string {
		return fmt.Sprintf(`{"mediaType":%q,"digest":%q,"size":%d}`, oci+kind, digest(data), len(data))
	}
	config := fmt.Appendf(nil, `{"architecture":%q,"os":"linux","config":{"Cmd":["sleep","86400"],"Env":["PATH=/bin"]},`+
		`"rootfs":{"type":"layers","diff_ids":[%q]}}`, runtime.GOARCH, digest(layer.Bytes()))
	manifest := fmt.Appendf(nil, `{"schemaVersion":2,"mediaType":%q,"config":%s,"layers":[%s]}`,
		oci+"manifest.v1+json", refer("config.v1+json", config), refer("layer.v1.tar", layer.Bytes()))
	content := map[string][]byte{"1": manifest, digest(manifest): manifest, digest(config): config, digest(layer.Bytes()): layer.Bytes()}

	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		data, found := content[path.Base(r.URL.Path)]
		switch user, password, _ := r.BasicAuth(); {
		case strings.Contains(r.URL.Path, "private") && user+":"+password != "ann:sesame":
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
		case !found:
			w.WriteHeader(http.StatusNotFound)
		default:
			w.Header().Set("Content-Type", oci+"manifest.v1+json")
			w.Header().Set("Content-Length", strconv.Itoa(len(data)))
			w.Header().Set("Docker-Content-Digest", digest(data))
			_, _ = w.Write(data)
		}
	})}
	testenv.Must(t, m.within(func() error {
		listener, err := net.Listen("tcp", registryAddress)
		if err == nil {
			go func() { _ = server.Serve(listener) }()
		}
		return err
	}))
	t.Cleanup(func() { _ = server.Close() })
}

// containerd is one of the test's own. It has its own socket and folders, and its own PID and mount namespaces, so
// it shares nothing with another on this machine, and killing it is to its containers what a power cut is.
type containerd struct {
	*daemon
	machine *machine
	dir     string
}

func newContainerd(t *testing.T, m *machine) *containerd {
	testenv.Program(t, "containerd")
	testenv.Program(t, "runc")
	testenv.Program(t, filepath.Join(cniPlugins, "bridge"))
	serveImage(t, m)
	// The path of a socket is short.
	dir, err := os.MkdirTemp("", "containerd-")
	testenv.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	writeFile(t, filepath.Join(dir, "config.toml"), fmt.Sprintf(`version = 2
		root = "%[1]s/root"
		state = "/run/containerd"
		disabled_plugins = ["io.containerd.internal.v1.opt"]
		grpc.address = "%[1]s/socket"
		[plugins."io.containerd.grpc.v1.cri"]
		sandbox_image = %[2]q
		restrict_oom_score_adj = true # Root may lack CAP_SYS_RESOURCE where the tests run.
		cni = { bin_dir = %[3]q, conf_dir = "%[1]s/cni" }`, dir, image, cniPlugins))
	writeFile(t, filepath.Join(dir, "cni", "pods.conflist"), `{"cniVersion": "1.0.0", "name": "pods", "plugins": [{
		"type": "bridge", "bridge": "pods0", "isGateway": true,
		"ipam": {"type": "host-local", "subnet": "10.88.0.0/24", "routes": [{"dst": "0.0.0.0/0"}], "dataDir": "`+dir+`/addresses"}}]}`)
	m.sh("nft 'table ip pods { chain nat { type nat hook postrouting priority srcnat; oifname eth0 masquerade; }; }'")
	c := &containerd{machine: m, dir: dir}
	c.boot()
	return c
}

func (c *containerd) socket() string { return filepath.Join(c.dir, "socket") }

func (c *containerd) boot() {
	t := c.machine.t
	command := exec.Command("sh", "-ec", `mount --make-rslave /; mount -t proc proc /proc; mount -t tmpfs run /run; mount -t tmpfs lib /var/lib
		exec containerd --config "$0"`, filepath.Join(c.dir, "config.toml"))
	command.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNS}
	started := c.machine.start(command)
	c.daemon = started
	t.Cleanup(func() {
		// A real power cut would also take the cgroups of its containers.
		started.stop(syscall.SIGKILL)
		for _, id := range regexp.MustCompile("[0-9a-f]{64}").FindAllString(started.log(), -1) {
			groups, _ := filepath.Glob("/sys/fs/cgroup/*/keelson/" + id)
			for _, group := range append(groups, "/sys/fs/cgroup/keelson/"+id) {
				_ = os.Remove(group)
			}
		}
	})
	eventually(t, "containerd is up", func() bool { return strings.Contains(c.log(), "Start streaming server") })
}
