//go:build scenario && linux

package e2e

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"

	"github.com/keelson-io/keelson/internal/guard/pki"
	"github.com/keelson-io/keelson/internal/launch"
	"github.com/keelson-io/keelson/internal/testenv"
)

// assets is a folder that "keelson envtest" has filled, driven as controller-runtime's envtest drives it. That
// library itself runs on it in examples/ and in .ci/outside.
type assets struct {
	*testing.T
	dir, certDir string
	admin        rest.TLSClientConfig
}

func newAssets(t *testing.T) *assets {
	a := &assets{T: t, dir: t.TempDir(), certDir: t.TempDir()}
	a.check(exec.Command(built.Path(t), "envtest", a.dir).Run())
	serving, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	a.check(err)
	authority, err := pki.NewAuthority(time.Now())
	a.check(err)
	admin, err := authority.Client("admin", []string{"system:masters"}, time.Now())
	a.check(err)
	for name, content := range map[string][]byte{"apiserver.crt": serving, "apiserver.key": key, "ca.crt": authority.CertificatePEM()} {
		a.check(os.WriteFile(filepath.Join(a.certDir, name), content, 0o600))
	}
	a.admin = rest.TLSClientConfig{CAData: serving, CertData: admin.Certificate, KeyData: admin.Key}
	return a
}

func (a *assets) check(err error) {
	if a.Helper(); err != nil {
		a.Fatal(err)
	}
}

func (a *assets) await(what string, holds func() bool) {
	a.Helper()
	check := func(context.Context) (bool, error) { return holds(), nil }
	if wait.PollUntilContextTimeout(a.Context(), 10*time.Millisecond, time.Minute, true, check) != nil {
		a.Fatalf("waited in vain until %s", what)
	}
}

func (a *assets) freeAddress() string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	a.check(err)
	defer listener.Close()
	return listener.Addr().String()
}

func (a *assets) healthy(url string) bool {
	transport := &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	response, err := (&http.Client{Transport: transport}).Get(url)
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
}

func (a *assets) start(command *exec.Cmd, health string) {
	a.check(command.Start())
	a.Cleanup(func() { _, _ = command.Process.Kill(), command.Wait() })
	a.await(health+" answers", func() bool { return a.healthy(health) })
}

func (a *assets) etcdCommand() (command *exec.Cmd, url string) {
	url = "http://" + a.freeAddress()
	return exec.Command(filepath.Join(a.dir, "etcd"), "--data-dir="+a.TempDir(), "--listen-client-urls="+url), url
}

func (a *assets) etcd() string {
	command, url := a.etcdCommand()
	command.Stderr = a.Output()
	a.start(command, url+"/health")
	return url
}

func (a *assets) apiserverCommand(etcd string, flags ...string) (command *exec.Cmd, url string) {
	address := a.freeAddress()
	host, port, _ := net.SplitHostPort(address)
	return exec.Command(filepath.Join(a.dir, "kube-apiserver"), append([]string{
		"--bind-address=" + host, "--secure-port=" + port, "--cert-dir=" + a.certDir, "--etcd-servers=" + etcd,
		"--client-ca-file=" + filepath.Join(a.certDir, "ca.crt"), "--authorization-mode=RBAC", "--service-cluster-ip-range=10.0.0.0/24",
	}, flags...)...), "https://" + address
}

func (a *assets) apiserver(etcd string, flags ...string) (*exec.Cmd, *kubernetes.Clientset) {
	command, url := a.apiserverCommand(etcd, flags...)
	command.Stderr = a.Output()
	a.start(command, url+"/healthz")
	return command, kubernetes.NewForConfigOrDie(&rest.Config{Host: url, QPS: -1, TLSClientConfig: a.admin})
}

func (a *assets) createNamespace(client *kubernetes.Clientset, name string) {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
	_, err := client.CoreV1().Namespaces().Create(a.Context(), namespace, metav1.CreateOptions{})
	a.check(err)
}

func (a *assets) hasNamespace(client *kubernetes.Clientset, name string) bool {
	_, err := client.CoreV1().Namespaces().Get(a.Context(), name, metav1.GetOptions{})
	if !apierrors.IsNotFound(err) {
		a.check(err)
	}
	return err == nil
}

func TestTheEnvtestCommandOfTheDocsCanBeRepeated(t *testing.T) {
	page, err := os.ReadFile("../docs/testing.md")
	if err != nil {
		t.Fatal(err)
	}
	line := string(regexp.MustCompile(`(?m)^eval .*$`).Find(page))
	shell := exec.Command("sh", "-ec", line+"\n"+line+`
		"$KUBEBUILDER_ASSETS/kube-apiserver" envtest "$KUBEBUILDER_ASSETS" 2>&1 || ls -A "$KUBEBUILDER_ASSETS"`)
	shell.Dir = filepath.Join(t.TempDir(), "it's $here")
	shell.Env = append(os.Environ(), "PATH="+filepath.Dir(built.Path(t))+":"+filepath.Dir(testenv.Program(t, "kubectl"))+":/usr/bin:/bin")
	if err := os.Mkdir(shell.Dir, 0o700); err != nil {
		t.Fatal(err)
	}
	if out, err := shell.CombinedOutput(); err != nil || !strings.HasSuffix(string(out), "--NAME=VALUE\netcd\nkube-apiserver\nkubectl\n") {
		t.Errorf("%s: %v: %s", line, err, out)
	}
}

func TestEnvtestReplacesNoForeignFile(t *testing.T) {
	for what, put := range map[string]func(path string) error{
		"a script":          func(path string) error { return os.WriteFile(path, []byte("#!/bin/sh\n"), 0o700) },
		"another program":   func(path string) error { return os.Symlink(testenv.Program(t, "go"), path) },
		"a link to nothing": func(path string) error { return os.Symlink("nothing", path) },
		"a named pipe":      func(path string) error { return syscall.Mkfifo(path, 0o600) },
	} {
		dir := t.TempDir()
		if err := put(filepath.Join(dir, "etcd")); err != nil {
			t.Fatal(err)
		}
		before, _ := os.Lstat(filepath.Join(dir, "etcd"))
		out, err := exec.Command(built.Path(t), "envtest", dir).CombinedOutput()
		after, _ := os.Lstat(filepath.Join(dir, "etcd"))
		left, _ := os.ReadDir(dir)
		if err == nil || !bytes.Contains(out, []byte("is not Keelson")) || len(left) != 1 || !os.SameFile(before, after) {
			t.Errorf("%s: got %v and %s, leaving %v", what, err, out, left)
		}
	}
}

func TestUnderEnvtestDataLastsAsLongAsEtcdAndControllersRunOnlyIfAskedFor(t *testing.T) {
	a := newAssets(t)
	etcd := a.etcd()
	first, client := a.apiserver(etcd)
	a.createNamespace(client, "kept")
	a.createNamespace(client, "doomed")
	a.check(client.CoreV1().Namespaces().Delete(t.Context(), "doomed", metav1.DeleteOptions{}))

	second, _ := a.apiserverCommand(etcd)
	if out, err := second.CombinedOutput(); err == nil || !bytes.Contains(out, []byte("TEST_ASSET_ETCD")) {
		t.Errorf("a second server on the same data got %v: %s", err, out)
	}
	if _, apart := a.apiserver(etcd, "--etcd-prefix=/../apart"); a.hasNamespace(apart, "kept") {
		t.Error("another prefix has the same data")
	}
	if _, apart := a.apiserver(a.etcd()); a.hasNamespace(apart, "kept") {
		t.Error("another etcd has the same data")
	}

	a.check(first.Process.Kill())
	_ = first.Wait()
	restarted, client := a.apiserver(etcd)
	if !a.hasNamespace(client, "kept") || !a.hasNamespace(client, "doomed") {
		t.Error("a namespace is gone")
	}
	events, err := client.CoreV1().Pods("").Watch(t.Context(), metav1.ListOptions{})
	a.check(err)
	defer events.Stop()
	a.check(errors.Join(restarted.Process.Signal(syscall.SIGTERM), restarted.Wait()))

	t.Setenv("KEELSON_ENVTEST_CONTROLLERS", "*")
	_, client = a.apiserver(etcd)
	a.await("the namespace is deleted", func() bool { return !a.hasNamespace(client, "doomed") })
}

func TestUnderEnvtestTwoServersShareARealEtcd(t *testing.T) {
	a := newAssets(t)
	etcd, err := launch.StartEtcd(t.Context(), launch.EtcdOptions{Members: 1})
	testenv.Must(t, err)
	t.Cleanup(etcd.Close)
	_, first := a.apiserver("http://" + etcd.Members[0].Address)
	_, second := a.apiserver("http://" + etcd.Members[0].Address)
	if a.createNamespace(first, "shared"); !a.hasNamespace(second, "shared") {
		t.Error("the second server does not see the first one's write")
	}
}

// A shell plays the test binary. Like envtest, it throws the programs' output away.
func TestUnderEnvtestNoticesReachTheTestsOutputAndNothingOutlivesAKilledTest(t *testing.T) {
	a := newAssets(t)
	etcd, etcdURL := a.etcdCommand()
	apiserver, apiserverURL := a.apiserverCommand(a.etcd(), "--feature-gates=Nonesuch=true")
	// Each program also holds the pipe as descriptor 3, so that its end means the end of them all.
	script := fmt.Sprintf("%s 3>&2 >/dev/null 2>&1 & %s 3>&2 >/dev/null 2>&1 & wait", etcd, apiserver)
	test := exec.Command("sh", "-c", script)
	output, input, err := os.Pipe()
	a.check(err)
	defer output.Close()
	test.Stderr = input
	a.start(test, apiserverURL+"/healthz")
	a.check(input.Close())
	a.await("etcd answers", func() bool { return a.healthy(etcdURL + "/health") })

	a.check(errors.Join(test.Process.Kill(), output.SetReadDeadline(time.Now().Add(time.Minute))))
	said, err := io.ReadAll(output)
	if err != nil || !bytes.HasPrefix(said, []byte("keelson as kube-apiserver: --feature-gates=Nonesuch=true is ignored")) {
		t.Errorf("got %v and %q", err, said)
	}
}

func TestUnderEnvtestLoopbackIsEnough(t *testing.T) {
	// The network namespace has no other interface, and no route.
	isolated := []string{"--map-root-user", "--net", "sh", "-ec", testenv.Program(t, "ip") + ` link set lo up; exec "$@"`, "sh"}
	if exec.Command(testenv.Program(t, "unshare"), slices.Concat(isolated, []string{"true"})...).Run() != nil {
		testenv.Missing(t, "the right to make a network namespace")
	}
	const name = "TestUnderEnvtestDataLastsAsLongAsEtcdAndControllersRunOnlyIfAskedFor"
	out, err := exec.Command("unshare", slices.Concat(isolated, []string{os.Args[0], "-test.v", "-test.run", name})...).CombinedOutput()
	if err != nil || !bytes.Contains(out, []byte("--- PASS: "+name)) {
		t.Errorf("%v: %s", err, out)
	}
}
