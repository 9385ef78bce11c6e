//go:build scenario

package faults

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/keelson-io/keelson/internal/launch"
	"github.com/keelson-io/keelson/internal/testenv"
)

func TestReplicasAndSeparateStoresRunAsTheDocsSay(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/replicas.md")
	testenv.Must(t, err)
	commands := regexp.MustCompile(`(?m)^keelson serve (.*)$`).FindAllStringSubmatch(string(page), -1)
	if len(commands) != 4 {
		t.Fatalf("the page has %d commands, and this test knows 4", len(commands))
	}
	postgres := startStore(t, "postgres", 0)
	url := postgres.url(postgres.addresses()...)
	program := built.Path(t)
	c := &cluster{t: t, store: postgres, program: program}
	t.Cleanup(c.close)
	expand := strings.NewReplacer(`"$STORE"`, url, `"$EVENTS"`, url+"&schema=events")
	serve := func(command int, dataDir string) *replica {
		flags := append(strings.Fields(expand.Replace(commands[command][1])), "--data-dir", dataDir, "--listen", "127.0.0.1:0")
		r := &replica{dataDir: dataDir, flags: flags}
		c.replicas = append(c.replicas, r)
		testenv.Must(t, c.start(r))
		return r
	}
	dir := t.TempDir()

	a, b := serve(0, filepath.Join(dir, "a")), serve(1, filepath.Join(dir, "b"))
	a.must(t, 201, "POST", configMaps, named("shared"))
	b.must(t, 200, "GET", configMaps+"/shared", "")
	a.server().Kill()
	b.server().Kill()

	const events, event = "/api/v1/namespaces/default/events", `{"metadata":{"name":"e"},"involvedObject":{"namespace":"default"}}`
	postgres.servers[0].Kill()
	s := serve(2, dir)
	s.must(t, 503, "POST", events, event)
	s.must(t, 201, "POST", configMaps, named("meanwhile"))
	testenv.Must(t, postgres.restart(t.Context()))
	await(t, "events can be listed", func() bool { return s.do("GET", events, "").Code == 200 })
	s.must(t, 201, "POST", events, event)
	if s.server().Kill(); strings.Contains(s.server().Log(), launch.PostgresPassword) {
		t.Errorf("the password is in the log:\n%s", s.server().Log())
	}

	if _, err := launch.Keelson(t.Context(), program, dir); err == nil || !strings.Contains(err.Error(), "--storage-for events=URL") {
		t.Fatalf("a start without the flag got %v", err)
	}
	s = serve(3, dir)
	s.must(t, 404, "GET", events+"/e", "")
	s.server().Kill()
	serve(2, dir).must(t, 200, "GET", events+"/e", "")
}
