package e2e

import (
	"os"
	"os/exec"
	"regexp"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/internal/testenv"
)

func TestPoliciesWorkAsTheDocsSay(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "sh")
	testenv.Program(t, "kubectl")
	page, err := os.ReadFile("../docs/admission.md")
	if err != nil {
		t.Fatal(err)
	}
	server, client := serve(t, t.TempDir(), "--storage", "memory")
	shell := exec.CommandContext(t.Context(), "sh", "-e", "-c", string(regexp.MustCompile("(?s)```sh\n(.*?)```").FindSubmatch(page)[1]))
	shell.Env = append(os.Environ(), "KUBECONFIG="+server.Kubeconfig, "HOME="+t.TempDir())
	if output, err := shell.CombinedOutput(); err != nil {
		t.Fatalf("the commands failed: %v\n%s", err, output)
	}

	configMaps := client.CoreV1().ConfigMaps(metav1.NamespaceDefault)
	small, err := configMaps.Get(t.Context(), "small", metav1.GetOptions{})
	if err != nil || small.Annotations["example.com/author"] == "" {
		t.Errorf("got %v, %v; want a ConfigMap with its author", small, err)
	}
	if _, err := configMaps.Get(t.Context(), "large", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		t.Errorf("the ConfigMap that was refused: %v", err)
	}
}
