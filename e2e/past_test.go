//go:build scenario

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/keelson-io/keelson/internal/testenv"
)

// TestTheHistoryPageRunsAsItSays compares what each command prints with the page. Times and revisions may differ, and
// a revision that the page has shown stands for the real one from then on.
func TestTheHistoryPageRunsAsItSays(t *testing.T) {
	u := newUser(t)
	page, err := os.ReadFile("../docs/history.md")
	testenv.Must(t, err)
	home := t.TempDir()
	bin := filepath.Join(home, ".local", "bin")
	testenv.Must(t, os.MkdirAll(bin, 0o700))
	path := []string{bin, filepath.Dir(built.Path(t)), filepath.Dir(testenv.Program(t, "kubectl")), os.Getenv("PATH")}
	env := append([]string{}, u.env...)
	env = append(env, "HOME="+home, "TZ=UTC", "PATH="+strings.Join(path, string(os.PathListSeparator)))

	revision, moment := regexp.MustCompile(`\b[56]\d{3}\b`), regexp.MustCompile(`2030-[-\dT:\\.]+Z`)
	real, ran := map[string]string{}, 0
	for _, block := range regexp.MustCompile("(?s)```console\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		for _, step := range strings.Split("\n"+strings.ReplaceAll(block[1], ",\n    ", ", "), "\n$ ")[1:] {
			line, shown, _ := strings.Cut(step, "\n")
			line = revision.ReplaceAllStringFunc(line, func(shown string) string { return real[shown] })
			command := exec.CommandContext(t.Context(), testenv.Program(t, "bash"), "-c", line)
			command.Env, command.Dir = env, home
			out, err := command.CombinedOutput()

			pattern := regexp.QuoteMeta(strings.Join(strings.Fields(shown), " "))
			pattern = revision.ReplaceAllString(moment.ReplaceAllString(pattern, `\S+Z`), `(\d+)`)
			pattern = strings.NewReplacer(` \.\.\. `, " .*", `\.\.\. `, ".*", ` \.\.\.`, ".*").Replace(pattern)
			if pattern != "" {
				pattern = "^" + pattern + "$"
			}
			found := regexp.MustCompile(pattern).FindStringSubmatch(strings.Join(strings.Fields(string(out)), " "))
			if ran++; err != nil || found == nil {
				t.Fatalf("%s: got %v:\n%s\nwant:\n%s", line, err, out, shown)
			}
			for i, shown := range revision.FindAllString(shown, -1) {
				real[shown] = found[i+1]
			}
		}
	}
	if ran == 0 {
		t.Error("the page has no commands")
	}
}

// turnBack gives the user a kubeconfig for the cluster as it is now, and returns one for the present.
func (u *user) turnBack() (present *user) {
	command := exec.CommandContext(u.t.Context(), built.Path(u.t), "kubeconfig", "--at", "0s")
	command.Env = u.env
	out, err := command.Output()
	testenv.Must(u.t, err)
	path := filepath.Join(u.t.TempDir(), "past.kubeconfig")
	testenv.Must(u.t, os.WriteFile(path, out, 0o600))
	present = &user{t: u.t, env: u.env}
	u.env = append(u.env[:len(u.env):len(u.env)], "KUBECONFIG="+path)
	return present
}

func TestKubectlHelmAndK9sBrowseThePast(t *testing.T) {
	u := newUser(t)
	chart := filepath.Join("testdata", "chart")
	u.sees("service/web created .* pod/till created", "kubectl apply -f testdata/shop.yaml -f testdata/stall.yaml")
	u.sees("condition met", "kubectl wait --for condition=Established crd/widgets.example.com")
	u.sees("sprocket created", "kubectl apply -f testdata/widget.yaml")
	u.sees("REVISION: 1", "helm install hello "+chart+" -n shop --set greeting=ahoy")
	now := u.turnBack()
	now.sees("uninstalled", "helm uninstall hello -n shop")
	now.sees("deleted", "kubectl delete crd/widgets.example.com")
	now.sees("deleted", "kubectl -n shop delete --force pod/till deployment/web")

	u.sees(`pod/till .* service/web .* deployment.apps/web 0/2`, "kubectl -n shop get all --chunk-size 1")
	u.sees("COLOUR sprocket teal", "kubectl -n shop get widgets")
	u.sees("KIND: Widget", "kubectl explain widgets")
	u.sees("Image: till:7", "kubectl -n shop describe pod till")
	u.sees("OutOfPaper", "kubectl -n shop get events")
	u.sees("Error .* the past is read-only", "kubectl -n shop delete service web")
	u.sees("hello shop 1 .* deployed", "helm list -A")
	u.sees("greeting: ahoy", "helm get values hello -n shop")
	u.sees("STATUS: deployed .* v1/ConfigMap NAME DATA AGE hello 1", "helm status hello -n shop")
	u.sees("Error: .* the past is read-only", "helm upgrade hello "+chart+" -n shop")

	k := startK9s(u, "shop")
	k.shows(`pods\(shop\)\[1\] .* till \S+ 0/1 Pending`)
	k.press("d")
	k.shows(`Describe\(shop/till\) .* Image: till:7`)
	k.press("Escape")
	k.shows(`pods\(shop\)\[1\] .* till`)
	for _, view := range [][2]string{{"deployments", `web 0/2 0 0`}, {"widgets", `COLOUR .* sprocket teal`}} {
		k.press(":"+view[0], "Enter")
		k.shows(view[0] + `\(\w+\)\[1\] .* ` + view[1])
	}
	k.logsNoFault()
}
