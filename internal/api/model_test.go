package api_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/servertest"
	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/memory"
	"github.com/keelson-io/keelson/storage/sqlite"
)

// model is what the API should hold: every state of the Secrets that there has been.
type model struct {
	t      *testing.T
	random *rand.Rand
	server *servertest.Server
	states []snapshot
}

type snapshot struct {
	revision string
	objects  map[string]record // by "namespace/name"
}

type record struct {
	revision, colour string
	held, deleted    bool
}

var modelNamespaces = []string{"default", "kube-system"}

func TestRandomRequestsMatchAModelOnEveryDriver(t *testing.T) {
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("memory", seed), func(t *testing.T) {
			log := memory.New()
			runModel(t, seed, func() storage.Log { return log })
		})
		t.Run(fmt.Sprint("sqlite", seed), func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "db")
			var log storage.Log
			t.Cleanup(func() { log.Close() })
			runModel(t, seed, func() storage.Log {
				if log != nil {
					log.Close()
				}
				log = must(sqlite.Open(t.Context(), path))
				return log
			})
		})
	}
}

func runModel(t *testing.T, seed uint64, reopen func() storage.Log) {
	t.Parallel()
	m := &model{t: t, random: rand.New(rand.NewPCG(seed, 7))}
	for range 3 {
		m.server = servertest.Start(t, keelson.Config{Storage: reopen(), Controllers: []string{"none"}}).Settled()
		if m.states == nil {
			m.states = []snapshot{{m.head(), map[string]record{}}}
		}
		for i := 0; i < 150 && !t.Failed(); i++ {
			[]func(){m.write, m.write, m.write, m.write, m.list, m.watch}[m.random.IntN(6)]()
		}
		if err := m.server.Stop(); err != nil {
			t.Fatal(err)
		}
	}
}

func (m *model) head() string { return version(m.server.Must(200, "GET", secrets+"?limit=1", "")) }

func (m *model) colour() string { return []string{"red", "blue"}[m.random.IntN(2)] }

// write makes one random request, and checks its code and whether it made a revision.
func (m *model) write() {
	namespace, name := modelNamespaces[m.random.IntN(2)], "s"+strconv.Itoa(m.random.IntN(4))
	id, collection, now := namespace+"/"+name, "/api/v1/namespaces/"+namespace+"/secrets", m.states[len(m.states)-1]
	old, exists := now.objects[id]
	next, code := old, http.StatusOK
	if !exists {
		code = http.StatusNotFound
	}
	var request []string
	switch m.random.IntN(5) {
	case 0, 1:
		next, code = record{colour: m.colour(), held: m.random.IntN(2) == 0}, http.StatusCreated
		finalizers := map[bool]string{true: `"a.example/hold"`}[next.held]
		request = []string{"POST", collection, fmt.Sprintf(`{"metadata":{"name":%q,"labels":{"c":%q},"finalizers":[%s]}}`, name, next.colour, finalizers)}
		if exists {
			code = http.StatusConflict
		}
	case 2:
		next.colour = m.colour()
		from := m.states[max(0, len(m.states)-1-m.random.IntN(6))].objects[id].revision
		request = []string{"PATCH", collection + "/" + name, fmt.Sprintf(`{"metadata":{"resourceVersion":%q,"labels":{"c":%q}}}`, from, next.colour), mergePatch}
		if exists && from != "" && from != old.revision {
			code = http.StatusConflict
		}
	case 3:
		next.held = false
		request = []string{"PATCH", collection + "/" + name, `{"metadata":{"finalizers":null}}`, mergePatch}
	default:
		next.deleted = true
		request = []string{"DELETE", collection + "/" + name, ""}
	}

	m.server.Must(code, request[0], request[1], request[2], request[3:]...)
	head, changes := m.head(), code < 300 && next != old
	if changes == (head == now.revision) {
		m.t.Fatalf("%q: the head went from %s to %s", request, now.revision, head)
	}
	if changes {
		objects := maps.Clone(now.objects)
		next.revision = head
		if objects[id] = next; next.deleted && !next.held {
			delete(objects, id)
		}
		m.states = append(m.states, snapshot{head, objects})
	}
}

// list pages through a past state while writes go on.
func (m *model) list() {
	past, colour := m.states[m.random.IntN(len(m.states))], []string{"red", "blue", "none"}[m.random.IntN(3)]
	var got, want []string
	for _, id := range slices.Sorted(maps.Keys(past.objects)) {
		if past.objects[id].colour != colour {
			want = append(want, id+"@"+past.objects[id].revision)
		}
	}
	path := fmt.Sprintf("/api/v1/secrets?limit=%d", 1+m.random.IntN(3))
	if colour != "none" {
		path += "&labelSelector=c!%3D" + colour
	}
	for from := "&resourceVersionMatch=Exact&resourceVersion=" + past.revision; from != "&continue="; m.write() {
		page := m.server.Must(200, "GET", path+from, "")
		for i := 0; page.At(fmt.Sprint("items.", i)) != ""; i++ {
			at := fmt.Sprintf("items.%d.metadata.", i)
			got = append(got, page.At(at+"namespace")+"/"+page.At(at+"name")+"@"+page.At(at+"resourceVersion"))
		}
		if left := len(want) - len(got); colour == "none" && left > 0 {
			expect(m.t, page, "metadata.remainingItemCount", strconv.Itoa(left))
		}
		expect(m.t, page, "metadata.resourceVersion", past.revision)
		from = "&continue=" + page.At("metadata.continue")
	}
	if !slices.Equal(got, want) {
		m.t.Errorf("%s at %s: got %v, want %v", path, past.revision, got, want)
	}
}

// watch follows one colour from a past state, through writes that come later.
func (m *model) watch() {
	first, colour := m.random.IntN(len(m.states)), m.colour()
	next := open(m.t, m.server, "/api/v1/secrets?watch=1&labelSelector=c%3D"+colour+"&resourceVersion="+m.states[first].revision)
	m.write()
	for i, state := range m.states[first+1:] {
		before := m.states[first+i].objects
		all := maps.Clone(before)
		maps.Copy(all, state.objects)
		for id := range all {
			was, is := before[id].colour == colour, state.objects[id].colour == colour
			what := map[[2]bool]string{{false, true}: "ADDED", {true, true}: "MODIFIED", {true, false}: "DELETED"}[[2]bool{was, is}]
			if what != "" && before[id] != state.objects[id] {
				expect(m.t, next(), "type", what, "object.metadata.resourceVersion", state.revision, "object.metadata.name", filepath.Base(id))
			}
		}
	}
}
