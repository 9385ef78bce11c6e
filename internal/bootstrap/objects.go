package bootstrap

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"reflect"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/keelson-io/keelson/internal/api/catalog"
	"github.com/keelson-io/keelson/internal/api/codec"
	"github.com/keelson-io/keelson/internal/api/rest"
	"github.com/keelson-io/keelson/internal/guard/authz"
	"github.com/keelson-io/keelson/internal/kinds/scheduling"
	"github.com/keelson-io/keelson/internal/kinds/service"
	"github.com/keelson-io/keelson/kind"
	"github.com/keelson-io/keelson/storage"
)

const (
	// ownName is that of the server's own Service, and of the range that its address is from.
	ownName      = "kubernetes"
	serviceCIDRs = "servicecidrs." + networkingv1.GroupName
)

// Cluster is what the standard objects say about their server.
type Cluster struct {
	AuthorityPEM  []byte
	ServiceRanges []netip.Prefix
	// Address is where the server listens.
	Address netip.AddrPort
}

// Objects creates those of the standard objects that are missing, through the ordinary rules.
func Objects(ctx context.Context, s *rest.Service, cluster Cluster, logger *slog.Logger) error {
	var namespaces []kind.Object
	for _, name := range []string{metav1.NamespaceDefault, metav1.NamespaceSystem, metav1.NamespacePublic, corev1.NamespaceNodeLease} {
		namespaces = append(namespaces, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
	}
	network := service.Initial(cluster.ServiceRanges, cluster.Address.Addr(), int(cluster.Address.Port()))
	trust := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "extension-apiserver-authentication"},
		Data:       map[string]string{"client-ca-file": string(cluster.AuthorityPEM)},
	}

	// A cluster that is in use must start whatever has been done to it: only its API can mend it.
	inUse := s.Reader(0).Has("namespaces", "", metav1.NamespaceDefault)
	// The objects of a stage share their flushes. The second needs the first's namespaces and address range.
	for _, stage := range [][]kind.Object{
		append(namespaces, network[0]),
		slices.Concat(network[1:], scheduling.Initial(), authz.Standard(), []kind.Object{trust}),
	} {
		root := s.Reader(0)
		writes, ctx := errgroup.WithContext(ctx)
		for _, obj := range stage {
			e, verb := endpointOf(root.Catalog, obj), "create"
			if root.Has(e.Resource, obj.GetNamespace(), obj.GetName()) {
				if verb = "update"; !followsServer(obj) {
					continue
				}
			}
			writes.Go(func() error {
				err := write(ctx, s, e, verb, obj)
				if err != nil && inUse {
					logger.Warn("a standard object is missing or out of date", "error", err)
					return nil
				}
				return err
			})
		}
		if err := writes.Wait(); err != nil {
			return err
		}
	}
	return nil
}

// Keep brings back the "kubernetes" Service and its address range as soon as they are deleted, until ctx ends.
func Keep(ctx context.Context, s *rest.Service, cluster Cluster, logger *slog.Logger) error {
	root := s.Reader(0)
	keys := []storage.Key{root.Key("services", metav1.NamespaceDefault, ownName), root.Key(serviceCIDRs, "", ownName)}
	bell := make(chan struct{}, 1)
	for _, key := range keys {
		defer s.Store.Notify(key, bell)()
	}
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-bell:
		}
		if !slices.ContainsFunc(keys, func(key storage.Key) bool { return s.Store.View().Get(key) == nil }) {
			continue
		}
		if err := Objects(ctx, s, cluster, logger); err != nil {
			return err
		}
	}
}

// followsServer reports whether an object says where this server is. The others are the administrator's to change.
func followsServer(obj kind.Object) bool {
	switch obj.(type) {
	case *corev1.Endpoints, *discoveryv1.EndpointSlice: //nolint:staticcheck // Older clients still read Endpoints.
		return true
	}
	return false
}

// ServiceRanges returns the ranges that are in force: those of the first start, or else the wanted ones.
func ServiceRanges(root kind.Reader, wanted []netip.Prefix, logger *slog.Logger) []netip.Prefix {
	stored, err := kind.Get[*networkingv1.ServiceCIDR](root, serviceCIDRs, "", ownName)
	if err != nil {
		return wanted
	}
	var ranges []netip.Prefix
	for _, text := range stored.Spec.CIDRs {
		if r, err := netip.ParsePrefix(text); err == nil {
			ranges = append(ranges, r)
		}
	}
	if !slices.Equal(ranges, wanted) {
		logger.Warn("the Service range of the first start stays in force; create a ServiceCIDR to add another", "range", ranges)
	}
	return ranges
}

func endpointOf(c *catalog.Catalog, obj kind.Object) *catalog.Endpoint {
	t := reflect.TypeOf(obj)
	return c.Served()[slices.IndexFunc(c.Served(), func(e *catalog.Endpoint) bool {
		return e.Kind.Kind == t.Elem().Name() && reflect.TypeOf(e.Kind.New()) == t
	})]
}

func write(ctx context.Context, s *rest.Service, e *catalog.Endpoint, verb string, obj kind.Object) error {
	body, err := codec.AppendJSON(nil, obj)
	if err != nil {
		return err
	}
	r := &rest.Request{
		Endpoint: e, Verb: verb, Namespace: obj.GetNamespace(), Name: obj.GetName(), Body: body, UserAgent: "keelson",
		User: &user.DefaultInfo{Name: user.APIServerUser, Groups: []string{user.SystemPrivilegedGroup}},
	}
	if _, err := s.Do(ctx, r); err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("%s the standard %s %q: %w", verb, e.Kind.Kind, obj.GetName(), err)
	}
	return nil
}
