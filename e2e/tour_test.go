//go:build scenario && unix

package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/keelson-io/keelson/internal/testenv"
)

func TestTheTourWorks(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "kubectl")
	server, _ := serve(t, t.TempDir())
	u := terminal{t, t.TempDir(), server.Kubeconfig}
	const example = "examples/ladder/script"
	testenv.Must(t, os.CopyFS(filepath.Join(u.dir, example), os.DirFS("../"+example)))
	output := u.run("trap 'kill $! 2>/dev/null || true' EXIT\n" + strings.Join(shellBlocksOf(t, "tour.md"), ""))
	want := `(?s)\+ +- image: web:1.5-rc.*prices +1.*configmaps/prices in shop created.*registry.*world +Hello.*That one is refused` +
		`.*greetings.ladder.example.com +20.*team +\d+.*pod/hello condition met.*simulated-0002 +push`
	if !regexp.MustCompile(want).MatchString(output) {
		t.Error(output)
	}
}

func TestEveryLinkInTheManualLeadsSomewhere(t *testing.T) {
	pages, _ := filepath.Glob("../docs/*.md")
	for _, page := range append(pages, "../README.md", "../CONTRIBUTING.md") {
		text, err := os.ReadFile(page)
		testenv.Must(t, err)
		prose := regexp.MustCompile("(?s)```.*?```|`[^`\n]*`").ReplaceAllString(string(text), "")
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)#?([^):]*)\)`).FindAllStringSubmatch(prose, -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			if _, err := os.Stat(target); err != nil || link[2] != "" && !hasHeading(target, link[2]) {
				t.Errorf("%s has a link to %s#%s", page, link[1], link[2])
			}
		}
	}
}

func hasHeading(page, anchor string) bool {
	text, _ := os.ReadFile(page) // A folder has no headings.
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(string(text), -1) {
		if strings.ReplaceAll(regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-") == anchor {
			return true
		}
	}
	return false
}
