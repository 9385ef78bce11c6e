//go:build scenario && unix

package browser

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/keelson-io/keelson/internal/launch"
	"github.com/keelson-io/keelson/internal/testenv"
)

func TestInChromium(t *testing.T) {
	node, chromium := testenv.Program(t, "node"), testenv.Program(t, "chromium")
	testenv.Program(t, "kubectl")
	modules, _ := filepath.Abs("../../.ci/js/node_modules")
	if _, err := os.Stat(modules); err != nil {
		testenv.Missing(t, "the packages of .ci/js; run npm ci there")
	}
	binary, err := launch.Build(t.Context(), t.TempDir())
	testenv.Must(t, err)
	ownSite := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<!doctype html>") }))
	defer ownSite.Close()
	server, err := launch.Keelson(t.Context(), binary, t.TempDir(), "--manifests", "testdata/shop.yaml", "--cors-origin", ownSite.URL+"/")
	testenv.Must(t, err)
	defer server.Kill()

	server.Config.QPS = -1
	maps := kubernetes.NewForConfigOrDie(server.Config).CoreV1().ConfigMaps("many")
	var creates errgroup.Group
	creates.SetLimit(64)
	for i := range 10_000 {
		creates.Go(func() error {
			_, err := maps.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("map-%04d", i)}}, metav1.CreateOptions{})
			return err
		})
	}
	testenv.Must(t, creates.Wait())

	tests := exec.CommandContext(t.Context(), node, "--test-reporter=spec", "testdata/browser.mjs")
	tests.Env = append(os.Environ(), "NODE_PATH="+modules, "CHROMIUM="+chromium, "KUBECONFIG="+server.Kubeconfig,
		"SERVER="+server.Config.Host, "OWN_SITE="+ownSite.URL, "PATH="+filepath.Dir(binary)+":"+os.Getenv("PATH"))
	output, err := tests.CombinedOutput()
	if t.Logf("%s", output); err != nil {
		t.Fatal(err)
	}
}
