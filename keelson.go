// Package keelson runs a Kubernetes-compatible control plane inside a Go program. It is the same server
// that the keelson command runs. Many can live in one process.
//
// The package links no database: a program imports the driver that it wants, such as storage/sqlite.
package keelson

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	clientrest "k8s.io/client-go/rest"

	"github.com/keelson-io/keelson/internal/api/aggregate"
	"github.com/keelson-io/keelson/internal/api/catalog"
	"github.com/keelson-io/keelson/internal/api/delegate"
	"github.com/keelson-io/keelson/internal/api/httpapi"
	"github.com/keelson-io/keelson/internal/api/nodes"
	"github.com/keelson-io/keelson/internal/api/rest"
	"github.com/keelson-io/keelson/internal/bootstrap"
	"github.com/keelson-io/keelson/internal/guard/admit"
	"github.com/keelson-io/keelson/internal/guard/admit/hooks"
	"github.com/keelson-io/keelson/internal/guard/authn"
	"github.com/keelson-io/keelson/internal/guard/flow"
	"github.com/keelson-io/keelson/internal/guard/pki"
	"github.com/keelson-io/keelson/internal/install"
	"github.com/keelson-io/keelson/internal/kinds"
	"github.com/keelson-io/keelson/internal/metrics"
	"github.com/keelson-io/keelson/internal/script"
	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/internal/tenantlog"
	"github.com/keelson-io/keelson/internal/webhook"
)

// cacheBytes bounds what is derived from stored objects, mostly their protobuf encoding.
const cacheBytes = 32 << 20

// Server is a running control plane.
type Server struct {
	url            string
	kubeconfigPath string
	admin          atomic.Pointer[pki.Credentials]
	life           *lifetime
	figures        *metrics.Figures
	// issuing is held to replace admin.
	issuing sync.Mutex
	// presented is the serving certificate in PEM, if the Config gave one.
	presented []byte
}

// Start returns a server once it is ready for requests. The server runs until ctx ends or Stop is called.
// If Start fails, it leaves nothing running and holds no port and no lock.
func Start(ctx context.Context, config Config) (*Server, error) {
	s := &Server{life: newLifetime(ctx), figures: metrics.New()}
	err := s.start(ctx, config)
	go s.life.unwind()
	if err != nil {
		return nil, errors.Join(err, s.Stop())
	}
	return s, nil
}

// start wires the parts. Each is stopped before those that were started earlier.
func (s *Server) start(ctx context.Context, config Config) (err error) {
	checked := false
	defer func() {
		if err != nil && !checked {
			err = &ConfigError{err}
		}
	}()
	if err := config.complete(); err != nil {
		return err
	}
	if err := config.adoptKinds(); err != nil {
		return err
	}
	nodePorts, err := config.nodePorts()
	if err != nil {
		return err
	}
	controllers, err := config.controllers()
	if err != nil {
		return err
	}
	webhooks := new(webhook.Client)
	if webhooks.Egress, err = webhook.ParseEgress(config.WorkspaceEgress); err != nil {
		return err
	}
	s.life.onStop(webhooks.Close)
	scripts := new(script.Pool)
	s.life.onStop(scripts.Close)
	caller := hooks.Caller{
		Client: webhooks, Logger: config.Logger, TenantLogger: tenantlog.New(config.Logger), Observe: s.figures.WebhookCalled,
	}
	admission, err := admit.Standard(config.DisabledAdmission, slices.Contains(controllers, "resourcequota"), caller, scripts)
	if err != nil {
		return err
	}
	guards, err := s.guards(config)
	if err != nil {
		return err
	}
	if err := config.checkStorageFor(); err != nil {
		return err
	}
	issuer, err := authn.NewIssuer(config.ServiceAccountIssuers, config.APIAudiences, config.ServiceAccountJWKSURI)
	if err != nil {
		return err
	}
	origins, err := httpapi.ParseOrigins(config.CORSOrigins)
	if err != nil {
		return err
	}
	manifests, err := install.Read(config.Manifests)
	if err != nil {
		return fmt.Errorf("read the manifests: %w", err)
	}
	checked = true
	if err := s.claim(config.DataDir); err != nil {
		return err
	}
	listener, address, err := s.listen(ctx, config)
	if err != nil {
		return err
	}

	store, err := s.openStore(ctx, config)
	if err != nil {
		return err
	}
	authority, err := bootstrap.OpenAuthority(ctx, store)
	if err != nil {
		return err
	}
	s.life.run(authority.Run)

	authenticator := authn.New(authority, time.Now)
	authenticator.IssueAs(issuer)
	authenticator.Trust(guards.sources)
	served := kinds.All(kinds.Options{NodePorts: nodePorts, Tokens: authenticator, Added: config.Kinds, WithoutWorkloads: config.WithoutWorkloads})
	fleet := nodes.New()
	fleet.Extend(served)
	service := &rest.Service{
		Store: store, Catalogs: catalog.NewSource(served, admission, state.NewCache(cacheBytes)), Authorizer: guards.authorizer,
	}
	service.Catalogs.ConvertThrough(webhooks, scripts, store.View)
	config.ServiceRanges = bootstrap.ServiceRanges(service.Reader(0), config.ServiceRanges, config.Logger)
	serving, err := pki.NewServing(authority, config.servingNames(address.Addr()), time.Now)
	if err != nil {
		return err
	}
	cluster := bootstrap.Cluster{
		ClientCAs: authenticator.ClientCAs(), FrontProxyCA: authority.Current().FrontProxy().CertificatePEM(),
		ServiceRanges: config.ServiceRanges, Address: config.advertised(address),
	}
	if err := bootstrap.Objects(ctx, service, cluster, config.Logger); err != nil {
		return err
	}
	keeper := s.limitStorage(config, service)
	if err := s.startApart(ctx, config, service); err != nil {
		return err
	}
	if err := config.checkStoredKinds(service, served); err != nil {
		return err
	}

	s.startWorkspaces(ctx, &bootstrap.Workspaces{Service: service, Authority: authority, Cluster: cluster, Logger: config.Logger}, controllers)
	s.life.run(func(ctx context.Context) error { return bootstrap.Keep(ctx, service, cluster, config.Logger) })
	s.life.run(func(ctx context.Context) error {
		return bootstrap.PublishClientCAs(ctx, service, authority, authenticator.ClientCAs, config.Logger)
	})

	handler := httpapi.New(service, authenticator, config.Logger)
	gate := flow.NewGate(runtime.GOMAXPROCS(0))
	s.life.onStop(gate.Close)
	handler.Limit(gate)
	handler.Collect(keeper)
	handler.Handle(usagePaths(service, keeper, gate)...)
	aggregated := aggregate.New(served, config.Kinds, webhooks, authority)
	s.life.onStop(aggregated.Close)
	handler.Aggregate(aggregated)
	handler.Handle(delegate.Path(service, authority))
	handler.Handle(config.bulkPaths(service)...)
	handler.Handle(issuerPaths(authenticator)...)
	handler.Handle(credentialsPath(authority))
	handler.Handle((&keyRoutes{s, authority, serving}).paths()...)
	if fleet.Config, err = config.Nodes.configure(nodes.Config{
		Service: service, Authority: authority, ClientCAs: authenticator.ClientCAs, Dialer: webhooks.Dialer,
		Address: cluster.Address, Busy: gate.Busy, Logger: config.Logger,
	}); err != nil {
		return err
	}
	s.life.run(fleet.Run)
	handler.Handle(fleet.Paths()...)
	handler.Offer(fleet.Metrics())
	certificate := fleet.Present(s.present(config.Certificate, serving.GetCertificate))
	handler.Audit(guards.audit)
	handler.AllowOrigins(origins)
	handler.Trace(config.TracerProvider)
	s.figures.View, s.figures.AuthorityExpiry = store.View, func() time.Time { return authority.Current().Expiry() }
	handler.Collect(s.figures)
	handler.SetStarting(len(config.Manifests) > 0)
	s.life.run(func(ctx context.Context) error { return handler.Serve(ctx, listener, certificate) })
	s.life.onStop(func() error {
		handler.TurnUnready()
		time.Sleep(config.ShutdownDelay)
		return nil
	})
	s.startControllers(controllers, config, handler, authority, cluster.OwnService())
	if len(config.Manifests) > 0 {
		if err := s.applyManifests(ctx, manifests, authority, config.Logger); err != nil {
			return err
		}
		handler.SetStarting(false)
	}
	if err := s.issueAdmin(authority); err != nil {
		return err
	}
	renewed := make(chan struct{}, 1)
	release := authority.Notify(renewed)
	s.life.run(func(ctx context.Context) error {
		defer release()
		return s.renewAdmin(ctx, authority, renewed, config.Logger)
	})
	s.life.run(func(ctx context.Context) error {
		return bootstrap.Advertise(ctx, service, cluster.Address, config.Logger)
	})
	return nil
}

func (s *Server) listen(ctx context.Context, config Config) (net.Listener, netip.AddrPort, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", config.Listen)
	if err != nil {
		return nil, netip.AddrPort{}, fmt.Errorf("%w; free that address or listen on another (port 0 picks a free one)", err)
	}
	s.life.onStop(func() error {
		_ = listener.Close() // Serving closes it too.
		return nil
	})
	address := listener.Addr().(*net.TCPAddr).AddrPort()
	s.url = "https://" + net.JoinHostPort(config.host(), strconv.Itoa(int(address.Port())))
	return listener, netip.AddrPortFrom(address.Addr().Unmap(), address.Port()), nil
}

// URL returns the server's address, such as "https://127.0.0.1:6443".
func (s *Server) URL() string { return s.url }

// Kubeconfig returns an administrator's kubeconfig that refers to no other file.
func (s *Server) Kubeconfig() []byte { return s.admin.Load().Kubeconfig(s.url) }

// KubeconfigPath returns the file in the data directory that holds Kubeconfig, or "" if there is no such directory.
func (s *Server) KubeconfigPath() string { return s.kubeconfigPath }

// RESTConfig returns a new client-go configuration for an administrator, with no client-side rate limit.
func (s *Server) RESTConfig() *clientrest.Config { return s.restConfig(s.admin.Load()) }

func (s *Server) restConfig(admin *pki.Credentials) *clientrest.Config {
	return &clientrest.Config{
		Host: s.url, QPS: -1,
		TLSClientConfig: clientrest.TLSClientConfig{CAData: admin.Authority, CertData: admin.Certificate, KeyData: admin.Key},
	}
}

// Stop ends the watches, gives other requests a few seconds to finish, and returns what Wait returns.
func (s *Server) Stop() error {
	s.life.stop()
	return s.Wait()
}

// Wait returns once the server has stopped, with an error if it stopped because something failed.
func (s *Server) Wait() error { return s.life.wait() }
