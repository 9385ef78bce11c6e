// Package kindserver runs Go kinds as a process of their own, behind a Keelson server:
//
//	err := kindserver.Run(ctx, kindserver.Config{Keelson: config, Kinds: greeting.Kinds()})
//
// The process registers itself, and Keelson then passes it the requests for its API group. It needs no database and no
// file: its objects are in Keelson's store, and Keelson says who is calling, what they may do, and what admission makes
// of a write. Requests take the same code as they do when the kinds are compiled into Keelson.
package kindserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/types"
	clientrest "k8s.io/client-go/rest"

	"github.com/keelson-io/keelson/internal/api/catalog"
	"github.com/keelson-io/keelson/internal/api/delegate"
	"github.com/keelson-io/keelson/internal/api/httpapi"
	"github.com/keelson-io/keelson/internal/api/rest"
	"github.com/keelson-io/keelson/internal/gokind"
	"github.com/keelson-io/keelson/internal/guard/admit/match"
	"github.com/keelson-io/keelson/internal/guard/authz"
	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/kind"
)

const (
	// cacheBytes bounds what is derived from stored objects.
	cacheBytes = 32 << 20
	// servicePort is the port of Config.Service.
	servicePort = 443
	// allowedFor is how long a right counts unasked. Keelson has checked each request by itself just before.
	allowedFor    = 10 * time.Second
	reviewTimeout = 10 * time.Second
)

// Config says what to serve, and behind which server.
type Config struct {
	// Keelson reaches the server, or one of its workspaces. Its user needs two rights: "post" on the non-resource URL
	// /keelson/v1/servers/GROUP/*, and "create" on subjectaccessreviews.
	Keelson *clientrest.Config
	// Kinds are all versions of all kinds of one API group. Their rules can read and write no other group.
	Kinds []*kind.Kind

	// Listen is the HOST:PORT to serve on. Port 0 picks a free one. The default is "127.0.0.1:0".
	Listen string
	// Host is the DNS name or IPv4 address at which Keelson reaches that port. The default is the one to listen on.
	Host string
	// Service, if set, takes the place of Host. It exists, and its port 443 leads to the process, or to several replicas.
	Service types.NamespacedName

	// Logger gets the server's few messages. The default is slog.Default().
	Logger *slog.Logger
}

// Run serves until ctx ends, and then returns nil. Once it has started it outlasts Keelson's absence. The registration
// stays when it ends, so the group's clients get 503 until it runs again.
func Run(ctx context.Context, config Config) error {
	if config.Keelson == nil || len(config.Kinds) == 0 {
		return errors.New("the Config needs both Keelson and Kinds")
	}
	config.Logger = cmp.Or(config.Logger, slog.Default())
	kinds, registration, err := adopt(config.Kinds)
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", cmp.Or(config.Listen, "127.0.0.1:0"))
	if err != nil {
		return err
	}
	defer listener.Close()
	if registration.Place, err = config.place(listener.Addr().(*net.TCPAddr)); err != nil {
		return err
	}
	keelson, err := connect(config.Keelson, kinds[0].Group)
	if err != nil {
		return err
	}
	defer keelson.http.CloseIdleConnections()
	err = serve(ctx, keelson, kinds, registration, listener, config.Logger)
	if ctx.Err() != nil {
		return nil // The end of ctx is the cause of err, and the way to stop.
	}
	return err
}

func serve(ctx context.Context, keelson *link, kinds []*kind.Kind, r *delegate.Registration, on net.Listener, logger *slog.Logger) error {
	trust := &trust{keelson: keelson, place: r.Place}
	if err := trust.renew(ctx); err != nil {
		return err
	}
	store, err := state.Open(ctx, newLog(keelson, r), logger, state.Options{})
	if err != nil {
		return err
	}
	// The store and the authorizer outlive the requests that are still draining.
	below, stopBelow := context.WithCancel(context.WithoutCancel(ctx))
	defer stopBelow()
	reviews := authz.WebhookOptions{Timeout: reviewTimeout, AllowedFor: allowedFor}
	authorizer, err := authz.NewChain([]string{"Webhook"},
		authz.WebhookAt(below, keelson.root+"/apis/authorization.k8s.io/v1/subjectaccessreviews", keelson.http, reviews, time.Now, logger))
	if err != nil {
		return err
	}
	catalogs := catalog.NewSource(kinds, []match.Admission{keelson.admission()}, state.NewCache(cacheBytes))
	service := &rest.Service{Store: store, Catalogs: catalogs, Authorizer: authorizer}
	for _, k := range kinds {
		if k.Do == nil && k.Conversion == nil {
			if err := gokind.CheckInherited(service.Reader(0), k, logger); err != nil {
				return err
			}
		}
	}
	handler := httpapi.New(service, trust, logger)
	handler.Handle(conversion(kinds))

	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error { return store.Run(below) })
	parts.Go(func() error { trust.keep(ctx, logger); return nil })
	parts.Go(func() error {
		defer stopBelow()
		return handler.Serve(ctx, on, trust.certificate)
	})
	parts.Go(func() error {
		if err := keelson.call(ctx, "register", r, new(struct{})); err != nil {
			return fmt.Errorf("register the group %s: %w", keelson.group, err)
		}
		logger.Info("registered", "group", keelson.group, "listen", on.Addr())
		return nil
	})
	return parts.Wait()
}

// adopt returns the kinds as they are served here, and what Keelson is told of them.
func adopt(given []*kind.Kind) ([]*kind.Kind, *delegate.Registration, error) {
	kinds, err := gokind.Adopt(given, nil)
	if err == nil {
		err = delegate.CheckGroup(kinds[0].Group)
	}
	if err != nil {
		return nil, nil, err
	}
	r := &delegate.Registration{}
	for _, k := range kinds {
		if k.Group != kinds[0].Group {
			return nil, nil, fmt.Errorf("the kinds are of the groups %s and %s; call Run once for each", kinds[0].Group, k.Group)
		}
		if !k.Hidden && !slices.Contains(r.Versions, k.Version) {
			r.Versions = append(r.Versions, k.Version)
		}
		if k.Do == nil && k.Conversion == nil {
			r.Resources = append(r.Resources, describe(k, kinds))
		}
	}
	for _, k := range kinds {
		k.References = nil // Keelson checks them, since it has their targets.
	}
	for _, k := range kinds {
		if k.StoredAs().Hidden || k.StoredAs().Plural != k.Plural {
			return nil, nil, fmt.Errorf("%s is hidden, or stored under another name; a separate server cannot keep such a kind", k.Kind)
		}
	}
	return kinds, r, nil
}

func describe(stored *kind.Kind, kinds []*kind.Kind) delegate.Resource {
	r := delegate.Resource{
		Names: apiextensionsv1.CustomResourceDefinitionNames{
			Plural: stored.Plural, Singular: stored.Singular, ShortNames: stored.ShortNames, Kind: stored.Kind, ListKind: stored.ListKind,
			Categories: stored.Categories,
		},
		Namespaced: stored.Namespaced, Versions: []string{stored.Version}, References: stored.References,
	}
	for _, k := range kinds {
		if k != stored && k.StoredAs() == stored && !k.Hidden {
			r.Versions = append(r.Versions, k.Version)
		}
	}
	return r
}

func (c *Config) place(listening *net.TCPAddr) (delegate.Place, error) {
	switch {
	case c.Service != (types.NamespacedName{}):
		if c.Host != "" || c.Service.Name == "" || c.Service.Namespace == "" {
			return delegate.Place{}, errors.New("the Config's Service needs a namespace and a name, and goes without a Host")
		}
		return delegate.Place{Namespace: c.Service.Namespace, Service: c.Service.Name, Port: servicePort}, nil
	case c.Host == "" && (listening.IP.IsUnspecified() || listening.IP.To4() == nil):
		return delegate.Place{}, fmt.Errorf("%s is no IPv4 address that Keelson could call; set the Config's Host or Service", listening.IP)
	}
	return delegate.Place{Host: cmp.Or(c.Host, listening.IP.String()), Port: int32(listening.Port)}, nil
}
