package httpapi

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/keelson-io/keelson/internal/api/catalog"
	"github.com/keelson-io/keelson/internal/kinds"
	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/storage/memory"
)

func routeOf(method, target string) route {
	path, query, _ := strings.Cut(target, "?")
	return parseRoute(&http.Request{Method: method, URL: &url.URL{Path: path, RawQuery: query}})
}

func TestARouteGivesAuthorizationItsAttributes(t *testing.T) {
	for request, want := range map[string]string{
		"GET /apis/apps/v1":                                         "get ||||",
		"GET /api/v1/pods":                                          "list |pods|||",
		"GET /api/v1/pods?watch=":                                   "watch |pods|||",
		"GET /api/v1/pods?watch=False":                              "list |pods|||",
		"GET /api/v1/namespaces/n/pods/p?watch=1":                   "get |pods||n|p",
		"GET /api/v1/watch/namespaces/n/pods/p":                     "watch |pods||n|p",
		"GET /api/v1/pods?fieldSelector=metadata.name%3Dp":          "list |pods|||p",
		"GET /api/v1/pods?fieldSelector=metadata.name!%3Dp":         "list |pods|||",
		"DELETE /api/v1/nodes?fieldSelector=metadata.name%3Dp":      "deletecollection |nodes|||",
		"PATCH /apis/apps/v1/namespaces/n/deployments/d/scale/":     "patch apps|deployments|scale|n|d",
		"DELETE /api/v1/namespaces/n":                               "delete |namespaces||n|n",
		"PUT /api/v1/namespaces/n/finalize":                         "update |namespaces|finalize|n|n",
		"POST /api/v1/namespaces/n/serviceaccounts/a/token?watch=1": "create |serviceaccounts|token|n|a",
	} {
		method, target, _ := strings.Cut(request, " ")
		r := routeOf(method, target)
		if got := fmt.Sprintf("%s %s|%s|%s|%s|%s", r.Verb, r.APIGroup, r.Resource, r.Subresource, r.Namespace, r.Name); got != want {
			t.Errorf("%s: got %q, want %q", request, got, want)
		}
	}
}

func FuzzWhatIsServedIsWhatWasAuthorized(f *testing.F) {
	for _, seed := range []string{
		"/api/v1/namespaces//pods", "/apis//v1/secrets", "/api/v1/namespaces/a/namespaces/b", "/api/v1/watch/watch",
		"/api/v1/namespaces/n/pods/p/status/x/y/z/1/2/3", "/api/v1/namespaces/n/pods//status", "/api/v1/nodes?a=%zz",
	} {
		f.Add(http.MethodGet, seed)
	}
	served := catalog.NewSource(kinds.All(kinds.Options{}), nil, state.NewCache(0)).
		Reader(must(state.Open(f.Context(), memory.New(), slog.Default(), state.Options{})).View(), 0).Catalog
	f.Fuzz(func(t *testing.T, method, target string) {
		r := routeOf(method, target)
		e, err := r.endpoint(served)
		if err != nil {
			return
		}
		if !r.ResourceRequest || e.Kind.Group != r.APIGroup || e.Kind.Plural != r.Resource || e.Subresource != r.Subresource ||
			e.Kind.Namespaced && r.within != r.Namespace || r.named != "" && r.named != r.Name || e.Subresource != "" && r.named == "" ||
			!e.Kind.Namespaced && r.Namespace != "" && r.Resource != "namespaces" {
			t.Errorf("%s %s was authorized as %+v", method, target, r)
		}
	})
}
