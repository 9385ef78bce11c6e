// Package httpapi is the API's HTTP face. It routes a request, finds out who is calling and whether they
// may, hands it to package rest, and writes the answer. It also serves discovery, health and metrics.
package httpapi

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/trace"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/keelson-io/keelson/internal/api/aggregate"
	"github.com/keelson-io/keelson/internal/api/catalog"
	"github.com/keelson-io/keelson/internal/api/openapi"
	"github.com/keelson-io/keelson/internal/api/render"
	"github.com/keelson-io/keelson/internal/api/rest"
	"github.com/keelson-io/keelson/internal/build"
	"github.com/keelson-io/keelson/internal/guard/audit"
	"github.com/keelson-io/keelson/internal/guard/authn"
	"github.com/keelson-io/keelson/internal/guard/flow"
	"github.com/keelson-io/keelson/internal/h2"
	"github.com/keelson-io/keelson/internal/recent"
	"github.com/keelson-io/keelson/internal/tenantlog"
	"github.com/keelson-io/keelson/kind"
)

// Handler serves the whole API.
type Handler struct {
	service       *rest.Service
	authenticator Authenticator
	logger        *slog.Logger
	// tenantLogger is for the failures of requests below the root.
	tenantLogger *slog.Logger
	// audit is nil unless the server audits.
	audit *audit.Log
	// gate is nil if the server has no flow control.
	gate *flow.Gate
	// tracer is nil unless the server traces.
	tracer  trace.Tracer
	origins Origins
	// servers is nil if the server passes no request on.
	servers *aggregate.Servers
	offers  []Offered

	paths     []path
	described recent.ByWorkspace[atomic.Pointer[description]]
	// formerly has the descriptions of catalogs of the past.
	formerly recent.Few[*catalog.Catalog, *atomic.Pointer[description]]
	// documents makes the OpenAPI documents of all workspaces, which share what has been built.
	documents func() *openapi.Documents
	metrics   *metrics

	starting, unready atomic.Bool
	// draining ends when the server begins to stop.
	draining context.Context
	drain    context.CancelFunc
	// sockets counts the WebSocket watches, which an http.Server no longer knows of.
	sockets sync.WaitGroup
}

// Authenticator says who is calling. An error means 401.
type Authenticator interface {
	Authenticate(r *http.Request, cluster kind.Reader) (authn.Identity, error)
}

// New returns the handler of a service.
func New(service *rest.Service, authenticator Authenticator, logger *slog.Logger) *Handler {
	draining, drain := context.WithCancel(context.Background())
	h := &Handler{
		service: service, authenticator: authenticator, logger: logger, tenantLogger: tenantlog.New(logger),
		metrics:  newMetrics(),
		draining: draining, drain: drain,
		documents: sync.OnceValue(func() *openapi.Documents { return openapi.New(nil, build.Kubernetes) }),
	}
	h.paths = h.standardPaths()
	return h
}

// exchange is one request on its way through the handler.
type exchange struct {
	w http.ResponseWriter
	r *http.Request
	route

	// workspace is the id of the one that the path names, and workspaceName its name. The root has 0 and none.
	workspace     int64
	workspaceName string
	// past is nil unless the path is under /at/.
	past *past
	// cluster is the workspace as the request found it.
	cluster  *catalog.Reader
	request  rest.Request
	renderer render.Renderer
	// backend is set for a request that goes to an aggregated server.
	backend *schema.GroupVersion
	// code is the answer's status code, and 0 until that has been sent.
	code int
	// until, if set, is when the credential or an answer of the authorizer lapses.
	until time.Time

	ticket flow.Ticket
	// admitted is set once the gate has been asked, and tolled if the answer's bytes are charged as they are written.
	admitted, tolled bool
	unpaid           int

	began time.Time
	trail trail
	span  trace.Span
	// inFlight, if set, is the gauge that counts the request.
	inFlight prometheus.Gauge
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if h.origins != nil && h.origins.permit(w, r) {
		return
	}
	x := &exchange{w: w, r: r, began: time.Now()}
	if h.audit != nil {
		defer h.endAudit(x)
	}
	defer x.ticket.Done()
	defer x.countAs(nil)
	defer x.endSpan()
	defer h.metrics.observe(x)
	defer func() {
		if cause := recover(); cause != nil {
			h.recovered(x, cause)
		}
	}()
	if err := h.serve(x); err != nil {
		h.fail(x, err)
	}
}

func (h *Handler) serve(x *exchange) error {
	x.enter()
	x.enterPast()
	x.route = parseRoute(x.r)
	if err := refuseForgery(x.r); err != nil {
		return err
	}
	if err := h.awaitPresent(x); err != nil {
		return err
	}
	if err := h.locate(x); err != nil {
		return err
	}
	if x.workspace != 0 && x.mayLast() {
		defer h.endWithWorkspace(x)()
	}
	who, err := h.identify(x)
	if err == nil && x.past != nil {
		err = h.turnBack(x)
	}
	if err != nil {
		return err
	}
	if x.countAs(h.metrics.inFlight(x)); h.tracer != nil {
		h.beginSpan(x, who)
	}
	if served, err := h.serveBeyond(x); served {
		return err
	}
	if !x.ResourceRequest {
		x.tolled = true
		return h.servePath(x)
	}
	if err := h.prepare(x, who); err != nil {
		return err
	}
	if err := h.awaitResource(x); err != nil {
		return err
	}
	if x.Verb == "watch" {
		return h.serveWatch(x)
	}
	if x.request.Endpoint.Stream != nil {
		return h.serveStream(x)
	}

	ctx := x.r.Context()
	if x.r.Method != http.MethodGet {
		if err := x.takeBody(); err != nil {
			return err
		}
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, x.timeout())
		defer cancel()
		if valid := x.r.Header[rest.ValidTimeHeader]; valid != nil {
			if err := h.service.Backdate(ctx, &x.request, valid); err != nil {
				return err
			}
		}
	}
	answer, err := h.service.Do(ctx, &x.request)
	if err != nil {
		return err
	}
	// The request may have come under a newer definition of its kind.
	x.renderer.Endpoint = x.request.Endpoint
	return x.answer(answer)
}

// prepare finds the request's endpoint and the format of its answer.
func (h *Handler) prepare(x *exchange, who user.Info) error {
	endpoint, err := x.endpoint(x.catalog())
	if err != nil {
		return err
	}
	x.request = rest.Request{
		Workspace: x.workspace, Endpoint: endpoint, Verb: x.Verb, Namespace: x.within, Name: x.named, User: who,
		Query: x.query, ContentType: x.r.Header.Get("Content-Type"), UserAgent: x.r.UserAgent(), Ticket: &x.ticket,
	}
	if warning := endpoint.Kind.Deprecation; warning != "" {
		x.request.Warnings = []string{warning}
	}
	if x.past != nil {
		if err := x.preparePast(); err != nil {
			return err
		}
	}
	if endpoint.Stream != nil {
		return nil
	}

	format, err := x.negotiate(render.For(endpoint.Body, x.Verb == "watch"))
	if err != nil {
		return err
	}
	format.Include = metav1.IncludeObjectPolicy(x.query.Get("includeObject"))
	x.renderer.Format, x.renderer.Endpoint, x.request.MetadataOnly = format, endpoint, format.MetadataOnly()
	return format.Check(x.Verb == "list" || x.Verb == "deletecollection")
}

// takeBody gives up the request's seat only if it may have to wait.
func (x *exchange) takeBody() error {
	read := func() (err error) {
		x.request.Body, err = readBody(x)
		return err
	}
	if h2.Arrived(x.r) {
		return read()
	}
	return x.aside(read)
}

func readBody(x *exchange) ([]byte, error) {
	tooLarge := func() error {
		return apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("limit is %d bytes; send a smaller object", maxBodyBytes))
	}
	var body []byte
	var err error
	switch size := x.r.ContentLength; {
	case size > maxBodyBytes:
		// Many clients read no answer until they have sent everything.
		_, _ = io.CopyN(io.Discard, x.r.Body, 2*maxBodyBytes)
		return nil, tooLarge()
	case size >= 0 && size <= trustedLength:
		body = make([]byte, size)
		_, err = io.ReadFull(x.r.Body, body)
	default:
		body, err = io.ReadAll(io.LimitReader(x.r.Body, maxBodyBytes+1))
	}
	switch {
	case len(body) > maxBodyBytes:
		return nil, tooLarge()
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, rest.Failure(http.StatusRequestTimeout, metav1.StatusReasonTimeout,
			fmt.Sprintf("the body did not arrive within %s", readTimeout))
	case err != nil:
		return nil, apierrors.NewBadRequest(fmt.Sprintf("the body did not arrive whole: %v", err))
	}
	return body, nil
}

// fail answers with an error. Once an answer has begun, only breaking it off tells the client.
func (h *Handler) fail(x *exchange, err error) {
	status := rest.StatusOf(err)
	if x.code != 0 {
		h.logger.Debug("an answer was broken off", "path", x.r.URL.Path, "error", err)
		panic(http.ErrAbortHandler)
	}
	if status.Code == http.StatusInternalServerError {
		if x.request.Confidential() && x.r.Method != http.MethodGet {
			// A webhook or a policy may have worded it.
			err = errors.New("told only to the client, as it may quote a confidential value")
		}
		logger := h.logger
		if x.workspace != 0 {
			logger = h.tenantLogger.With("workspace", x.workspaceName)
		}
		logger.Error("a request failed", "method", x.r.Method, "path", x.r.URL.Path, "error", err)
	}
	x.answerStatus(status)
}

func (h *Handler) recovered(x *exchange, cause any) {
	if err, ok := cause.(error); ok && errors.Is(err, http.ErrAbortHandler) {
		panic(cause)
	}
	x.trail.panicked = true
	h.logger.Error("a request panicked", "method", x.r.Method, "path", x.r.URL.Path, "cause", cause, "stack", string(debug.Stack()))
	h.fail(x, errors.New("the server has a fault; its log has the details"))
}
