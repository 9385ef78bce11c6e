package keelson_test

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/keelson-io/keelson"
	keelsonv1 "github.com/keelson-io/keelson/apis/keelson/v1"
	"github.com/keelson-io/keelson/internal/guard/flow"
	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/memory"
)

const (
	flowSchemas    = "/apis/flowcontrol.apiserver.k8s.io/v1/flowschemas"
	priorityLevels = "/apis/flowcontrol.apiserver.k8s.io/v1/prioritylevelconfigurations"
	asMia, asNed   = "Impersonate-User: mia", "Impersonate-User: ned"
)

func (l limited) letEveryoneIn() limited {
	l.Must(201, "POST", l.prefix+"/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", `{"metadata":{"name":"everyone"},
		"roleRef":{"kind":"ClusterRole","name":"cluster-admin"},"subjects":[{"kind":"Group","name":"system:authenticated"}]}`)
	return l
}

// flowOf returns what the server says of a user's requests, or of the events for their watches.
func (l limited) flowOf(user string, events bool) flow.Flow {
	var report flow.Report
	if err := json.Unmarshal(l.Must(200, "GET", l.prefix+"/keelson/v1/usage/requests", "").Body, &report); err != nil {
		l.t.Fatal(err)
	}
	wanted := func(f flow.Flow) bool { return f.Distinguisher == user && events == (f.Level == "(watch-events)") }
	if i := slices.IndexFunc(report.Flows, wanted); i >= 0 {
		return report.Flows[i]
	}
	return flow.Flow{}
}

// holdCreates adds a webhook that allows the creates of a resource, but only once it is opened.
func (l limited) holdCreates(resource string) (calls *atomic.Int64, open func()) {
	calls, release := new(atomic.Int64), make(chan struct{})
	hook := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review struct{ Request struct{ UID string } }
		_ = json.NewDecoder(r.Body).Decode(&review)
		calls.Add(1)
		<-release
		fmt.Fprintf(w, `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"uid":%q,"allowed":true}}`, review.Request.UID)
	}))
	open = sync.OnceFunc(func() { close(release) })
	l.t.Cleanup(hook.Close)
	l.t.Cleanup(open)
	bundle := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: hook.Certificate().Raw}))
	l.Must(201, "POST", "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations", fmt.Sprintf(`{"metadata":{"name":"slow"},
		"webhooks":[{"name":"slow.example.com","sideEffects":"None","admissionReviewVersions":["v1"],"timeoutSeconds":30,
		"clientConfig":{"url":%q,"caBundle":%q},"rules":[{"operations":["CREATE"],"apiGroups":[""],"apiVersions":["v1"],"resources":[%q]}]}]}`,
		hook.URL, bundle, resource))
	return calls, open
}

// computing reports whether a request of an ordinary user is.
func (l limited) computing() bool {
	return !strings.Contains(string(l.Must(200, "GET", "/metrics", "").Body),
		`current_executing_seats{flow_schema="global-default",priority_level="global-default"} 0`)
}

func schemaOfMia(level string) string {
	return fmt.Sprintf(`{"metadata":{"name":"mia"},"spec":{"priorityLevelConfiguration":{"name":%q},"distinguisherMethod":{"type":"ByUser"},
		"rules":[{"subjects":[{"kind":"User","user":{"name":"mia"}}],
		"resourceRules":[{"verbs":["*"],"apiGroups":["*"],"resources":["*"],"namespaces":["*"]}]}]}}`, level)
}

func TestTheStandardFlowControlIsKeptAndSchemasSayIfTheyDangle(t *testing.T) {
	t.Parallel()
	root := startLimited(t, keelson.Config{})
	for _, s := range []limited{root.letEveryoneIn(), root.workspace("tenant").letEveryoneIn()} {
		schemas, levels := s.prefix+flowSchemas, s.prefix+priorityLevels
		wantSchema := func(schema, level string) {
			t.Helper()
			header := s.Must(200, "GET", s.maps("default"), "", asMia).Header
			if header.Get("X-Kubernetes-PF-FlowSchema-UID") != s.Must(200, "GET", schemas+"/"+schema, "").At("metadata.uid") ||
				header.Get("X-Kubernetes-PF-PriorityLevel-UID") != s.Must(200, "GET", levels+"/"+level, "").At("metadata.uid") {
				t.Errorf("%q: the headers %v do not name %s and %s", s.prefix, header, schema, level)
			}
		}
		becomes := func(path, field, want string) {
			t.Helper()
			s.until(path+" has "+want, func() bool { return s.Do("GET", path, "").At(field) == want })
		}
		const dangling, shares = "status.conditions.0.status", "spec.limited.nominalConcurrencyShares"
		becomes(schemas+"/catch-all", dangling, "False")
		s.Must(201, "POST", schemas, schemaOfMia("mine"))
		becomes(schemas+"/mia", dangling, "True")
		wantSchema("global-default", "global-default")
		s.Must(201, "POST", levels, `{"metadata":{"name":"mine"},"spec":{"type":"Limited","limited":{"limitResponse":{"type":"Reject"}}}}`)
		wantSchema("mia", "mine")
		becomes(schemas+"/mia", dangling, "False")
		s.Must(200, "DELETE", schemas+"/mia", "")
		wantSchema("global-default", "global-default")

		s.Must(200, "PATCH", levels+"/node-high",
			`{"metadata":{"annotations":{"apf.kubernetes.io/autoupdate-spec":"false"}},"spec":{"limited":{"nominalConcurrencyShares":7}}}`, asMerge)
		s.Must(200, "PATCH", levels+"/system", `{"spec":{"limited":{"nominalConcurrencyShares":7}}}`, asMerge)
		s.Must(200, "DELETE", schemas+"/probes", "")
		becomes(levels+"/system", shares, "30")
		becomes(schemas+"/probes", dangling, "False")
		if got := s.Must(200, "GET", levels+"/node-high", "").At(shares); got != "7" {
			t.Errorf("%q: a level that is not to be updated has %s shares", s.prefix, got)
		}
	}
}

func TestAWaitingWebhookFillsOnlyItsCallersFlow(t *testing.T) {
	t.Parallel()
	s := startLimited(t, keelson.Config{}).letEveryoneIn()
	calls, open := s.holdCreates("secrets")
	// 5 of 250 shares are 12 of 600 requests.
	s.Must(201, "POST", priorityLevels, `{"metadata":{"name":"narrow"},"spec":{"type":"Limited","limited":{"nominalConcurrencyShares":5,
		"borrowingLimitPercent":0,"limitResponse":{"type":"Queue","queuing":{"queues":4,"handSize":1,"queueLengthLimit":3}}}}}`)
	s.Must(201, "POST", flowSchemas, schemaOfMia("narrow"))

	var writers sync.WaitGroup
	for i := range 15 {
		writers.Go(func() {
			if reply := s.Do("POST", "/api/v1/namespaces/default/secrets", named(fmt.Sprint("s", i)), asMia); reply.Code != 201 {
				t.Errorf("got %s", reply.Body)
			}
		})
		s.until("the request is under way or waits", func() bool {
			return calls.Load()+int64(s.flowOf("mia", false).Waiting) == int64(i+1) && calls.Load() == int64(min(i+1, 12))
		})
	}
	refusal := s.Do("GET", s.maps("default"), "", asMia)
	if wantRefusal(t, refusal, 429, `FlowSchema "mia"`, `level "narrow"`); refusal.Header.Get("Retry-After") != "1" {
		t.Errorf("the headers are %v", refusal.Header)
	}
	s.Must(201, "POST", s.maps("default"), named("meanwhile"), asNed)
	metrics := string(s.Must(200, "GET", "/metrics", "").Body)
	for _, want := range []string{
		`current_executing_requests{flow_schema="mia",priority_level="narrow"} 12`, `current_executing_seats{flow_schema="mia",priority_level="narrow"} 0`,
		`current_inqueue_requests{flow_schema="mia",priority_level="narrow"} 3`,
		`rejected_requests_total{flow_schema="mia",priority_level="narrow",reason="queue-full"} 1`,
	} {
		if !strings.Contains(metrics, "\napiserver_flowcontrol_"+want+"\n") {
			t.Errorf("the metrics lack %s", want)
		}
	}
	open()
	writers.Wait()
}

func TestSlowClientsAndOpenWatchesHoldNoSeat(t *testing.T) {
	t.Parallel()
	s := startLimited(t, keelson.Config{}).letEveryoneIn()
	for i := range 8 {
		s.Must(201, "POST", s.maps("default"), fmt.Sprintf(`{"metadata":{"name":"m%d"},"data":{"k":%q}}`, i, strings.Repeat("x", 900_000)))
	}
	// Each of these is more than the client's window, and is not read.
	for _, query := range []string{"", "", "?watch=true", "?watch=true"} {
		answer, err := s.Open("GET", s.maps("default")+query, "", asMia)
		if err != nil {
			t.Fatal(err)
		}
		defer answer.Body.Close()
	}
	unsent, _ := io.Pipe()
	upload, err := http.NewRequestWithContext(t.Context(), http.MethodPost, s.URL()+s.maps("default"), unsent)
	if err != nil {
		t.Fatal(err)
	}
	defer unsent.Close()
	upload.Header.Set("Impersonate-User", "mia")
	go func() {
		if answer, err := s.Client.Do(upload); err == nil {
			_ = answer.Body.Close()
		}
	}()
	s.until("all five wait for their client", func() bool { return s.flowOf("mia", false).UnderWay == 5 && !s.computing() })

	watch, err := s.Open("GET", s.maps("default")+"?watch=true&fieldSelector=metadata.name%3Dm0", "", asNed) //nolint:bodyclose // It is closed below.
	if err != nil {
		t.Fatal(err)
	}
	defer watch.Body.Close()
	go func() { _, _ = io.Copy(io.Discard, watch.Body) }()
	s.until("the watch is no longer under way", func() bool { return s.flowOf("ned", false).UnderWay == 0 })
	count := 0
	s.until("a large event is charged", func() bool {
		count++
		s.Must(200, "PATCH", s.maps("default")+"/m0", fmt.Sprintf(`{"data":{"n":"%d"}}`, count), asMerge)
		return s.flowOf("ned", true).Cores > 0
	})
}

func TestARequestThatWaitsForANodeIsNotComputing(t *testing.T) {
	t.Parallel()
	arrived, release := make(chan struct{}), make(chan struct{})
	kubelet := httptest.NewTLSServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			close(arrived)
			<-release
		}
	}))
	defer kubelet.Close()
	s := startLimited(t, keelson.Config{Nodes: keelson.Nodes{TrustAnyKubelet: true}}).letEveryoneIn()
	s.Must(201, "POST", "/api/v1/nodes", fmt.Sprintf(`{"metadata":{"name":"edge","labels":{%q:"poll"}},
		"status":{"addresses":[{"type":"InternalIP","address":"127.0.0.1"}],"daemonEndpoints":{"kubeletEndpoint":{"Port":%d}}}}`,
		keelsonv1.StatusModeLabel, kubelet.Listener.Addr().(*net.TCPAddr).Port))
	var asking sync.WaitGroup
	asking.Go(func() { s.Do("GET", "/api/v1/nodes/edge/proxy/slow", "", asMia) })
	if <-arrived; s.computing() {
		t.Error("the wait is charged")
	}
	close(release)
	asking.Wait()
}

func TestAllTheWritersOfALimitedUserShareAFlush(t *testing.T) {
	t.Parallel()
	const writers = 64
	log := &distantLog{Log: memory.New()}
	s := startLimited(t, keelson.Config{Storage: unshared{log}}).letEveryoneIn()
	s.Settled()
	var batches atomic.Int64
	full := make(chan struct{})
	log.appending.Store(new(func([]storage.Txn) {
		batches.Add(1)
		<-full
	}))
	var writes sync.WaitGroup
	for i := range writers {
		writes.Go(func() { s.Do("POST", s.maps("default"), named(fmt.Sprint("m", i)), asMia) })
	}
	s.until("all wait for the log", func() bool { return s.flowOf("mia", false).UnderWay == writers && !s.computing() })
	close(full)
	if writes.Wait(); batches.Load() > writers/4 || s.used("default", "configmaps").Objects != writers {
		t.Errorf("the writes took %d flushes", batches.Load())
	}
}

type unshared struct{ storage.Log }

func (unshared) Shared() bool { return false }
