package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/keelson-io/keelson/internal/testenv"
)

func TestK9sBrowsesAPopulatedServerWithoutErrors(t *testing.T) {
	u := newUser(t)
	u.sees("service/web created .* pod/till created", "kubectl apply -f testdata/shop.yaml -f testdata/stall.yaml")
	u.sees("condition met", "kubectl wait --for condition=Established crd/widgets.example.com")
	u.sees("sprocket created", "kubectl apply -f testdata/widget.yaml")

	k := startK9s(u, "shop")
	k.shows(`pods\(shop\)\[1\] .* till \S+ 0/1 Pending 0 n/a counter-1`)
	k.press("d")
	k.shows(`Describe\(shop/till\) .* Service Account: cashier .* Image: till:7`)
	k.press("Escape")
	k.shows(`pods\(shop\)\[1\] .* till`)
	k.press("y")
	k.shows(`YAML\(shop/till\) .* kind: Pod .* imagePullPolicy: IfNotPresent`)
	k.press("Escape")
	k.shows(`pods\(shop\)\[1\] .* till`)
	for _, view := range [][2]string{
		{"deployments", `web 0/2 0 0`},
		{"services", `web ClusterIP 10\.\S+ 80`},
		{"nodes", `counter-1 Ready`},
		{"events", `Warning OutOfPaper pod/till The receipt roll is empty\.`},
		{"widgets", `COLOUR .* sprocket teal`},
	} {
		k.press(":"+view[0], "Enter")
		k.shows(view[0] + `\(\w+\)\[1\] .* ` + view[1])
	}
	k.logsNoFault()
}

// k9s is the real program, in the terminal of a tmux server of its own.
type k9s struct {
	*user
	tmux, socket, log string
}

func startK9s(u *user, namespace string) *k9s {
	t := u.t
	program, tmux := testenv.Program(t, "k9s"), testenv.Program(t, "tmux")
	// The path of t.TempDir can be too long for a socket.
	dir, err := os.MkdirTemp("", "k9s-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	// Without this k9s asks the internet for its latest release.
	if err := os.WriteFile(filepath.Join(dir, "config.yaml"), []byte("k9s: {skipLatestRevCheck: true}\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	u.env = append(u.env, "K9S_CONFIG_DIR="+dir, "LC_ALL=C.UTF-8")
	k := &k9s{user: u, tmux: tmux, socket: filepath.Join(dir, "tmux"), log: filepath.Join(dir, "log")}
	k.terminal("new-session", "-d", "-x", "200", "-y", "60",
		program, "--splashless", "--readonly", "--namespace", namespace, "--logLevel", "warn", "--logFile", k.log)
	t.Cleanup(func() { k.terminal("kill-server") })
	return k
}

// terminal runs a command of tmux. It takes no context, since the test's has ended by the time of the clean-up.
func (k *k9s) terminal(args ...string) string {
	k.t.Helper()
	command := exec.Command(k.tmux, append([]string{"-S", k.socket, "-f", os.DevNull}, args...)...) //nolint:noctx // See above.
	command.Env = k.env
	out, err := command.CombinedOutput()
	if err != nil {
		k.t.Fatalf("tmux %v: %v: %s", args, err, out)
	}
	return string(out)
}

func (k *k9s) press(keys ...string) {
	k.t.Helper()
	k.terminal(append([]string{"send-keys"}, keys...)...)
}

// shows waits for a pattern on the screen, with each run of white space as one space.
func (k *k9s) shows(pattern string) {
	k.t.Helper()
	const errorSign = "😡" // in the status line
	wanted := regexp.MustCompile(pattern)
	k.await("/"+pattern+"/", func() (screen string, done bool) {
		if screen = k.terminal("capture-pane", "-p"); strings.Contains(screen, errorSign) {
			k.t.Fatalf("k9s shows an error:\n%s", screen)
		}
		return screen, wanted.MatchString(strings.Join(strings.Fields(screen), " "))
	})
}

func (k *k9s) await(what string, look func() (seen string, done bool)) {
	k.t.Helper()
	poll, deadline := time.Tick(50*time.Millisecond), time.After(time.Minute)
	for seen, done := look(); !done; seen, done = look() {
		select {
		case <-poll:
		case <-deadline:
			k.t.Fatalf("k9s has not written %s:\n%s", what, seen)
		}
	}
}

// logsNoFault requires that k9s has logged no warning or error but those that kube-apiserver causes too.
func (k *k9s) logsNoFault() {
	k.t.Helper()
	// client-go's part of the log is buffered: its heading comes at once, and its lines with the next flush.
	heading, flushed := regexp.MustCompile(`Log line format:`), regexp.MustCompile(`(?m)^[IWEF]\d{4} `)
	var log []byte
	k.await("its log", func() (text string, done bool) {
		var err error
		if log, err = os.ReadFile(k.log); err != nil {
			k.t.Fatal(err)
		}
		return string(log), !heading.Match(log) || flushed.Match(log)
	})
	fault := regexp.MustCompile(`WRN|ERR|^[WEF]\d{4} `)
	// There is no metrics server; a view is empty until its list arrives; and k9s also asks for nodes under a namespace.
	usual := regexp.MustCompile(`Fail to locate metrics-server|No resources found|Resource=nodes: the server could not find`)
	for line := range strings.Lines(string(log)) {
		if fault.MatchString(line) && !usual.MatchString(line) {
			k.t.Errorf("k9s logged: %s", line)
		}
	}
}
