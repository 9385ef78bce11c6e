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
	resource := x.request.Endpoint.Resource
	sync := func() error { return x.unlessPastWillDo(h.service.Store.SyncFor(x.r.Context(), resource)) }
	if home := h.service.Store.For(resource); home.Apart() && home.Shared() {
		return x.aside(sync)
	}
	return sync()
}

// unlessPastWillDo lets those requests outlast an absent store that do not ask for the present: reads that
// name the oldest revision that will do, and what an operator needs to see the server itself.
func (x *exchange) unlessPastWillDo(err error) error {
	if !errors.Is(err, state.ErrAway) {
		return err
	}
	switch x.topPath() {
	case "metrics", "version", "debug":
		return nil
	}
	if x.ResourceRequest && (x.Verb == "get" || x.Verb == "list") && x.query.Get("resourceVersion") != "" {
		return nil
	}
	// A balancer may send even a write to another replica. Retry-After would say so too, but clients that have
	// only this one would then wait instead of failing.
	x.w.Header().Set("Keelson-Unprocessed", "true")
	return err
}

func (rt *route) topPath() string {
	top, _, _ := strings.Cut(strings.TrimLeft(rt.Path, "/"), "/")
	return top
}
