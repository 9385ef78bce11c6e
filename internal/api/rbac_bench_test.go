package api_test

import (
	"context"
	"fmt"
	"log/slog"
	"testing"

	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/keelson-io/keelson/internal/api/catalog"
	"github.com/keelson-io/keelson/internal/api/rest"
	"github.com/keelson-io/keelson/internal/guard/authz"
	"github.com/keelson-io/keelson/internal/kinds"
	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/storage/memory"
)

// BenchmarkRBAC decides one request on a real store. Half of the unrelated bindings are cluster-wide, and half are
// in the request's own namespace.
func BenchmarkRBAC(b *testing.B) {
	for _, unrelated := range []int{10, 10_000} {
		ctx, stop := context.WithCancel(b.Context())
		store := must(state.Open(ctx, memory.New(), slog.New(slog.DiscardHandler), state.Options{}))
		stopped := make(chan error)
		go func() { stopped <- store.Run(ctx) }()
		chain := authz.New()
		service := &rest.Service{Store: store, Catalogs: catalog.NewSource(kinds.All(kinds.Options{}), nil,
			state.NewCache(32<<20)), Authorizer: chain}
		write := func(verb, resource, namespace, name, members string) {
			request := &rest.Request{
				Endpoint: service.Reader(0).Catalog.Stored(resource), Verb: verb, Namespace: namespace, User: &user.DefaultInfo{},
				Body: fmt.Appendf(nil, `{"metadata":{"name":%q}%s}`, name, members),
			}
			if verb == "update" {
				request.Name = name
			}
			must(service.Do(ctx, request))
		}
		const group = ".rbac.authorization.k8s.io"
		bind := func(verb string, i int, subject string) {
			resource, namespace := "rolebindings", "n"
			if i%2 == 1 {
				resource, namespace = "clusterrolebindings", ""
			}
			write(verb, resource+group, namespace, fmt.Sprint("b", i),
				fmt.Sprintf(`,"roleRef":{"kind":"ClusterRole","name":"r"},"subjects":[{"kind":"User","name":%q}]`, subject))
		}
		write("create", "namespaces", "", "n", "")
		write("create", "clusterroles"+group, "", "r", `,"rules":[{"verbs":["get"],"apiGroups":[""],"resources":["pods"]}]`)
		for i := range unrelated {
			bind("create", i, fmt.Sprint("user", i))
		}
		bind("create", unrelated, "ann")

		request := &authorizer.AttributesRecord{
			User: &user.DefaultInfo{Name: "ann", Groups: []string{"staff", user.AllAuthenticated}},
			Verb: "get", ResourceRequest: true, Resource: "pods", Namespace: "n",
		}
		decide := func(b *testing.B, cluster *catalog.Reader) {
			if !chain.Authorize(ctx, cluster, request).Allowed() {
				b.Fatal("refused")
			}
		}
		decide(b, service.Reader(0))
		b.Run(fmt.Sprintf("unrelated=%d/steady", unrelated), func(b *testing.B) {
			b.ReportAllocs()
			for cluster := service.Reader(0); b.Loop(); {
				decide(b, cluster)
			}
		})
		b.Run(fmt.Sprintf("unrelated=%d/after-a-change", unrelated), func(b *testing.B) {
			b.ReportAllocs()
			// Each cluster is one changed binding later than the one before. The writes are not part of the cost.
			clusters := make([]*catalog.Reader, 100)
			for i := 0; b.Loop(); i++ {
				if i%len(clusters) == 0 {
					b.StopTimer()
					for j := range clusters {
						bind("update", (i+j)%unrelated, fmt.Sprint("changed", i+j))
						clusters[j] = service.Reader(0)
					}
					b.StartTimer()
				}
				decide(b, clusters[i%len(clusters)])
			}
		})
		stop()
		must(0, <-stopped)
	}
}
