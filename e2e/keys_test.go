//go:build scenario && unix

package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/keelson-io/keelson/internal/controller/controllertest"
	"github.com/keelson-io/keelson/internal/launch"
	"github.com/keelson-io/keelson/internal/testenv"
)

// terminal runs a user's commands in a folder of their own.
type terminal struct {
	t               *testing.T
	dir, kubeconfig string
}

func (u terminal) try(script string) (string, error) {
	ctx, cancel := context.WithTimeout(u.t.Context(), 3*time.Minute)
	defer cancel()
	shell := exec.CommandContext(ctx, testenv.Program(u.t, "sh"), "-e", "-c", script)
	shell.Dir = u.dir
	shell.Env = append(os.Environ(), "KUBECONFIG="+u.kubeconfig, "HOME="+u.dir, "PATH="+filepath.Dir(built.Path(u.t))+":"+os.Getenv("PATH"))
	output, err := shell.CombinedOutput()
	return strings.TrimSpace(string(output)), err
}

func (u terminal) run(script string) string {
	u.t.Helper()
	output, err := u.try(script)
	if err != nil {
		u.t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return output
}

// whoIs returns the user of a kubeconfig in the folder.
func (u terminal) whoIs(file string) (authenticationv1.UserInfo, error) {
	config, err := clientcmd.BuildConfigFromFlags("", filepath.Join(u.dir, file))
	if err != nil {
		u.t.Fatal(err)
	}
	review, err := kubernetes.NewForConfigOrDie(config).AuthenticationV1().SelfSubjectReviews().
		Create(u.t.Context(), &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	return review.Status.UserInfo, err
}

func shellBlocksOf(t *testing.T, page string) (blocks []string) {
	text, err := os.ReadFile("../docs/" + page)
	if err != nil {
		t.Fatal(err)
	}
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
		blocks = append(blocks, block[1])
	}
	return blocks
}

func TestCertificatesAndTokensWorkAsTheDocsSay(t *testing.T) {
	testenv.Program(t, "kubectl")
	server, _ := serve(t, t.TempDir())
	u := terminal{t, t.TempDir(), server.Kubeconfig}
	t.Log(u.run(strings.Join(shellBlocksOf(t, "certificates.md"), "")))

	if who, err := u.whoIs("ann.kubeconfig"); who.Username != "ann" || !slices.Contains(who.Groups, "developers") {
		t.Errorf("after the renewals, the user's kubeconfig gives %v and %v", who, err)
	}
	who, err := u.whoIs("bootstrap.kubeconfig")
	id, found := strings.CutPrefix(who.Username, "system:bootstrap:")
	if listed := u.run("keelson token list"); !found || !strings.Contains(listed, id) || !strings.Contains(listed, "rack 4") {
		t.Fatalf("the token gives %v and %v, and is listed as\n%s", who, err, listed)
	}
	u.run("keelson token delete " + id)
	if _, err := u.whoIs("bootstrap.kubeconfig"); err == nil {
		t.Error("a deleted token works")
	}

	for script, want := range map[string]string{
		"keelson kubeconfig":                                 "--user is missing",
		"keelson kubeconfig --user a --ttl 366d":             "out of range",
		"keelson kubeconfig --user a --ttl week":             "such as 90m",
		"keelson kubeconfig --user a --group system:masters": "bind another group",
		"keelson token delete ../../nodes/a":                 "neither a token nor an id",
		"keelson token delete " + id:                         "not found",
		"keelson token remove":                               "unknown command",
		"keelson certs retire-token-key none":                "no such token key",
		"keelson certs renew --kubeconfig ann.kubeconfig":    "forbidden",
		"keelson token create --kubeconfig ann.kubeconfig":   "forbidden",
		"keelson certs --kubeconfig missing":                 "no such file",
		"keelson certs --context missing":                    "missing",
	} {
		if output, err := u.try(script); err == nil || !strings.Contains(output, want) {
			t.Errorf("%s: got %q and %v, want %q", script, output, err, want)
		}
	}
}

func TestATokenIsAllThatTheRealKubeletNeedsForItsCertificate(t *testing.T) {
	testenv.Program(t, "kubelet")
	server, _ := serve(t, t.TempDir(), "--storage", "memory")
	u := terminal{t, t.TempDir(), server.Kubeconfig}
	u.run("keelson token create --print-kubeconfig >bootstrap.kubeconfig")
	// Without rotation the kubelet gets its certificate first. It then exits for want of a runtime, before it touches the machine.
	log, _ := u.try(`exec kubelet --bootstrap-kubeconfig bootstrap.kubeconfig --kubeconfig kubelet.kubeconfig --hostname-override joiner \
		--root-dir "$PWD/root" --cert-dir "$PWD/pki" --volume-plugin-dir "$PWD/plugins" --container-runtime-endpoint "unix://$PWD/none"`)
	if _, err := os.Stat(filepath.Join(u.dir, "kubelet.kubeconfig")); err != nil {
		t.Fatalf("the kubelet wrote no kubeconfig:\n%s", log)
	}
	if who, err := u.whoIs("kubelet.kubeconfig"); who.Username != "system:node:joiner" {
		t.Fatalf("the kubelet is %v: %v", who, err)
	}

	// A renewal is the same request under the node's own certificate.
	log, _ = u.try(`exec kubelet --bootstrap-kubeconfig kubelet.kubeconfig --kubeconfig renewed.kubeconfig --hostname-override joiner \
		--root-dir "$PWD/root" --cert-dir "$PWD/renewed" --volume-plugin-dir "$PWD/plugins" --container-runtime-endpoint "unix://$PWD/none"`)
	if who, err := u.whoIs("renewed.kubeconfig"); who.Username != "system:node:joiner" {
		t.Errorf("after a renewal the kubelet is %v: %v\n%s", who, err, log)
	}
}

func TestEncryptionStartsAndRotatesAsTheDocsSay(t *testing.T) {
	blocks, u := shellBlocksOf(t, "encryption.md"), terminal{t: t, dir: t.TempDir()}
	makeKey, serveLine, _ := strings.Cut(blocks[0], "keelson serve ")
	u.run(makeKey)
	flags := strings.Fields(strings.Replace(serveLine, "encryption.keys", filepath.Join(u.dir, "encryption.keys"), 1))
	dataDir := filepath.Join(u.dir, "keelson-data")
	server, client := serve(t, dataDir, flags...)
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "a"}, StringData: map[string]string{"a": "value"}}
	if _, err := client.CoreV1().Secrets("default").Create(t.Context(), secret, metav1.CreateOptions{}); err != nil {
		t.Fatal(err)
	}

	for i, step := range blocks[1:] {
		u.run(step)
		controllertest.Until(t, "the count of logged changes", i+1, func() int { return strings.Count(server.Log(), "keys have changed") })
	}
	u.kubeconfig = server.Kubeconfig
	u.run("keelson backup cluster.backup")
	server.Kill()
	u.run("rm -r keelson-data && keelson restore cluster.backup")
	for flag, want := range map[string]string{
		"": "the store is encrypted", "--encryption-key-file old.keys": "put that key back", "--encryption-key-file ''": "name a file",
	} {
		if output, err := u.try("exec keelson serve --listen 127.0.0.1:0 " + flag); err == nil || !strings.Contains(output, want) {
			t.Errorf("with %q: got %q and %v", flag, output, err)
		}
	}
	_, client = serve(t, dataDir, flags...)
	if secret, err := client.CoreV1().Secrets("default").Get(t.Context(), "a", metav1.GetOptions{}); string(secret.Data["a"]) != "value" {
		t.Errorf("in a restored store with the new key alone: %v", err)
	}
}

func TestReplicasTurnEncryptionOnAndRotateUnderWrites(t *testing.T) {
	for name, start := range map[string]func(t *testing.T) (string, error){
		"postgres": func(t *testing.T) (string, error) {
			server, err := launch.StartPostgres(t.Context())
			if err != nil {
				return "", err
			}
			t.Cleanup(server.Close)
			return server.NewDatabase(t.Context())
		},
		"etcd": func(t *testing.T) (string, error) {
			server, err := launch.StartEtcd(t.Context(), launch.EtcdOptions{})
			if err != nil {
				return "", err
			}
			t.Cleanup(server.Close)
			return server.URL("keys"), nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url, err := start(t)
			testenv.Must(t, err)
			rotateAmongReplicas(t, url)
		})
	}
}

func rotateAmongReplicas(t *testing.T, url string) {
	u, written := terminal{t: t, dir: t.TempDir()}, 0
	write := func(clients ...*kubernetes.Clientset) {
		for _, client := range clients {
			name := fmt.Sprint("s", written)
			secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, StringData: map[string]string{"name": name}}
			if _, err := client.CoreV1().Secrets("default").Create(t.Context(), secret, metav1.CreateOptions{}); err != nil {
				t.Fatal(err)
			}
			written++
		}
	}
	replica := func(keys string) (*launch.Server, *kubernetes.Clientset) {
		return serve(t, t.TempDir(), "--storage", url, "--encryption-key-file", filepath.Join(u.dir, keys))
	}

	plain, client := serve(t, t.TempDir(), "--storage", url)
	write(client)
	u.run("keelson encryption-key a && cp a b")
	_, a := replica("a")
	controllertest.Until(t, "whether the replica with no key has stopped", true, func() bool {
		return strings.Contains(plain.Log(), "the store is encrypted")
	})
	second, b := replica("b")
	for i, step := range []string{"keelson encryption-key a", "cp a b && tail -n 1 b >new && cp new a"} {
		u.run(step)
		controllertest.Until(t, "the count of changes that the other has seen", i+1, func() int {
			write(a, b)
			time.Sleep(50 * time.Millisecond)
			return strings.Count(second.Log(), "keys have changed")
		})
	}
	write(a, b)

	_, c := replica("new")
	list, err := c.CoreV1().Secrets("default").List(t.Context(), metav1.ListOptions{})
	if err != nil || len(list.Items) != written {
		t.Fatalf("a replica with the new key alone has %d of %d Secrets: %v", len(list.Items), written, err)
	}
	for _, secret := range list.Items {
		if string(secret.Data["name"]) != secret.Name {
			t.Errorf("%s holds %q", secret.Name, secret.Data)
		}
	}
}
