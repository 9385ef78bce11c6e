//go:build scenario && unix

package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/keelson-io/keelson/internal/testenv"
)

func TestTheFilesAndCommandsOfTheSecurityPageWork(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "kubectl")
	page, err := os.ReadFile("../docs/security.md")
	if err != nil {
		t.Fatal(err)
	}
	webhook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"status":{"allowed":true}}`)
	}))
	defer webhook.Close()
	// No ID token is sent, so the issuer is never called.
	page = []byte(strings.NewReplacer("https://policy.example.com", webhook.URL, "login.example.com", webhook.Listener.Addr().String()).
		Replace(string(page)))
	dir := t.TempDir()
	in := func(name string) string { return filepath.Join(dir, name) }
	for _, file := range regexp.MustCompile("(?s)```(?:yaml|csv)\n(# ([a-z.-]+).*?)```").FindAllSubmatch(page, -1) {
		if err := os.WriteFile(in(string(file[2])), file[1], 0o600); err != nil {
			t.Fatal(err)
		}
	}
	server, _ := serve(t, t.TempDir(), "--storage", "memory",
		"--token-auth-file", in("tokens.csv"), "--authentication-config", in("authentication.yaml"),
		"--authorization-mode", "Node,RBAC,Webhook", "--authorization-webhook-config-file", in("webhook.yaml"),
		"--authorization-webhook-cache-authorized-ttl", "0", "--enable-bootstrap-token-auth=false",
		"--audit-policy-file", in("audit-policy.yaml"), "--audit-log-path", in("audit.log"), "--audit-log-maxsize", "1")
	user := terminal{t, dir, server.Kubeconfig}

	if event := user.run(strings.Join(shellBlocksOf(t, "security.md"), "")); !strings.Contains(event, `"password":"REDACTED"`) {
		t.Errorf("the event is %s", event)
	}
	const asAnn = `kubectl config set-credentials ann --token replace-me-with-32-random-bytes; kubectl --user ann auth whoami`
	if who := user.run(asAnn); !strings.Contains(who, "staff oncall") {
		t.Errorf("the token file's user is %s", who)
	}
	user.run(`kubectl --user ann get secrets`) // Only the webhook allows this.
	user.run(`yes | head -c 500000 >large; kubectl create configmap large --from-file large; kubectl get configmaps`)
	if backups, _ := filepath.Glob(in("audit-2*.log")); len(backups) == 0 {
		t.Error("the log has passed 1 MiB, and was not set aside")
	}
}
