//go:build scenario && unix

package e2e

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/keelson-io/keelson/internal/testenv"
)

func TestReferencesAreCheckedAndDescribedAsTheDocsSay(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "kubectl")
	page, err := os.ReadFile("../docs/references.md")
	testenv.Must(t, err)
	server, _ := serve(t, t.TempDir(), "--storage", "memory", "--controllers", "none")
	output := terminal{t, t.TempDir(), server.Kubeconfig}.run(strings.Join(shellBlocksOf(t, "references.md"), ""))
	tree := regexp.MustCompile("(?s)```text\n(.*?)\n```").FindSubmatch(page)[1]
	for _, want := range []string{`spec.certificate: Not found: "default/shop"`, "site.web.example/shop created", `"resource":"sites"`, string(tree)} {
		if !strings.Contains(output, want) {
			t.Errorf("%q is missing from:\n%s", want, output)
		}
	}
}
