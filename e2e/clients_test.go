package e2e

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/keelson-io/keelson/internal/testenv"
)

// user runs real client programs against a server of its own.
type user struct {
	t   *testing.T
	env []string
}

func newUser(t *testing.T) *user {
	t.Parallel()
	server, _ := serve(t, t.TempDir())
	home := t.TempDir()
	return &user{t, append(os.Environ(), "KUBECONFIG="+server.Kubeconfig, "HOME="+home, "XDG_CONFIG_HOME="+home, "XDG_CACHE_HOME="+home)}
}

func (u *user) command(line string) *exec.Cmd {
	words := strings.Fields(line)
	command := exec.CommandContext(u.t.Context(), testenv.Program(u.t, words[0]), words[1:]...)
	command.Env = u.env
	return command
}

// sees runs a command line, and looks for a pattern in what it prints, with each run of white space as one space.
func (u *user) sees(pattern, line string) {
	u.t.Helper()
	out, err := u.command(line).CombinedOutput()
	text := strings.Join(strings.Fields(string(out)), " ")
	if (err != nil) != strings.HasPrefix(pattern, "Error") || !regexp.MustCompile(pattern).MatchString(text) {
		u.t.Fatalf("%s: want /%s/, got %v: %s", line, pattern, err, text)
	}
}

func TestKubectlAppliesListsWatchesAndDeletes(t *testing.T) {
	u := newUser(t)
	manifests := filepath.Join("testdata", "shop.yaml")
	u.sees("namespace/shop created .* service/web created", "kubectl apply -f "+manifests)
	u.sees("deployment.apps/web unchanged", "kubectl apply -f "+manifests)
	u.sees("deployment.apps/web serverside-applied", "kubectl apply --server-side -f "+manifests)
	u.sees(`service/web ClusterIP 10\.\S+ <none> 80/TCP .* deployment.apps/web 0/2 0 0`, "kubectl -n shop get all")
	u.sees("replicas <integer> DESCRIPTION: Number of desired pods", "kubectl explain deployment.spec.replicas")
	u.sees(`Error .* User "clerk" cannot list resource "secrets"`, "kubectl -n shop get secrets --as clerk")
	u.sees("deployment.apps/web", "kubectl -n shop get deployments -o name --as clerk")

	watch := u.command("kubectl -n shop get deployments --watch --output-watch-events --no-headers")
	out, err := watch.StdoutPipe()
	if err == nil {
		err = watch.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = watch.Wait() })
	rows := bufio.NewScanner(out)
	for _, step := range [][3]string{
		{"ADDED web 0/2", "scaled", "kubectl -n shop scale deployment web --replicas 3"},
		{"MODIFIED web 0/3", `"shop" deleted`, "kubectl delete namespace shop"},
		{"DELETED web 0/3", "Error .* not found", "kubectl get namespace shop"},
	} {
		if rows.Scan(); !strings.HasPrefix(strings.Join(strings.Fields(rows.Text()), " "), step[0]) {
			t.Fatalf("the watch printed %q, want %q", rows.Text(), step[0])
		}
		u.sees(step[1], step[2])
	}
}

func TestHelmInstallsUpgradesRollsBackAndUninstalls(t *testing.T) {
	u := newUser(t)
	chart, greeting := filepath.Join("testdata", "chart"), "kubectl -n hello get configmap/hello -o jsonpath={.data.greeting}"
	u.sees("STATUS: deployed REVISION: 1", "helm install hello "+chart+" -n hello --create-namespace")
	u.sees("REVISION: 2", "helm upgrade hello "+chart+" -n hello --set greeting=ahoy")
	u.sees("^ahoy$", greeting)
	u.sees("success", "helm rollback hello 1 -n hello")
	u.sees("^hello$", greeting)
	u.sees("hello hello 3 .* deployed", "helm list -A")
	u.sees("uninstalled", "helm uninstall hello -n hello --wait")
	u.sees("Error .* not found", greeting)
}
