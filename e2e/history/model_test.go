package history

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/change"
	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/memory"
	"github.com/keelson-io/keelson/storage/sqlite"
)

var seeds = flag.Uint64("seeds", 1, "how many runs the model makes on each store")

func TestEveryAnswerAboutThePastMatchesAModel(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("memory", seed), func(t *testing.T) {
			log, apart := memory.New(), memory.New()
			runModel(t, 2*seed, func() storage.Log { return log }, apart, nil)
		})
		t.Run(fmt.Sprint("sqlite", seed), func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "db")
			runModel(t, 2*seed+1, reopening(t, func() storage.Log { return must(sqlite.OpenUnsynced(t.Context(), path)) }), nil, nil)
		})
	}
}

// reopening returns a function that closes the last log and opens another.
func reopening(t *testing.T, open func() storage.Log) func() storage.Log {
	var log storage.Log
	t.Cleanup(func() { must(0, log.Close()) })
	return func() storage.Log {
		if log != nil {
			must(0, log.Close())
		}
		log = open()
		return log
	}
}

// The model knows two resources with the same three properties: a label, a status, and a uid.
var (
	modelResources  = []string{"replicationcontrollers", "widgets.example.com"}
	modelNamespaces = []string{"default", "kube-public"}
	modelNames      = []string{"a", "a-b", "b"}
)

// place is a key, or with empty parts many.
type place struct{ resource, namespace, name string }

func (p place) covers(q place) bool {
	return cmp.Or(p.resource, q.resource) == q.resource && cmp.Or(p.namespace, q.namespace) == q.namespace && cmp.Or(p.name, q.name) == q.name
}

func (p place) path() string {
	plural, group, _ := strings.Cut(p.resource, ".")
	path := "/apis/" + group + "/v1/namespaces/" + p.namespace + "/" + plural + "/" + p.name
	return strings.TrimSuffix(strings.NewReplacer("/apis//", "/api/", "namespaces//", "").Replace(path), "/")
}

// version is what an answer shows of an object.
type version struct {
	place
	uid, revision, colour string
	replicas              int
}

// step is one write. Times are numbers of steps: step i is recorded after tick i-1 and by tick i.
type step struct {
	version
	what          change.Type
	user          string
	status        bool
	valid         int
	erased        bool
	tick          time.Time
	clusterMoment string
}

// model is a list of all writes, which it searches from end to end for every answer.
type model struct {
	*server
	random *rand.Rand
	logs   map[string]storage.Log
	steps  []step
	// horizons has for each resource and namespace the last step whose previous version has been compacted.
	horizons map[place]int
	// seen counts the sorts of answer, so that a run cannot pass for want of them.
	seen map[string]int
}

func pick[T any](m *model, among ...T) T { return among[m.random.IntN(len(among))] }

// runModel keeps Widgets in a store of their own if there is one. With a twin, which is the same store as open's, each write
// and each question goes to either of two replicas.
func runModel(t *testing.T, seed uint64, open func() storage.Log, apart, twin storage.Log) {
	m := &model{random: rand.New(rand.NewPCG(seed, 7)), horizons: map[place]int{}, seen: map[string]int{}}
	replicas := []*server{nil}
	restart := func() {
		if replicas[0] != nil {
			must(0, replicas[0].Stop())
		}
		config := keelson.Config{Storage: open()}
		m.logs = map[string]storage.Log{modelResources[0]: config.Storage, modelResources[1]: cmp.Or(apart, config.Storage)}
		if apart != nil {
			config.StorageFor = map[string]storage.Log{modelResources[1]: apart}
		}
		m.server = start(t, config)
		replicas[0] = m.server
	}
	if restart(); twin != nil {
		replicas = append(replicas, start(t, keelson.Config{Storage: twin}))
	}
	m.defineWidgets()
	m.record(step{})
	// These stay, so that no namespace's past is forgotten altogether.
	for _, resource := range modelResources {
		for _, namespace := range modelNamespaces {
			m.write(place{resource, namespace, "kept"})
		}
	}
	for i := range 120 {
		m.write(place{pick(m, modelResources...), pick(m, modelNamespaces...), pick(m, modelNames...)})
		switch {
		case i%40 == 35:
			restart()
		case i%30 == 25:
			m.compact()
		case i == 100:
			m.purge()
		}
		for range 4 {
			m.server = pick(m, replicas...)
			m.checkObjects()
		}
		m.checkChanges()
	}
	for _, sort := range []string{"object", "absent", "grafted", "horizon", "changes", "refused changes", "next page"} {
		if m.seen[sort] == 0 {
			t.Errorf("no answer was of the sort %q: %v", sort, m.seen)
		}
	}
}

// record ends a step with a write to the main store, whose revision is then a moment for all stores.
func (m *model) record(s step) {
	mark := m.Must(201, "POST", namespaces+"/kube-system/configmaps", `{"metadata":{"generateName":"step"}}`)
	s.clusterMoment, s.tick = mark.At("metadata.resourceVersion"), tick()
	m.steps = append(m.steps, s)
}

func (m *model) write(p place) {
	now := len(m.steps)
	s := step{version: version{place: p}, user: pick(m, "ann", "bob"), valid: now}
	headers := []string{"Impersonate-User: " + s.user, "Impersonate-Group: system:masters"}
	if m.random.IntN(5) < 2 {
		s.valid = max(0, now-1-m.random.IntN(30))
		headers = append(headers, validFrom(m.steps[s.valid].tick))
	}
	old, exists, _ := m.recall(p, now, now)
	method, path, code, body := "PATCH", p.path(), 200, ""
	switch choice := m.random.IntN(7); {
	case !exists:
		s.what, s.colour = change.Created, pick(m, "red", "blue")
		method, path, code = "POST", place{p.resource, p.namespace, ""}.path(), 201
		typed := map[string]string{modelResources[1]: `"apiVersion":"example.com/v1","kind":"Widget",`}[p.resource]
		body = fmt.Sprintf(`{%s"metadata":{"name":%q,"labels":{"colour":%q}},"spec":{"selector":{"a":"b"},
			"template":{"metadata":{"labels":{"a":"b"}},"spec":{"containers":[{"name":"c","image":"i"}]}}}}`, typed, p.name, s.colour)
	case choice == 0:
		s.what, method, path = change.Deleted, "DELETE", path+"?propagationPolicy=Background"
	case choice < 3:
		s.what, s.version = change.Updated, old.version
		s.colour = map[string]string{"red": "blue", "blue": "red"}[old.colour]
		body, headers = fmt.Sprintf(`{"metadata":{"labels":{"colour":%q}}}`, s.colour), append(headers, mergePatch)
	default:
		s.what, s.version, s.status = change.Updated, old.version, true
		s.replicas = (old.replicas + pick(m, 1, 2)) % 3
		path, body, headers = path+"/status", fmt.Sprintf(`{"status":{"replicas":%d}}`, s.replicas), append(headers, mergePatch)
	}
	reply := m.Must(code, method, path, body, headers...)
	s.uid, s.revision = reply.At("metadata.uid"), reply.At("metadata.resourceVersion")
	m.record(s)
}

// recall is the definition: the last change recorded by one step among those valid by another. A write to the status
// that was backdated to then moves only the status, of its own object.
func (m *model) recall(p place, recorded, valid int) (found step, exists, grafted bool) {
	var statuses []step
	for i := min(recorded, len(m.steps)-1); i >= 0; i-- {
		switch s := m.steps[i]; {
		case s.place != p || s.valid > valid:
		case s.status && i > valid:
			statuses = append(statuses, s)
		default:
			if j := slices.IndexFunc(statuses, func(late step) bool { return late.uid == s.uid }); j >= 0 {
				s.replicas, s.revision, grafted = statuses[j].replicas, statuses[j].revision, true
			}
			return s, s.what != change.Deleted, grafted
		}
	}
	return step{}, false, false
}

func (m *model) compact() {
	ctx := m.t.Context()
	for _, resource := range modelResources {
		p, through := place{resource, pick(m, modelNamespaces...), ""}, m.random.IntN(len(m.steps)*2/3)
		shelf := storage.Shelf{Scope: storage.Scope{Resource: resource}, Namespace: p.namespace}
		log := m.logs[resource]
		must(0, log.Compact(ctx, map[storage.Shelf]storage.Retention{shelf: {Since: m.steps[through].tick, Bytes: math.MaxInt64}}))
		must(0, log.Tidy(ctx, must(log.Head(ctx)), time.Time{}))
		for i, s := range m.steps[:through+1] {
			if p.covers(s.place) && s.what != change.Created {
				m.horizons[p] = max(m.horizons[p], i)
			}
		}
	}
}

func (m *model) purge() {
	p, now := m.steps[len(m.steps)-1].place, len(m.steps)-1
	m.Must(200, "POST", fmt.Sprintf("%s?resource=%s&namespace=%s&name=%s", change.PurgePath, p.resource, p.namespace, p.name), "")
	for i := range m.steps[:now] {
		m.steps[i].erased = m.steps[i].erased || m.steps[i].place == p && m.steps[i].what != change.Deleted
	}
}

// horizon returns the earliest step that can be asked about.
func (m *model) horizon(p place) (latest int) {
	for shelf, horizon := range m.horizons {
		if (place{p.resource, p.namespace, ""}).covers(shelf) {
			latest = max(latest, horizon)
		}
	}
	return latest
}

// moment names a step by its time or by a revision.
func (m *model) moment(i int) string {
	return pick(m, stamp(m.steps[i].tick), m.steps[i].clusterMoment)
}

// earlier prefers steps that are not long ago, where the backdated writes are.
func (m *model) earlier(than int) int { return max(0, than-m.random.IntN(pick(m, 10, 40, than+1))) }

func (m *model) checkObjects() {
	recorded := m.earlier(len(m.steps) - 1)
	prefix, valid := "/at/"+m.moment(recorded), recorded
	if m.random.IntN(3) > 0 {
		valid = m.earlier(len(m.steps) - 1)
		prefix += "/valid/" + stamp(m.steps[valid].tick)
	}
	p, query := place{resource: pick(m, modelResources...)}, url.Values{}
	colour, replicas := "", -1
	if p.namespace = pick(m, "", modelNamespaces[0], modelNamespaces[1]); p.namespace != "" && m.random.IntN(2) == 0 {
		p.name = pick(m, modelNames...)
	} else {
		query.Set("limit", pick(m, "0", "1", "3"))
		if colour = pick(m, "", "", "red"); colour != "" {
			query.Set("labelSelector", "colour="+colour)
		}
		if replicas = pick(m, -1, -1, 1); replicas >= 0 {
			query.Set("fieldSelector", fmt.Sprint("status.replicas=", replicas))
		}
	}

	var want []version
	var refusal metav1.CauseType
	for _, namespace := range modelNamespaces {
		for _, name := range append(slices.Clone(modelNames), "kept") {
			key := place{p.resource, namespace, name}
			s, exists, grafted := m.recall(key, recorded, valid)
			if !exists || !p.covers(key) {
				continue
			}
			if s.erased {
				refusal = change.CausePurged
			}
			if cmp.Or(colour, s.colour) == s.colour && (replicas < 0 || replicas == s.replicas) {
				if want = append(want, s.version); grafted {
					m.seen["grafted"]++
				}
			}
		}
	}
	if min(recorded, valid) < m.horizon(p) {
		refusal = change.CauseHorizon
	}

	asked := prefix + p.path() + "?" + query.Encode()
	if refusal != "" {
		m.wantRefusal(asked, refusal, p)
	} else if got := m.read(prefix+p.path(), query, p); !slices.Equal(got, want) {
		m.t.Fatalf("%s (steps %d and %d):\n got %v\nwant %v", asked, recorded, valid, got, want)
	}
}

func (m *model) wantRefusal(path string, cause metav1.CauseType, p place) {
	reply := m.Must(410, "GET", path, "")
	if reply.At("details.causes.0.reason") != string(cause) {
		m.t.Fatalf("%s: want the cause %s: %s", path, cause, reply.Body)
	}
	if cause == change.CauseHorizon && p.resource != "" {
		m.seen["horizon"]++
		named, horizon := must(time.Parse(time.RFC3339Nano, reply.At("details.causes.0.message"))), m.horizon(p)
		if named.After(m.steps[horizon].tick) || !named.After(m.steps[horizon-1].tick) || !strings.Contains(reply.At("message"), stamp(named)) {
			m.t.Fatalf("%s: want the horizon of step %d, by %s: %s", path, horizon, m.steps[horizon].tick, reply.Body)
		}
	}
}

// shown is the JSON of a version.
type shown struct {
	Metadata metav1.ObjectMeta
	Status   struct{ Replicas int }
}

func (o shown) version(resource string) version {
	meta := o.Metadata
	return version{place{resource, meta.Namespace, meta.Name}, string(meta.UID), meta.ResourceVersion, meta.Labels["colour"], o.Status.Replicas}
}

func (m *model) read(path string, query url.Values, p place) (got []version) {
	if p.name != "" {
		if reply := m.Do("GET", path, ""); reply.Code != 404 {
			var o shown
			must(0, json.Unmarshal(m.Must(200, "GET", path, "").Body, &o))
			m.seen["object"]++
			return []version{o.version(p.resource)}
		}
		m.seen["absent"]++
		return nil
	}
	for {
		var page struct {
			Metadata metav1.ListMeta
			Items    []shown
		}
		must(0, json.Unmarshal(m.Must(200, "GET", path+"?"+query.Encode(), "").Body, &page))
		for _, o := range page.Items {
			got = append(got, o.version(p.resource))
		}
		if page.Metadata.Continue == "" {
			return got
		}
		m.seen["next page"]++
		query.Set("continue", page.Metadata.Continue)
	}
}

// checkChanges asks for the history of an object, of a resource or of a namespace.
func (m *model) checkChanges() {
	p := place{pick(m, "", modelResources[0], modelResources[1]), pick(m, modelNamespaces...), ""}
	if p.resource != "" {
		p.name = pick(m, "", pick(m, modelNames...))
	}
	until := m.earlier(len(m.steps) - 1)
	since, user := m.earlier(until), pick(m, "", "ann")
	query := url.Values{
		"resource": {p.resource}, "namespace": {p.namespace}, "name": {p.name}, "user": {user}, "objects": {"true"},
		"since": {m.moment(since)}, "until": {m.moment(until)}, "limit": {pick(m, "2", "500")},
	}.Encode()
	// Only a store that had no change at all in that time has nothing to refuse. Its answer must then be the whole one.
	lost := slices.ContainsFunc(m.steps[since+1:until+1], func(s step) bool {
		return cmp.Or(p.resource, s.resource) == s.resource && since < m.horizon(place{s.resource, p.namespace, ""})
	})
	if lost || since < m.horizon(p) && m.Do("GET", change.HistoryPath+"?"+query, "").Code != 200 {
		m.seen["refused changes"]++
		m.wantRefusal(change.HistoryPath+"?"+query, change.CauseHorizon, p)
		return
	}

	var got, want []string
	describe := func(s step, recorded int, purged bool, fields []string, before, after version) string {
		return fmt.Sprint(s.place, s.what, s.user, s.status, recorded, s.valid, purged, fields, before, after)
	}
	for i := since + 1; i <= until; i++ {
		s := m.steps[i]
		if !p.covers(s.place) || cmp.Or(user, s.user) != s.user {
			continue
		}
		var fields []string
		var before, after version
		old, existed, _ := m.recall(s.place, i-1, i-1)
		if existed && !old.erased {
			before = old.version
		}
		if s.what != change.Deleted && !s.erased {
			after = s.version
		}
		purged := s.erased || existed && old.erased
		if s.what == change.Updated && !purged {
			fields = []string{map[bool]string{false: "metadata.labels.colour", true: "status.replicas"}[s.status]}
		}
		want = append(want, describe(s, i, purged, fields, before, after))
	}
	stepOf := func(t time.Time) int { return slices.IndexFunc(m.steps, func(s step) bool { return !t.After(s.tick) }) }
	for _, c := range m.changes(query).Items {
		if !slices.Contains(modelResources, c.Resource) {
			continue // The controllers furnish the namespace.
		}
		var sides [2]version
		for i, data := range [2][]byte{c.Before, c.After} {
			if o := (shown{}); data != nil {
				must(0, json.Unmarshal(data, &o))
				sides[i] = o.version(c.Resource)
			}
		}
		if c.Revision != 0 && c.After != nil && strconv.FormatInt(c.Revision, 10) != sides[1].revision {
			m.t.Fatalf("revision %d has the object of %s", c.Revision, sides[1].revision)
		}
		s := step{what: c.Type, user: c.User, status: c.Subresource == "status", valid: stepOf(c.Valid)}
		s.place = place{c.Resource, c.Namespace, c.Name}
		got = append(got, describe(s, stepOf(c.Recorded), c.Purged, c.Fields, sides[0], sides[1]))
	}
	if m.seen["changes"] += len(got); !slices.Equal(got, want) {
		m.t.Fatalf("%s (steps %d to %d):\n got %s\nwant %s", query, since, until, strings.Join(got, "\n     "), strings.Join(want, "\n     "))
	}
}
