//go:build scenario && unix

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/keelson-io/keelson/internal/testenv"
)

func TestTheExampleScriptWorksAsTheDocsSay(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "kubectl")
	server, _ := serve(t, t.TempDir(), "--storage", "memory", "--controllers", "none")
	u := terminal{t, t.TempDir(), server.Kubeconfig}
	if err := os.CopyFS(u.dir, os.DirFS("../examples/ladder/script")); err != nil {
		t.Fatal(err)
	}
	output := u.run("exec 2>&1\n" + strings.Join(shellBlocksOf(t, "scripts.md"), ""))
	for _, want := range []string{
		"world.yaml:1: Greeting world: allowed\n---\napiVersion: ladder.example.com/v1\n", "  salutation: Hello\n",
		"echo.yaml:2: Greeting echo: denied: spec.name: must differ from the salutation", "  who: World\n",
		`{"salutation":"Hello","who":"World"}`,
		`The Greeting "echo" is invalid: spec.name: must differ from the salutation (script "greetings")`,
	} {
		if !strings.Contains(output, want) {
			t.Errorf("%q is not in\n%s", want, output)
		}
	}
}

func TestAScriptIsTriedOffline(t *testing.T) {
	t.Parallel()
	u := terminal{t, t.TempDir(), "none"}
	for name, text := range map[string]string{
		"told.js": "\ufeff// As Notepad saves it.\r\nfunction validate(r) {\r\n" +
			"warn([r.operation, r.resource, r.user.username, r.user.groups, r.object?.n, r.oldObject?.n].join(' '))\r\n}\r\n",
		"broken.js":   "\n\nfunction validate( {",
		"endless.yml": "{apiVersion: keelson.dev/v1, kind: Script, spec: {timeoutSeconds: 1, source: 'function convert() { for (;;); }'}}",
		"typo.yaml":   "{apiVersion: keelson.dev/v1, kind: Script, spec: {sorce: ''}}",
		"new.yaml":    "---\n---\n{apiVersion: a.example/v1, kind: Lamp, metadata: {name: a}, 'n': 9007199254740993}",
		"old.json":    `{"apiVersion": "a.example/v1", "kind": "Lamp", "metadata": {"name": "a"}, "n": 1}`,
		"empty.yaml":  "# Nothing.\n",
	} {
		if err := os.WriteFile(filepath.Join(u.dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range []struct {
		args, want string
		passes     bool
	}{
		{"told.js new.yaml --old old.json --user ann --group ops", "warning: UPDATE lamps ann system:authenticated,ops 9007199254740993 1", true},
		{"told.js - --operation delete <old.json", "stdin:1: Lamp a: warning: DELETE lamps tester system:authenticated  1", true},
		{"told.js new.yaml --expect denied", "1 of 1 objects did not fare as expected", false},
		{"told.js empty.yaml", "there is no object in empty.yaml", false},
		{"told.js new.yaml --operation UPDATE", "needs --old", false},
		{"broken.js new.yaml", "broken.js: line 3, column 21: SyntaxError", false},
		{"endless.yml new.yaml --convert-to v2", "Lamp a: failed: it ran for more than its 1s", false},
		{"endless.yml new.yaml --expect denied", "give --convert-to", false},
		{"typo.yaml new.yaml", `unknown field "spec.sorce"`, false},
		{"new.yaml told.js", "new.yaml has no Script", false},
	} {
		if output, err := u.try("keelson script test 2>&1 " + c.args); (err == nil) != c.passes || !strings.Contains(output, c.want) {
			t.Errorf("%s: got %q and %v, want %q", c.args, output, err, c.want)
		}
	}
}
