// Package presence is the half of the agent that faces the cluster: it reports on the node, keeps the tunnel open, and
// serves scrapers. It reaches the other half only through host.Host.
package presence

import (
	"cmp"
	"context"
	"crypto/x509"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	keelsonv1 "github.com/keelson-io/keelson/apis/keelson/v1"
	"github.com/keelson-io/keelson/internal/agent/client"
	"github.com/keelson-io/keelson/internal/agent/host"
	"github.com/keelson-io/keelson/internal/agent/nodeapi"
	"github.com/keelson-io/keelson/internal/agent/pace"
)

// Options are the user's choices. The zero value pushes, opens a tunnel and does not listen.
type Options struct {
	// Status is "push", "poll" or "both".
	Status string
	// Listen is the HOST:PORT on which to serve scrapers.
	Listen   string
	NoTunnel bool
}

func (o Options) mode() keelsonv1.StatusMode {
	return cmp.Or(keelsonv1.StatusMode(o.Status), keelsonv1.StatusPush)
}

// Check refuses options that cannot work.
func (o Options) Check() error {
	switch mode := o.mode(); {
	case mode != keelsonv1.StatusPush && mode != keelsonv1.StatusPoll && mode != keelsonv1.StatusBoth:
		return fmt.Errorf("--status is %q; give push, poll or both", o.Status)
	case mode != keelsonv1.StatusPush && o.NoTunnel && o.Listen == "":
		return fmt.Errorf("with --status %s and --no-tunnel the server cannot reach the node; add --listen, such as :10250", mode)
	}
	if _, _, err := net.SplitHostPort(o.Listen); err != nil && o.Listen != "" {
		return fmt.Errorf("--listen is %q; give HOST:PORT, such as :10250", o.Listen)
	}
	return nil
}

// Config describes one node.
type Config struct {
	Options
	Client *client.Client
	Pace   *pace.Pace
	Host   host.Host
	// Node is the Node as it is registered, and Register makes it anew if it has gone.
	Node     *corev1.Node
	Register func(context.Context) error
	// DataDir keeps the serving certificate. Without it none is asked for.
	DataDir string
	Logger  *slog.Logger
}

type presence struct {
	Config
	reports *reports
	// handler is made on first use: most nodes are never asked anything.
	handler func() http.Handler
	// announce asks for a whole report.
	announce chan struct{}
	// scrapers has the authorities of client certificates, once the server has named them.
	scrapers atomic.Pointer[x509.CertPool]
}

// Run returns when ctx ends, or at once if it cannot listen. The server need not be up.
func Run(ctx context.Context, config Config) error {
	p := &presence{Config: config, announce: make(chan struct{}, 1)}
	p.reports = &reports{host: p.Host, mode: p.mode(), registered: p.Node.Status}
	p.handler = sync.OnceValue(func() http.Handler {
		return nodeapi.Handler(nodeapi.Node{Host: p.Host, Report: p.polled, Measure: p.reports.measure})
	})
	var running sync.WaitGroup
	defer running.Wait()
	if p.Listen != "" {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", p.Listen)
		if err != nil {
			return fmt.Errorf("%w; free that address or give another with --listen", err)
		}
		p.reports.port = int32(listener.Addr().(*net.TCPAddr).Port)
		running.Go(func() { p.serveScrapers(ctx, listener) })
	}
	if !p.NoTunnel {
		running.Go(func() { p.keepTunnel(ctx) })
	}
	p.keepReporting(ctx)
	return nil
}

// serve answers on a listener until it fails or ctx ends, and then ends the requests.
func (p *presence) serve(ctx context.Context, listener net.Listener, handler http.Handler) error {
	ctx, end := context.WithCancel(ctx)
	defer end()
	server := &http.Server{
		Handler: handler, BaseContext: func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: 30 * time.Second, IdleTimeout: 90 * time.Second, MaxHeaderBytes: 1 << 20,
		ErrorLog: slog.NewLogLogger(p.Logger.Handler(), slog.LevelDebug),
	}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	return server.Serve(listener)
}

func (p *presence) path(subresource string) string {
	return "/api/v1/nodes/" + p.Node.Name + "/" + subresource
}
