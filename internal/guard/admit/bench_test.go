package admit_test

import (
	"log/slog"
	"net/http"
	"testing"

	corev1 "k8s.io/api/core/v1"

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

// BenchmarkPodCreate runs all the rules on a new pod, in a namespace with no limit range, quota or policy.
func BenchmarkPodCreate(b *testing.B) {
	log, logger := memory.New(), slog.New(slog.DiscardHandler)
	server := servertest.Start(b, keelson.Config{Storage: log, Logger: logger, Controllers: []string{"none"}})
	server.Must(http.StatusCreated, http.MethodPost, core+"serviceaccounts", `{"metadata":{"name":"default"}}`)
	store, err := state.Open(b.Context(), log, logger, state.Options{})
	if err != nil {
		b.Fatal(err)
	}
	rules, err := admit.Standard(nil, true, hooks.Caller{})
	if err != nil {
		b.Fatal(err)
	}
	reader := catalog.NewSource(kinds.All(kinds.Options{}), rules, state.NewCache(1<<20)).Reader(store.View(), 0)
	endpoint := reader.Catalog.Stored("pods")
	call := &kind.Call{
		Operation: kind.Create, Kind: endpoint.Kind, Namespace: "default", Name: "p",
		Cluster: readOnly{Reader: &reader},
	}
	pod, containers := &corev1.Pod{}, make([]corev1.Container, 2)
	b.ReportAllocs()
	for b.Loop() {
		clear(containers)
		pod.Spec = corev1.PodSpec{Containers: containers}
		run := func(step func(c *kind.Call, obj, old kind.Object) error) {
			if step == nil {
				return
			}
			if err := step(call, pod, nil); err != nil {
				b.Fatal(err)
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
