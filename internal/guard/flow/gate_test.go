package flow

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	v1 "k8s.io/api/flowcontrol/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/keelson-io/keelson/internal/guard/internal/snapshot"
)

// asking makes a request from "USER[,GROUP] VERB PATH" or "USER[,GROUP] VERB [GROUP:]RESOURCE[/SUBRESOURCE] [NAMESPACE]".
func asking(text string) *authorizer.AttributesRecord {
	words := append(strings.Fields(text), "")
	names := strings.Split(words[0], ",")
	a := &authorizer.AttributesRecord{User: &user.DefaultInfo{Name: names[0], Groups: append(names[1:], user.AllAuthenticated)}, Verb: words[1]}
	if strings.HasPrefix(words[2], "/") {
		a.Path = words[2]
		return a
	}
	group, resource, grouped := strings.Cut(words[2], ":")
	if !grouped {
		group, resource = "", group
	}
	a.ResourceRequest, a.APIGroup, a.Namespace = true, group, words[3]
	a.Resource, a.Subresource, _ = strings.Cut(resource, "/")
	return a
}

func schemaFor(name, level string, precedence int32, rule v1.PolicyRulesWithSubjects) *v1.FlowSchema {
	rule.Subjects = []v1.Subject{{Kind: v1.SubjectKindUser, User: &v1.UserSubject{Name: "mia"}}}
	return &v1.FlowSchema{ObjectMeta: metav1.ObjectMeta{Name: name, UID: "schema-uid"}, Spec: v1.FlowSchemaSpec{
		MatchingPrecedence: precedence, PriorityLevelConfiguration: v1.PriorityLevelConfigurationReference{Name: level},
		Rules: []v1.PolicyRulesWithSubjects{rule},
	}}
}

func onPaths(urls ...string) v1.PolicyRulesWithSubjects {
	return v1.PolicyRulesWithSubjects{NonResourceRules: []v1.NonResourcePolicyRule{{Verbs: []string{"get"}, NonResourceURLs: urls}}}
}

func TestRequestsGoToTheFirstSchemaThatMatches(t *testing.T) {
	statuses := v1.PolicyRulesWithSubjects{ResourceRules: []v1.ResourcePolicyRule{{
		Verbs: []string{"patch"}, APIGroups: []string{""}, Resources: []string{"pods/status"}, Namespaces: []string{"shop"},
	}}}
	r, err := readRules(new(snapshot.Cluster).With(schemaResource,
		schemaFor("b-statuses", "system", 50, statuses), schemaFor("a-statuses", "system", 50, statuses),
		schemaFor("dangling", "missing", 10, onPaths("*")), schemaFor("paths", "system", 60, onPaths("/version", "/openapi/*")),
	), true)
	if err != nil {
		t.Fatal(err)
	}
	for request, want := range map[string]string{
		"admin,system:masters list pods": "exempt admin",
		"mia get /readyz":                "probes mia",
		"mia get /version":               "paths ",
		"mia get /openapi/v3/api":        "paths ",
		"mia get /versions":              "global-default mia",
		"mia patch pods/status shop":     "a-statuses ",
		"mia patch pods shop":            "global-default mia",
		"mia patch pods/status other":    "global-default mia",
		"mia patch pods/status":          "global-default mia",
		"system:node:a,system:nodes update coordination.k8s.io:leases kube-node-lease": "system-node-high system:node:a",
		"system:node:a,system:nodes list pods":                                         "system-nodes system:node:a",
		"system:kube-scheduler update coordination.k8s.io:leases kube-system":          "system-leader-election system:kube-scheduler",
		"system:kube-scheduler create pods/binding shop":                               "kube-scheduler shop",
		"system:serviceaccount:kube-system:gc list pods shop":                          "kube-system-service-accounts shop",
		"system:serviceaccount:shop:x,system:serviceaccounts list pods":                "service-accounts system:serviceaccount:shop:x",
	} {
		if s, distinguisher := r.classify(asking(request)); s.name+" "+distinguisher != want {
			t.Errorf("%s: got %s %s, want %s", request, s.name, distinguisher, want)
		}
	}
}

func TestOnlyTheRootHasALevelThatNothingHoldsBack(t *testing.T) {
	cluster := new(snapshot.Cluster).With(schemaResource, schemaFor("mine", "exempt", 5, onPaths("*")))
	for _, root := range []bool{true, false} {
		r, _ := readRules(cluster, root)
		s, _ := r.classify(asking("mia get /api"))
		if wantLabel := map[bool]string{true: "mine", false: tenantLabel}[root]; s.level.free != root || s.labels != (labels{wantLabel, "exempt"}) {
			t.Errorf("root %t: free %t, labels %v", root, s.level.free, s.labels)
		}
	}
}

// narrow has mia's requests run one at a time, with room for two more to wait.
func narrow() *snapshot.Cluster {
	return new(snapshot.Cluster).With(schemaResource, schemaFor("narrow", "narrow", 5, onPaths("*"))).With(levelResource,
		&v1.PriorityLevelConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "narrow", UID: "level-uid"}, Spec: v1.PriorityLevelConfigurationSpec{
			Limited: &v1.LimitedPriorityLevelConfiguration{BorrowingLimitPercent: new(int32), LimitResponse: v1.LimitResponse{
				Queuing: &v1.QueuingConfiguration{Queues: 4, HandSize: 1, QueueLengthLimit: 2},
			}},
		}})
}

func TestAWaitEndsWithATurnATimeOutOrItsClient(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate, cluster := NewGate(2), narrow()
		defer gate.Close()
		admit := func(ctx context.Context) (*Ticket, <-chan error) {
			ticket, outcome := new(Ticket), make(chan error, 1)
			go func() {
				header := http.Header{}
				outcome <- gate.Admit(ctx, ticket, 0, cluster, asking("mia get /api"), header)
				got := header.Get("X-Kubernetes-PF-FlowSchema-UID") + header.Get("X-Kubernetes-PF-PriorityLevel-UID")
				if got != "schema-uidlevel-uid" {
					t.Errorf("the headers name %q", got)
				}
			}()
			synctest.Wait()
			return ticket, outcome
		}
		refused := func(what string, outcome <-chan error) {
			err := <-outcome
			if delay, _ := apierrors.SuggestsClientDelay(err); !apierrors.IsTooManyRequests(err) || delay != 1 {
				t.Errorf("%s: %v", what, err)
			}
		}
		first, _ := admit(t.Context())
		first.Pause()
		impatient, leave := context.WithCancel(t.Context())
		_, left := admit(impatient)
		_, late := admit(t.Context())
		_, surplus := admit(t.Context())
		refused("a full queue", surplus)
		leave()
		refused("a client that left", left)
		time.Sleep(longestWait - time.Second)
		next, turn := admit(t.Context())
		refused("a long wait", late)
		first.Done()
		if err := <-turn; err != nil {
			t.Error(err)
		}
		next.Done()

		got := gather(t, gate)
		for series, want := range map[string]float64{
			"dispatched_requests_total narrow narrow": 2, "rejected_requests_total narrow narrow queue-full": 1,
			"rejected_requests_total narrow narrow cancelled": 1, "rejected_requests_total narrow narrow time-out": 1,
			"current_inqueue_requests narrow narrow": 0, "current_executing_requests narrow narrow": 0, "nominal_limit_seats workload-low": 245,
		} {
			if value, ok := got[series]; !ok || value != want {
				t.Errorf("%s is %v, want %v", series, value, want)
			}
		}
	})
}

func TestOnlyASeatedRequestWithOthersBehindItIsInACrowd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate, cluster := NewGate(1), narrow()
		defer gate.Close()
		leave := make(chan struct{})
		defer synctest.Wait()
		defer close(leave)
		arrive := func(request string, count int) (last *Ticket) {
			for range count {
				ticket := new(Ticket)
				go func() {
					if err := gate.Admit(t.Context(), ticket, 0, cluster, asking(request), http.Header{}); err != nil {
						t.Error(err)
					}
					<-leave
					ticket.Done()
				}()
				synctest.Wait()
				last = ticket
			}
			return last
		}
		light, seated := arrive("noa get /api", lightRequests), arrive("noa get /api", 1)
		if arrive("mia get /api", 2); seated.InCrowd() {
			t.Error("a wait for room in a level makes a crowd")
		}
		if arrive("noa get /api", 1); !seated.InCrowd() || light.InCrowd() {
			t.Errorf("in a crowd: the seated request %t, the light one %t", seated.InCrowd(), light.InCrowd())
		}
	})
}

func gather(t *testing.T, gate *Gate) map[string]float64 {
	registry := prometheus.NewRegistry()
	registry.MustRegister(gate)
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	values := map[string]float64{}
	for _, family := range families {
		for _, m := range family.Metric {
			series := strings.TrimPrefix(family.GetName(), "apiserver_flowcontrol_")
			for _, label := range m.Label {
				series += " " + label.GetValue()
			}
			values[series] = m.GetCounter().GetValue() + m.GetGauge().GetValue()
		}
	}
	return values
}

func TestBytesAndWatchersAreChargedAndAnIdleWorkspaceIsForgotten(t *testing.T) {
	// Each of these costs 200 ms, and has the server's two cores, a level's part of them, or the writer's quarter.
	for name, c := range map[string]struct {
		charge func(*Gate, *Ticket)
		cores  float64
	}{
		"sent":      {func(_ *Gate, t *Ticket) { t.Sending(100e6) }, 2 * 0.615},
		"stored":    {func(_ *Gate, t *Ticket) { t.Storing(40e6, 0, 0) }, 2 * 0.615},
		"watched":   {func(_ *Gate, t *Ticket) { t.Storing(100e3, 100e3, 50e6) }, 0.5},
		"delivered": {func(g *Gate, _ *Ticket) { _ = g.Deliver(context.Background(), 7, "watcher", 100e6) }, 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			gate, began := NewGate(2), time.Now()
			defer gate.Close()
			const requests = 50
			for range requests {
				var ticket, other Ticket
				if err := gate.Admit(t.Context(), &ticket, 7, new(snapshot.Cluster), asking("mia list pods"), http.Header{}); err != nil {
					t.Fatal(err)
				}
				if ticket.Pause(); name == "delivered" {
					_ = gate.Admit(t.Context(), &other, 0, new(snapshot.Cluster), asking("other get /api"), http.Header{})
					other.Done()
				}
				c.charge(gate, &ticket)
				ticket.Done()
			}
			near(t, name, requests*0.2/time.Since(began).Seconds(), c.cores)
			time.Sleep(2*sweepPeriod + longestDebt)
			if _, kept := gate.rules.Load(int64(7)); kept || len(gate.Report(func(int64) (string, bool) { return "", true }).Flows) > 0 {
				t.Errorf("%s: something is kept of an idle workspace", name)
			}
		})
	}
}

func TestOnlyTheEventsOfTheWriteThatWasNotStoredAreRefunded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate, began := NewGate(2), time.Now()
		defer gate.Close()
		admit := func() *Ticket {
			ticket := new(Ticket)
			if err := gate.Admit(t.Context(), ticket, 0, new(snapshot.Cluster), asking("mia list pods"), http.Header{}); err != nil {
				t.Error(err)
			}
			return ticket
		}
		writer := admit()
		writer.Storing(0, 1e6, 0) // A second, on a quarter of two cores.
		writer.Stored()
		writer.Storing(0, 100e6, 0) // More than the longest debt.
		var next sync.WaitGroup
		next.Go(func() { admit().Done() })
		synctest.Wait()
		writer.NotStored()
		writer.Done()
		if next.Wait(); time.Since(began) != 2*(time.Second-ceilingBurst) {
			t.Errorf("the next request waited for %v", time.Since(began))
		}
	})
}

func TestManyGoroutinesLeaveTheGateEmpty(t *testing.T) {
	gate := NewGate(2)
	defer gate.Close()
	var callers sync.WaitGroup
	for i := range int64(32) {
		callers.Go(func() {
			for range 100 {
				var ticket Ticket
				if err := gate.Admit(t.Context(), &ticket, i%3, new(snapshot.Cluster), asking("mia list pods"), http.Header{}); err != nil {
					t.Error(err)
				}
				ticket.Sending(10_000)
				if err := ticket.Turn(t.Context()); err != nil {
					t.Error(err)
				}
				ticket.Done()
			}
		})
	}
	callers.Wait()
	got := gather(t, gate)
	if series := " global-default global-default"; got["dispatched_requests_total"+series] != 3200 || got["current_executing_seats"+series] != 0 {
		t.Errorf("the metrics are %v", got)
	}
}

// BenchmarkUncontended is all that flow control adds to a get.
func BenchmarkUncontended(b *testing.B) {
	gate, cluster, a, header := NewGate(64), new(snapshot.Cluster), asking("mia get pods shop"), http.Header{}
	defer gate.Close()
	var ticket Ticket
	b.ReportAllocs()
	for b.Loop() {
		if err := gate.Admit(b.Context(), &ticket, 0, cluster, a, header); err != nil {
			b.Fatal(err)
		}
		ticket.Sending(1000)
		ticket.Done()
	}
}
