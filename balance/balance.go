// Package balance lets a client talk to several API servers, Keelson's or kube-apiserver's, and ride out
// the loss of one, with no load balancer between them. For a client-go program it takes one call:
//
//	err := balance.Configure(ctx, config, balance.Options{Discover: true})
//
// A read that fails goes to the next server. A write does so only if it provably did no work on the first;
// otherwise its error matches [ErrOutcomeUnknown]. A watch moves with no gap and no repeat. The servers must
// share one store.
//
// The package imports nothing of the server.
package balance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	"k8s.io/client-go/rest"
	clienttransport "k8s.io/client-go/transport"
)

// ErrOutcomeUnknown matches the error of a write that may have reached a server. It has not been repeated.
var ErrOutcomeUnknown = errors.New("the outcome of the write is unknown")

// Policy says which of the healthy endpoints gets a request.
type Policy int

const (
	// Spread picks the endpoint with the fewest open requests, and for a watch that with the fewest watches.
	Spread Policy = iota
	// LocalFirst picks the first of Options.Endpoints while that is healthy, and otherwise spreads.
	LocalFirst
)

// Options say where the servers are and how to choose among them. A zero field takes its default.
type Options struct {
	// Endpoints are the servers, each as https://HOST[:PORT]. Each must have a certificate for its HOST.
	Endpoints []string
	// LookUp makes each address that DNS gives for one of the Endpoints an endpoint of its own.
	LookUp bool
	// Resolver does those look-ups. The default is the system's.
	Resolver *net.Resolver
	// Discover adds the endpoints of the Service default/kubernetes, which must have a certificate for
	// kubernetes.default.svc. It needs the right to list EndpointSlices in that namespace, or else the right to
	// get that Service's Endpoints, which every node has.
	Discover bool
	// SaveTo names a file that keeps what LookUp and Discover have learnt for the next start.
	SaveTo string
	// Authenticate adds credentials to the balancer's own requests. Configure uses those of its config instead.
	Authenticate func(http.RoundTripper) http.RoundTripper

	Policy Policy
	// Patience is how long a server may be silent before it counts as lost. Every other interval is a
	// multiple of it. The default is 2.5 seconds; give more on a slow link, or with thousands of clients.
	Patience time.Duration
	// SpareLoneServer leaves out the health checks while only one endpoint is known. There is nothing to choose then,
	// and the checks of thousands of clients are a load.
	SpareLoneServer bool
	// EndWatches has a watch end where it would move. It is for callers that come in thousands and pace their own return.
	EndWatches bool
	// Logger hears when an endpoint leaves or returns. By default nothing is logged.
	Logger *slog.Logger
}

const (
	defaultPatience = 2500 * time.Millisecond
	minPatience     = 10 * time.Millisecond
)

// pace holds the intervals that follow from Options.Patience.
type pace struct {
	// ask is the silence after which a server is asked whether it is there, and answer its time to say so.
	ask, answer time.Duration
	// settle is how long a failure keeps an endpoint out, how long its return takes, and how often DNS and
	// the Service are read.
	settle time.Duration
}

func paceOf(patience time.Duration) pace {
	return pace{ask: patience * 2 / 5, answer: patience * 3 / 5, settle: patience * 4}
}

// Balancer is an http.RoundTripper that sends each request to one of several servers, whatever host its
// URL names. It is safe for concurrent use.
type Balancer struct {
	options Options
	pace    pace
	pool    *pool
	budget  budget
	direct  *transport

	// self carries the balancer's own requests, with the client's credentials, under the URL root.
	self http.RoundTripper
	root url.URL
}

// New returns a balancer that connects as base does, for an http.Client. If base is an *http.Transport, the
// balancer uses copies of it that have pings and time-outs; any other is used as it is. Nil stands for
// http.DefaultTransport.
//
// Until Run runs, only failed requests tell the balancer of an endpoint's health.
func New(base http.RoundTripper, options Options) (*Balancer, error) {
	options.Patience = cmp.Or(options.Patience, defaultPatience)
	if options.Patience < minPatience {
		return nil, fmt.Errorf("a patience of %v is too short; give at least %v", options.Patience, minPatience)
	}
	if options.Policy != Spread && options.Policy != LocalFirst {
		return nil, fmt.Errorf("there is no policy %d; use Spread or LocalFirst", options.Policy)
	}
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	b := &Balancer{options: options, pace: paceOf(options.Patience)}
	b.pool = newPool(options.Policy, b.pace.settle, options.Logger)
	if base == nil {
		base = http.DefaultTransport
	}
	b.direct = &transport{balancer: b, base: base}
	b.self, b.root = b.direct, url.URL{Scheme: "https", Host: serviceName}
	if options.Authenticate != nil {
		b.self = options.Authenticate(b.direct)
	}
	if err := b.SetEndpoints(options.Endpoints); err != nil {
		return nil, err
	}
	if err := b.recall(); err != nil {
		return nil, err
	}
	return b, nil
}

// Configure makes every client that is later built from config balance among the endpoints of the options,
// which default to config.Host. Health checks and look-ups go on until ctx ends. With no endpoints, and no way
// to learn of any, it changes nothing.
func Configure(ctx context.Context, config *rest.Config, options Options) error {
	root, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return fmt.Errorf("read the server's address: %w", err)
	}
	if len(options.Endpoints) == 0 {
		if !options.LookUp && !options.Discover {
			return nil
		}
		options.Endpoints = []string{root.Scheme + "://" + root.Host}
	}
	b, err := New(nil, options)
	if err != nil {
		return err
	}

	// The balancer goes under the config's other wrappers, so that they see one request however often it is tried.
	balanced, ownTransport := *config, config.Transport != nil
	balanced.WrapTransport = clienttransport.Wrappers(func(base http.RoundTripper) http.RoundTripper {
		return &transport{balancer: b, base: base, host: root.Host, unwrap: !ownTransport}
	}, config.WrapTransport)
	if b.self, err = rest.TransportFor(&balanced); err != nil {
		return err
	}
	b.root = *root
	config.WrapTransport = balanced.WrapTransport
	go b.Run(ctx)
	return nil
}

// RoundTrip sends a request to one endpoint, and to others if that fails and it is safe to.
func (b *Balancer) RoundTrip(request *http.Request) (*http.Response, error) {
	return b.direct.RoundTrip(request)
}

// CloseIdleConnections closes the connections that carry no request.
func (b *Balancer) CloseIdleConnections() { b.direct.CloseIdleConnections() }

// SetEndpoints replaces Options.Endpoints. Those that stay keep their health. An empty or bad list is
// refused, and changes nothing.
func (b *Balancer) SetEndpoints(endpoints []string) error {
	targets, err := parseEndpoints(endpoints)
	if err != nil {
		return err
	}
	b.pool.setGiven(targets)
	return nil
}

// Run checks every endpoint's /readyz, and learns of endpoints as the options say, until ctx ends.
func (b *Balancer) Run(ctx context.Context) {
	var parts sync.WaitGroup
	if b.options.LookUp || b.options.Discover {
		parts.Go(func() { b.learn(ctx) })
	}
	b.checkHealth(ctx)
	parts.Wait()
	closeIdle(b.self)
}
