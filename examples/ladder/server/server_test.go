//go:build unix

package main

import (
	"bufio"
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/examples/ladder/greeting"
	"github.com/keelson-io/keelson/examples/ladder/internal/manual"
	"github.com/keelson-io/keelson/internal/servertest"
	"github.com/keelson-io/keelson/internal/testenv"
	"github.com/keelson-io/keelson/kind"
	"github.com/keelson-io/keelson/storage/sqlite"
)

func TestMain(m *testing.M) { manual.Main(m, main) }

const greetings = "/apis/ladder.example.com/v1/namespaces/default/greetings"

// restartable returns a function that starts Keelson anew on one store and one port, with some kinds compiled in.
func restartable(t *testing.T) func(kinds []*kind.Kind) *servertest.Server {
	config := keelson.Config{DataDir: t.TempDir()}
	var running *servertest.Server
	return func(kinds []*kind.Kind) *servertest.Server {
		if running != nil {
			testenv.Must(t, running.Stop())
			testenv.Must(t, config.Storage.Close())
		}
		store, err := sqlite.Open(t.Context(), filepath.Join(config.DataDir, "keelson.db"))
		testenv.Must(t, err)
		t.Cleanup(func() { _ = store.Close() })
		config.Storage, config.Kinds = store, kinds
		running = servertest.Start(t, config)
		config.Listen = strings.TrimPrefix(running.URL(), "https://")
		return running
	}
}

// watcher is a client that lists once, and from then on only resumes its watch.
type watcher struct {
	mu       sync.Mutex
	versions []string
}

// passing reports whether a client just tries again after a code. A restart may catch a request at any step.
func passing(code int) bool {
	return code == http.StatusServiceUnavailable || code == http.StatusGatewayTimeout || code == http.StatusTooManyRequests
}

func (w *watcher) run(ctx context.Context, t *testing.T, s *servertest.Server, from string) {
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, s.URL()+greetings+"?watch=1&allowWatchBookmarks=1&resourceVersion="+from, nil)
		answer, err := s.Client.Do(request)
		if err != nil {
			continue
		}
		if answer.StatusCode != http.StatusOK && !passing(answer.StatusCode) {
			t.Errorf("the watch got %s", answer.Status)
		}
		for lines := bufio.NewScanner(answer.Body); answer.StatusCode == http.StatusOK && lines.Scan(); {
			switch event := (servertest.Reply{Body: lines.Bytes()}); event.At("type") {
			case "MODIFIED":
				w.mu.Lock()
				w.versions = append(w.versions, event.At("object.metadata.resourceVersion"))
				w.mu.Unlock()
				fallthrough
			case "BOOKMARK":
				from = event.At("object.metadata.resourceVersion")
			case "": // The connection broke within a line.
			default:
				if code, _ := strconv.Atoi(event.At("object.code")); !passing(code) {
					t.Errorf("the watch got %s", event.Body)
				}
			}
		}
		answer.Body.Close()
	}
}

func (w *watcher) await(t *testing.T, written []string) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		w.mu.Lock()
		seen := slices.Clone(w.versions)
		w.mu.Unlock()
		if slices.Equal(seen, written) {
			return
		} else if len(seen) >= len(written) || time.Now().After(deadline) {
			t.Fatalf("the watcher has seen %v, and written were %v", seen, written)
		}
	}
}

func TestAKindMovesUpAndDownWithItsObjectsAndItsWatcher(t *testing.T) {
	restart := restartable(t)
	s := restart(nil)
	shell := manual.NewShell(t, s.KubeconfigPath())
	shell.Run("kubectl create -f ladder/crd/greetings.yaml; kubectl apply -f ladder/crd/hello.yaml")
	first := s.Must(200, "GET", greetings+"/hello", "")
	const maps = "/api/v1/namespaces/default/configmaps"
	s.Must(201, "POST", maps, `{"metadata":{"name":"card","ownerReferences":[`+
		`{"apiVersion":"ladder.example.com/v1","kind":"Greeting","name":"hello","uid":"`+first.At("metadata.uid")+`"}]}}`)

	var client watcher
	var watching sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	defer watching.Wait()
	defer stop()
	watching.Go(func(s *servertest.Server) func() {
		return func() { client.run(ctx, t, s, first.At("metadata.resourceVersion")) }
	}(s))

	var written []string
	on := func(rung string) {
		t.Helper()
		// Each version of an own server becomes available by itself.
		versions := "v1,v1beta1"
		if rung == "CRD" {
			versions = "v1"
		}
		shell.Run(fmt.Sprintf(
			`until keelson apis | grep '^greetings.* %s  *%s .* ok$' && kubectl get greet hello; do sleep 0.1; done`, versions, rung))
		const patch = "Content-Type: application/merge-patch+json"
		s.Must(422, "PATCH", greetings+"/hello", `{"spec":{"name":"Hi","salutation":"Hi"}}`, patch)
		now := s.Must(200, "PATCH", greetings+"/hello", fmt.Sprintf(`{"spec":{"salutation":"Hello %d"}}`, len(written)), patch)
		if now.At("metadata.uid") != first.At("metadata.uid") || now.At("spec.name") != "world" {
			t.Fatalf("on the rung %s the object is %s", rung, now.Body)
		}
		written = append(written, now.At("metadata.resourceVersion"))
		client.await(t, written)
		s.Must(200, "GET", maps+"/card", "")
		shell.Want("kubectl get greetings --field-selector spec.name=world", `hello +Hello \d`)
	}
	const register = "KUBECONFIG=server.kubeconfig go run ./ladder/server &\n" +
		"until kubectl get crd -l keelson.dev/own-server -o name | grep greetings; do sleep 0.1; done"

	on("CRD")
	server := shell.Run(shell.Block("own server"))
	on("own server")
	shell.Want("kubectl get greetings.v1beta1.ladder.example.com hello -o yaml", "who: world")
	shell.Want("keelson export; keelson backup backup; tail -n +2 backup | gunzip | grep -a -c 'Hello 1'",
		"salutation: Hello 1", `(?m)^[1-9]$`)
	shell.Run(shell.Block("down"))
	server.Kill()
	on("CRD")

	s = restart(greeting.Kinds())
	on("Go kind")
	server = shell.Run(register)
	s = restart(nil)
	on("own server")
	said := s.Must(201, "POST", greetings+"/hello/say", "{}")
	now := s.Must(200, "GET", greetings+"/hello", "")
	written = append(written, now.At("metadata.resourceVersion"))
	if said.At("message") != "Hello 4, world!" || now.At("status.message") == "" {
		t.Errorf("the action answered %s, and left %s", said.Body, now.Body)
	}

	s = restart(greeting.Kinds())
	server.Kill()
	shell.Run(shell.Block("down"))
	on("Go kind")
	s = restart(nil)
	on("CRD")
}
