package httpapi

import (
	"net/http"
	"strings"
)

// servePath answers a request that is not for a resource.
func (h *Handler) servePath(x *exchange) error {
	path := "/" + strings.Trim(x.Path, "/")
	first, rest, _ := strings.Cut(path[1:], "/")
	if x.r.Method != http.MethodGet && x.r.Method != http.MethodHead {
		return methodNotAllowed()
	}
	switch {
	case first == "healthz", first == "livez", first == "readyz":
		return h.serveHealth(x, first, rest)
	case first == "openapi":
		h.describe(x.cluster.Catalog).openAPI.ServeHTTP(x.w, x.r)
	case path == "/metrics":
		h.metrics.handler().ServeHTTP(x.w, x.r)
	case strings.HasPrefix(path, profilePrefix):
		return h.serveProfile(x, strings.TrimPrefix(path, profilePrefix))
	default:
		return h.serveDiscovery(x, path)
	}
	return nil
}
