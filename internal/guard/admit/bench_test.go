package admit_test

import (
	"log/slog"
	"net/http"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/api/catalog"
	"github.com/keelson-io/keelson/internal/guard/admit"
	"github.com/keelson-io/keelson/internal/guard/admit/hooks"
	"github.com/keelson-io/keelson/internal/kinds"
	"github.com/keelson-io/keelson/internal/servertest"
	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/kind"
	"github.com/keelson-io/keelson/storage/memory"
)

// readOnly is a kind.Cluster with the server's own Reader, and no writes.
type readOnly struct {
	*catalog.Reader
	noWrites
}

type noWrites struct{ kind.Cluster }

// podCreate returns a function that runs the rules on a new pod, in a namespace with no limit range, quota or policy.
func podCreate(t testing.TB, disabled ...string) func() {
	log, logger := memory.New(), slog.New(slog.DiscardHandler)
	server := servertest.Start(t, keelson.Config{Storage: log, Logger: logger, Controllers: []string{"none"}})
	server.Must(http.StatusCreated, http.MethodPost, core+"serviceaccounts", `{"metadata":{"name":"default"}}`)
	// A webhook that has been removed must cost no more than one that never was.
	server.Must(http.StatusCreated, http.MethodPost, registration+"mutatingwebhookconfigurations", `{"metadata":{"name":"gone"}}`)
	server.Must(http.StatusOK, http.MethodDelete, registration+"mutatingwebhookconfigurations/gone", "")
	if err := server.Stop(); err != nil {
		t.Fatal(err)
	}
	store, err := state.Open(t.Context(), log, logger, state.Options{})
	if err != nil {
		t.Fatal(err)
	}
	rules, err := admit.Standard(disabled, true, hooks.Caller{}, nil)
	if err != nil {
		t.Fatal(err)
	}
	reader := catalog.NewSource(kinds.All(kinds.Options{}), rules, state.NewCache(1<<20)).Reader(store.View(), 0)
	endpoint := reader.Catalog.Stored("pods")
	call := &kind.Call{
		Operation: kind.Create, Kind: endpoint.Kind, Namespace: "default", Name: "p", User: &user.DefaultInfo{Name: "ann"},
		Cluster: readOnly{Reader: &reader},
	}
	pod, containers := &corev1.Pod{}, make([]corev1.Container, 2)
	return func() {
		clear(containers)
		pod.Spec = corev1.PodSpec{Containers: containers}
		run := func(step func(c *kind.Call, obj, old kind.Object) error) {
			if step == nil {
				return
			}
			if err := step(call, pod, nil); err != nil {
				t.Fatal(err)
			}
		}
		for _, rule := range endpoint.Admission {
			run(rule.Mutate)
		}
		for _, rule := range endpoint.Admission {
			run(rule.Validate)
		}
	}
}

func configurable() []string {
	return []string{"MutatingAdmissionPolicy", "MutatingAdmissionWebhook", "ValidatingAdmissionPolicy", "ValidatingAdmissionWebhook", "Script"}
}

func TestWithoutWebhooksAndPoliciesTheirRulesAllocateNothing(t *testing.T) {
	with, without := podCreate(t), podCreate(t, configurable()...)
	// Under the race detector pools drop things at random, which moves a mean.
	fewest := func(create func()) float64 {
		least := testing.AllocsPerRun(1, create)
		for range 300 {
			least = min(least, testing.AllocsPerRun(1, create))
		}
		return least
	}
	if got, want := fewest(with), fewest(without); got != want {
		t.Errorf("a pod takes %v allocations, and %v with those rules switched off", got, want)
	}
}

func BenchmarkPodCreate(b *testing.B) {
	for name, disabled := range map[string][]string{"all rules": nil, "no webhook or policy rules": configurable()} {
		b.Run(name, func(b *testing.B) {
			create := podCreate(b, disabled...)
			b.ReportAllocs()
			for b.Loop() {
				create()
			}
		})
	}
}
