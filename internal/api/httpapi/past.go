package httpapi

import (
	"net/http"
	"strings"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/keelson-io/keelson/internal/api/catalog"
	"github.com/keelson-io/keelson/internal/api/rest"
	"github.com/keelson-io/keelson/internal/state"
)

// past is what a request under /at/ has in its path. The texts are read only once it has been authorized.
type past struct {
	prefix, at, valid string
	hasValid          bool

	moment state.Moment
	// catalog is what was served then, as far as the request needs it.
	catalog *catalog.Catalog
}

// enterPast takes /at/MOMENT[/valid/TIME] off the request's path.
func (x *exchange) enterPast() {
	below, found := strings.CutPrefix(x.r.URL.Path, "/at/")
	if !found {
		return
	}
	x.past = new(past)
	x.past.at, below, _ = strings.Cut(below, "/")
	if below, x.past.hasValid = strings.CutPrefix(below, "valid/"); x.past.hasValid {
		x.past.valid, below, _ = strings.Cut(below, "/")
	}
	x.past.prefix = strings.TrimSuffix(x.r.URL.Path[:len(x.r.URL.Path)-len(below)], "/")
	inner, address := *x.r, *x.r.URL
	address.Path, address.RawPath = "/"+below, ""
	inner.URL = &address
	x.r = &inner
}

// authorize asks for all that a route needs.
func (x *exchange) authorize(check func(authorizer.Attributes) error) error {
	if x.guardsItself() {
		return nil
	}
	if err := check(&x.route); err != nil || x.past == nil || !x.ResourceRequest || !rest.Reads(x.Verb) {
		return err
	}
	return check(rest.HistoryOf(&x.route))
}

// turnBack readies a request under /at/ for the ordinary way, or refuses it. Credentials and rights stay today's.
func (h *Handler) turnBack(x *exchange) (err error) {
	p, ctx, store := x.past, x.r.Context(), h.service.Store
	p.catalog = x.cluster.Catalog
	switch top := x.topPath(); {
	case x.asksAboutSelf():
		return nil
	case x.r.Method != http.MethodGet && x.r.Method != http.MethodHead:
		return rest.Failure(http.StatusMethodNotAllowed, metav1.StatusReasonMethodNotAllowed,
			"the past is read-only: the server's address has /at/ in it; write with a kubeconfig for the present, or use keelson revert")
	case top == "version" || top == "healthz" || top == "livez" || top == "readyz":
		return nil
	case top != "" && top != "api" && top != "apis" && top != "openapi":
		return notFound()
	}
	if p.moment, err = store.Moment(ctx, x.workspace, p.at); err == nil && p.hasValid {
		p.moment, err = store.ValidBy(ctx, p.moment, p.valid)
	}
	switch {
	case err != nil:
	case x.ResourceRequest:
		p.catalog, err = h.service.CatalogFor(ctx, x.cluster, p.moment, schema.GroupResource{Group: x.APIGroup, Resource: x.Resource})
	default:
		p.catalog, err = h.service.CatalogAt(ctx, x.cluster, p.moment, x.User)
	}
	return err
}

// asksAboutSelf holds for the reviews by which a client learns who it is and what it may do. They store nothing.
func (rt *route) asksAboutSelf() bool {
	return rt.Verb == "create" && (rt.APIGroup == "authorization.k8s.io" || rt.APIGroup == "authentication.k8s.io") &&
		strings.HasPrefix(rt.Resource, "selfsubject")
}

// catalog returns what is served to the request.
func (x *exchange) catalog() *catalog.Catalog {
	if x.past != nil {
		return x.past.catalog
	}
	return x.cluster.Catalog
}

// preparePast completes prepare.
func (x *exchange) preparePast() error {
	if x.request.Endpoint.Stream != nil {
		return rest.Failure(http.StatusMethodNotAllowed, metav1.StatusReasonMethodNotAllowed,
			"the past has only objects, and no "+x.Subresource+"; use a kubeconfig for the present")
	}
	x.request.Past, x.renderer.Now = &x.past.moment, x.past.moment.Time
	return nil
}

// describedPast returns the place for the description of an earlier catalog, which must not push out today's.
func (h *Handler) describedPast(c *catalog.Catalog) *atomic.Pointer[description] {
	place, ok := h.formerly.Get(c)
	if !ok {
		place = new(atomic.Pointer[description])
		h.formerly.Put(c, place)
	}
	return place
}
