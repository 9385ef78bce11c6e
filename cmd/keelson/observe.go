package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/url"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"k8s.io/klog/v2"

	"github.com/keelson-io/keelson"
	"github.com/keelson-io/keelson/internal/build"
)

// observation is the flags for logs and traces.
type observation struct {
	verbose          bool
	format, endpoint string
	ratio            float64
}

func addObservationFlags(command *cobra.Command) *observation {
	o, flags := &observation{}, command.Flags()
	flags.BoolVarP(&o.verbose, "verbose", "v", false, "also log refused credentials and broken connections")
	flags.StringVar(&o.format, "log-format", "text", "`form` of the log on standard error: text or json")
	flags.StringVar(&o.endpoint, "tracing-endpoint", "", "`URL` of an OpenTelemetry collector's gRPC port, such as http://localhost:4317")
	flags.Float64Var(&o.ratio, "tracing-ratio", 0, "the `part` of requests to trace, from 0 to 1, besides those whose clients ask for it")
	return o
}

// start gives the Config its logger and its tracer. stop sends the spans that are left.
func (o *observation) start(ctx context.Context, config *keelson.Config, to io.Writer) (stop func(), err error) {
	if config.Logger, err = o.logger(to); err != nil {
		return nil, err
	}
	switch address, err := url.Parse(o.endpoint); {
	case !(o.ratio >= 0 && o.ratio <= 1):
		return nil, fmt.Errorf("--tracing-ratio %v is out of range; give a number from 0 to 1", o.ratio)
	case o.endpoint == "" && o.ratio > 0:
		return nil, errors.New("--tracing-ratio needs --tracing-endpoint")
	case o.endpoint == "":
		return func() {}, nil
	case err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https":
		return nil, errors.New("--tracing-endpoint must be https://HOST:PORT, or http://HOST:PORT for no TLS")
	}
	exporter, err := otlptracegrpc.New(ctx, otlptracegrpc.WithEndpointURL(o.endpoint))
	if err != nil {
		return nil, fmt.Errorf("--tracing-endpoint: %w", err)
	}
	logger := config.Logger
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { logger.Warn("cannot send traces", "error", err) }))
	provider := sdktrace.NewTracerProvider(
		sdktrace.WithBatcher(exporter),
		sdktrace.WithSampler(sdktrace.ParentBased(sdktrace.TraceIDRatioBased(o.ratio))),
		sdktrace.WithResource(resource.NewSchemaless(
			attribute.String("service.name", "keelson"), attribute.String("service.version", build.Read().Version))))
	config.TracerProvider = provider
	return func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		defer cancel()
		_ = provider.Shutdown(ctx) // A collector that is away must not hold up the exit.
	}, nil
}

func (o *observation) logger(to io.Writer) (logger *slog.Logger, _ error) {
	switch o.format {
	case "text":
		logger = newLogger(to, o.verbose)
	case "json":
		logger = slog.New(slog.NewJSONHandler(to, logOptions(o.verbose)))
	default:
		return nil, fmt.Errorf("--log-format is %q; use text or json", o.format)
	}
	// The Kubernetes libraries have a few things to say too.
	klog.SetLogger(logr.FromSlogHandler(logger.Handler()))
	return logger, nil
}

func newLogger(to io.Writer, verbose bool) *slog.Logger {
	return slog.New(slog.NewTextHandler(to, logOptions(verbose)))
}

func logOptions(verbose bool) *slog.HandlerOptions {
	if verbose {
		return &slog.HandlerOptions{Level: slog.LevelDebug}
	}
	return nil
}
