package httpapi

import (
	"errors"
	"strings"

	"github.com/keelson-io/keelson/internal/state"
)

// awaitPresent holds a request until the view has all that any replica had acknowledged when it arrived. It
// comes before authentication, so that a replica that lags honours no revoked right and hides no new one.
func (h *Handler) awaitPresent(x *exchange) error {
	store := h.service.Store
	if !store.Shared() {
		return nil
	}
	switch x.topPath() {
	case "livez", "readyz", "healthz":
		return nil
	}
	return x.unlessPastWillDo(store.Sync(x.r.Context()))
}

// awaitResource does the same for a resource in a store of its own.
func (h *Handler) awaitResource(x *exchange) error {
	return x.unlessPastWillDo(h.service.Store.SyncFor(x.r.Context(), x.request.Endpoint.Resource))
}

// unlessPastWillDo lets those requests outlast an absent store that do not ask for the present: reads that
// name the oldest revision that will do, and what an operator needs to see the server itself.
func (rt *route) unlessPastWillDo(err error) error {
	if !errors.Is(err, state.ErrAway) {
		return err
	}
	switch rt.topPath() {
	case "metrics", "version", "debug":
		return nil
	}
	if rt.ResourceRequest && (rt.Verb == "get" || rt.Verb == "list") && rt.query.Get("resourceVersion") != "" {
		return nil
	}
	return err
}

func (rt *route) topPath() string {
	top, _, _ := strings.Cut(strings.TrimLeft(rt.Path, "/"), "/")
	return top
}
