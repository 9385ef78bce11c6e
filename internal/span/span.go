// Package span marks the steps of a request that is being traced. For any other it costs one look into the context.
package span

import (
	"context"
	"net/http"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

// Start begins a step. The caller ends the span that it returns.
func Start(ctx context.Context, name string) (context.Context, trace.Span) {
	parent := trace.SpanFromContext(ctx)
	if !parent.IsRecording() {
		return ctx, trace.SpanFromContext(context.Background())
	}
	return parent.TracerProvider().Tracer("github.com/keelson-io/keelson").Start(ctx, name)
}

// Pass lets the server that gets a request go on with the trace.
func Pass(request *http.Request) {
	propagation.TraceContext{}.Inject(request.Context(), propagation.HeaderCarrier(request.Header))
}
