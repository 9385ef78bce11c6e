package httpapi

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/keelson-io/keelson/internal/api/aggregate"
	"github.com/keelson-io/keelson/internal/api/catalog"
	"github.com/keelson-io/keelson/internal/api/proxy"
	"github.com/keelson-io/keelson/internal/kinds/apiregistration"
)

// reviewPeriod is how long a request to an aggregated server can outlive its APIService, or its user's right.
const reviewPeriod = time.Second

// Offered is a group version that this process answers without kinds, unless an APIService or a definition has it.
type Offered struct {
	schema.GroupVersion
	Resources []metav1.APIResource
	// Present reports whether a workspace has the version just now.
	Present func(cluster *catalog.Reader) bool
	// Serve gets the requests for resources that have been authorized. An error is the client's answer.
	Serve func(w http.ResponseWriter, r *http.Request, cluster *catalog.Reader, asked authorizer.Attributes) error
}

// Offer adds a version to a Handler that is not yet serving, and that aggregates.
func (h *Handler) Offer(version Offered) { h.offers = append(h.offers, version) }

// offered returns those that are in force in a workspace.
func (h *Handler) offered(cluster *catalog.Reader) (present []Offered) {
	for _, o := range h.offers {
		if o.Present(cluster) && h.servers.Find(cluster, o.GroupVersion) == nil && cluster.Catalog.Resources(o.GroupVersion) == nil {
			present = append(present, o)
		}
	}
	return present
}

// serveBeyond answers a request that the catalog's answer would be wrong for, and reports whether it was one.
func (h *Handler) serveBeyond(x *exchange) (served bool, err error) {
	if h.servers == nil || x.past != nil {
		return false, nil
	}
	if !x.ResourceRequest {
		return h.describeBeyond(x)
	}
	version := schema.GroupVersion{Group: x.APIGroup, Version: x.APIVersion}
	if h.servers.BuiltIn(version) {
		return false, nil
	}
	if backend := h.servers.Find(x.cluster, version); backend != nil {
		// Metadata is the same whoever serves it, and the garbage collector must not lose sight of it.
		if backend.StoresHere() && !backend.Available() && x.r.Method == http.MethodGet && x.Subresource == "" &&
			strings.Contains(x.r.Header.Get("Accept"), "as=PartialObjectMetadata") {
			return false, nil
		}
		x.backend = new(version)
		return true, h.forward(x, backend, x.r.URL.RawQuery)
	}
	e := x.cluster.Catalog.Find(version.WithResource(x.Resource), "")
	if e != nil {
		err := x.refuseIfOwned(e)
		return err != nil, err
	}
	for _, o := range h.offered(x.cluster) {
		if o.GroupVersion == version && !x.malformed && !x.deep {
			x.noteCode()
			x.tolled = true
			return true, o.Serve(x.w, x.r, x.cluster, &x.route)
		}
	}
	return false, nil
}

// refuseIfOwned keeps writes from a definition that only stands for the storage of another server, which has the rules.
func (x *exchange) refuseIfOwned(e *catalog.Endpoint) error {
	if e.Origin == nil || x.r.Method == http.MethodGet {
		return nil
	}
	if definition := x.cluster.View.Get(e.Origin.Key); definition == nil || !definition.Labels().Has(apiregistration.OwnServerLabel) {
		return nil
	}
	return apierrors.NewServiceUnavailable(fmt.Sprintf("%s are written by a server of their own, which has no APIService; "+
		"start that server, or replace the CustomResourceDefinition by one without the label %s", e.Resource, apiregistration.OwnServerLabel))
}

func (h *Handler) forward(x *exchange, backend *aggregate.Backend, query string) error {
	// The backend must not take the path for another than was authorized.
	if x.malformed || strings.Contains(x.Path+"/", "/../") || strings.Contains(x.Path+"/", "/./") {
		return notFound()
	}
	if x.ResourceRequest && x.Verb == "" {
		return methodNotAllowed()
	}
	if err := x.checkOrigin(); err != nil {
		return err
	}
	to := url.URL{Path: x.Path, RawQuery: query}
	if at := strings.Index(x.r.URL.RawPath, "/apis/"); at >= 0 {
		to.RawPath = x.r.URL.RawPath[at:]
	}
	x.noteCode()
	x.longRunning() // The backend may hang, or call back.
	lasts := x.Verb == "watch" || proxy.IsUpgrade(x.r) ||
		slices.Contains([]string{"attach", "exec", "log", "portforward", "proxy"}, x.Subresource)
	ctx, end := context.WithCancel(x.r.Context())
	defer end()
	if lasts {
		defer context.AfterFunc(h.draining, end)()
		h.sockets.Add(1)
		defer h.sockets.Done()
	} else {
		defer time.AfterFunc(x.timeout(), end).Stop()
	}
	who := x.User
	if x.r.Method == http.MethodGet && !proxy.IsUpgrade(x.r) {
		defer h.supervise(x, backend.Version(), end)()
	}
	x.cluster = nil
	err := backend.Forward(x.w, x.r.WithContext(ctx), who, to, lasts)
	if lasts && errors.Is(err, context.Canceled) { // It had no time limit to exceed.
		return apierrors.NewServiceUnavailable("the request was ended before the server of " + backend.Name + " had answered; try again")
	}
	return err
}

// supervise ends a read once its backend is gone or has been found dead, or its user may no longer make it. So a watch
// moves on with its API, and no one stays behind a server that hangs.
func (h *Handler) supervise(x *exchange, version schema.GroupVersion, end func()) (stop func()) {
	var mu sync.Mutex
	var timer *time.Timer
	stopped := false
	again := &exchange{r: x.r, route: x.route, workspace: x.workspace, workspaceName: x.workspaceName, admitted: true}
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(reviewPeriod, func() {
		cluster := h.service.Reader(again.workspace)
		backend := h.servers.Find(cluster, version)
		_, err := h.judge(again, cluster)
		mu.Lock()
		defer mu.Unlock()
		if err != nil || backend == nil || !backend.Available() {
			end()
		} else if !stopped {
			timer.Reset(reviewPeriod)
		}
	})
	return func() {
		mu.Lock()
		defer mu.Unlock()
		stopped = true
		timer.Stop()
	}
}
