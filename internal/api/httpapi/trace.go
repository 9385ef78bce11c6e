package httpapi

import (
	"net/http"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"k8s.io/apiserver/pkg/authentication/user"
)

// Trace gives the requests of a Handler that is not yet serving a span each. With nil it does nothing.
func (h *Handler) Trace(provider trace.TracerProvider) {
	if provider != nil {
		h.tracer = provider.Tracer("github.com/keelson-io/keelson")
	}
}

// beginSpan comes once a request is authorized, and is dated back to its arrival. Only the root's own users can ask for a
// trace, so that neither a stranger nor a tenant can fill the operator's collector.
func (h *Handler) beginSpan(x *exchange, who user.Info) {
	ctx := x.r.Context()
	if x.workspace == 0 && who.GetName() != user.Anonymous {
		ctx = propagation.TraceContext{}.Extract(ctx, propagation.HeaderCarrier(x.r.Header))
	}
	name := x.r.Method
	if x.ResourceRequest {
		name = x.Verb + " " + strings.TrimSuffix(x.Resource+"/"+x.Subresource, "/")
	}
	ctx, x.span = h.tracer.Start(ctx, exportable(name), trace.WithSpanKind(trace.SpanKindServer), trace.WithTimestamp(x.began))
	if !x.span.IsRecording() {
		return
	}
	x.r = x.r.WithContext(ctx)
	x.span.AddEvent("authorized")
	x.span.SetAttributes(
		attribute.String("http.request.method", exportable(x.r.Method)), attribute.String("url.path", exportable(x.r.URL.Path)),
		attribute.String("user.name", exportable(who.GetName())), attribute.String("keelson.workspace", x.workspaceName))
}

// exportable cuts a client's text down. One string that is not UTF-8, or a huge one, would fail the export of its whole batch.
func exportable(text string) string {
	const most = 1024
	return strings.ToValidUTF8(text[:min(len(text), most)], "\uFFFD")
}

func (x *exchange) endSpan() {
	if x.span == nil {
		return
	}
	x.span.SetAttributes(attribute.Int("http.response.status_code", x.code))
	if x.code >= http.StatusInternalServerError {
		x.span.SetStatus(codes.Error, http.StatusText(x.code))
	}
	x.span.End()
}
