//go:build scenario && unix

package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/keelson-io/keelson/internal/controller/controllertest"
	"github.com/keelson-io/keelson/internal/testenv"
)

func TestWorkspacesWorkAsTheDocsSay(t *testing.T) {
	testenv.Program(t, "kubectl")
	server, _ := serve(t, t.TempDir())
	u := terminal{t, t.TempDir(), server.Kubeconfig}
	t.Log(u.run(strings.Join(shellBlocksOf(t, "tenancy.md"), "")))
	u.run("keelson kubeconfig --user ann --group team-a >ann.kubeconfig")
	for script, want := range map[string]string{
		"keelson workspace list -o name": "team-a",
		"keelson workspace kubeconfig team-a --kubeconfig ann.kubeconfig >k; kubectl --kubeconfig k get cm greeting -o name": "configmap/greeting",
		"keelson workspace kubeconfig team-a --kubeconfig team-a.kubeconfig >k; kubectl --kubeconfig k auth can-i '*' '*'":   "yes",
	} {
		if got := u.run(script); got != want {
			t.Errorf("%s: got %q, want %q", script, got, want)
		}
	}
	for script, want := range map[string]string{
		"keelson workspace delete team-a </dev/null":                "pass --yes",
		"echo no | keelson workspace delete team-a":                 "nothing was deleted",
		"keelson workspace create team-a":                           "already exists",
		"keelson workspace create ../x":                             "cannot name a workspace",
		"keelson workspace create b --from team-a@soon":             `--from "team-a@soon"`,
		"keelson workspace create b --from team-a@1000h":            "spec.from.at",
		"keelson workspace kubeconfig none":                         `no workspace "none"`,
		"keelson workspace create b --kubeconfig team-a.kubeconfig": "only the root has workspaces",
	} {
		if got, err := u.try(script); err == nil || !strings.Contains(got, want) {
			t.Errorf("%s: got %v and %q, want a failure with %q", script, err, got, want)
		}
	}
	u.run("echo yes | keelson workspace delete team-a")
}

func TestACopyAndADeletionOutlastAKill(t *testing.T) {
	const maps = 600
	dir := t.TempDir()
	server, root := serve(t, dir)
	u := terminal{t, t.TempDir(), server.Kubeconfig}
	inside := func(name string) *kubernetes.Clientset {
		config := rest.CopyConfig(server.Config)
		config.Host += "/clusters/" + name
		return kubernetes.NewForConfigOrDie(config)
	}
	// interrupt kills the server as soon as it has answered a request about workspaces, and starts it again.
	interrupt := func(request *rest.Request) {
		t.Helper()
		if err := request.Do(t.Context()).Error(); err != nil {
			t.Fatal(err)
		}
		server.Kill()
		server, root = serve(t, dir)
	}
	const workspaces = "/apis/keelson.dev/v1/workspaces"
	u.run("keelson workspace create a")
	a := inside("a").CoreV1().ConfigMaps("default")
	for i := range maps {
		m := &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("m", i), Labels: map[string]string{"mine": "yes"}},
			Data:       map[string]string{"a": strings.Repeat("x", 10_000)},
		}
		if _, err := a.Create(t.Context(), m, metav1.CreateOptions{}); err != nil {
			t.Fatal(err)
		}
	}
	interrupt(root.RESTClient().Post().AbsPath(workspaces).Body([]byte(`{"metadata":{"name":"b"},"spec":{"from":{"name":"a"}}}`)))
	controllertest.Until(t, "the size of the copy", maps, func() int {
		list, err := inside("b").CoreV1().ConfigMaps("").List(t.Context(), metav1.ListOptions{LabelSelector: "mine"})
		if err == nil && len(list.Items) != maps {
			t.Fatalf("the copy is served with %d of %d objects", len(list.Items), maps)
		}
		return len(list.Items)
	})
	interrupt(root.RESTClient().Delete().AbsPath(workspaces, "a"))
	controllertest.Until(t, "the list of workspaces", "b", func() string { return u.run("keelson workspace list -o name") })
}
