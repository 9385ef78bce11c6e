package httpapi

import (
	"encoding/json"
	"net/http"
	"slices"

	"github.com/keelson-io/keelson/internal/api/aggregate"
	"github.com/keelson-io/keelson/internal/kinds/apiregistration"
)

// Aggregate makes a Handler that is not yet serving pass requests on as APIServices say, and tell how APIs are served.
func (h *Handler) Aggregate(servers *aggregate.Servers) {
	h.servers = servers
	h.paths = append(h.paths,
		path{pattern: aggregate.APIsPath, methods: reading(), serve: h.serveAPIs},
		path{pattern: apiregistration.ProbePath, methods: reading(), serve: h.serveProbe})
}

func (h *Handler) serveAPIs(x *exchange, _ string) error {
	x.longRunning()
	apis, err := h.servers.APIs(x.r.Context(), x.cluster, versionsOf(h.offered(x.cluster)))
	if err != nil {
		return err
	}
	return x.answerJSON(aggregate.APIList{Items: apis})
}

// serveProbe answers with the Available condition that an APIService ought to have.
func (h *Handler) serveProbe(x *exchange, name string) error {
	x.longRunning()
	backends := h.servers.All(x.cluster)
	if at := slices.IndexFunc(backends, func(b *aggregate.Backend) bool { return b.Name == name }); at >= 0 {
		return x.answerJSON(backends[at].Probe(x.r.Context()))
	}
	if !x.cluster.Has(apiregistration.Resource, "", name) {
		return notFound()
	}
	return x.answerJSON(apiregistration.Local())
}

func (x *exchange) answerJSON(value any) error {
	x.begin(http.StatusOK, "application/json")
	return json.NewEncoder(x.w).Encode(value)
}
