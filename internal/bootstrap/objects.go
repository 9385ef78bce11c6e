package bootstrap

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/keelson-io/keelson/internal/api/catalog"
	"github.com/keelson-io/keelson/internal/api/codec"
	"github.com/keelson-io/keelson/internal/api/rest"
	"github.com/keelson-io/keelson/internal/guard/authz"
	"github.com/keelson-io/keelson/internal/guard/flow"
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
	// ClientCAs are the certificates of all authorities for clients, and FrontProxyCA that for aggregated servers, in PEM.
	ClientCAs, FrontProxyCA []byte
	ServiceRanges           []netip.Prefix
	// Address is where the server listens.
	Address netip.AddrPort
}

// OwnService returns the Service "kubernetes".
func (c Cluster) OwnService() *corev1.Service {
	return service.Initial(c.ServiceRanges, int(c.Address.Port()))[1].(*corev1.Service)
}

// Objects creates those of the standard objects that are missing, through the ordinary rules but no webhook or policy.
// Replicas may do so at once.
func Objects(ctx context.Context, s *rest.Service, cluster Cluster, logger *slog.Logger) error {
	// A cluster that is in use must start whatever has been done to it: only its API can mend it.
	inUse := s.Reader(0).Has("namespaces", "", metav1.NamespaceDefault)
	excuse := func(err error) error {
		if err != nil && inUse {
			logger.Warn("a standard object is missing or out of date", "error", err)
			return nil
		}
		return err
	}
	if err := excuse(standardObjects(ctx, s, 0, cluster, logger, trustMap(cluster.ClientCAs, cluster.FrontProxyCA))); err != nil {
		return err
	}
	// No pod could reach an address such as loopback. For replicas, see Advertise.
	if s.Store.Shared() || !service.Reachable(cluster.Address.Addr()) {
		return nil
	}
	return excuse(publish(ctx, s, s.Reader(0), []netip.AddrPort{cluster.Address}))
}

func standardNamespaces() []string {
	return []string{metav1.NamespaceDefault, metav1.NamespaceSystem, metav1.NamespacePublic, corev1.NamespaceNodeLease}
}

// standardObjects creates what the root and the base of the other workspaces both have, and more.
func standardObjects(ctx context.Context, s *rest.Service, workspace int64, cluster Cluster, logger *slog.Logger, more ...kind.Object) error {
	// The objects of a stage share their flushes. The second needs the first's namespaces and address range.
	port := int(cluster.Address.Port())
	first := service.Initial(cluster.ServiceRanges, port)[:1]
	for _, name := range standardNamespaces() {
		first = append(first, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
	}
	err := createMissing(ctx, s, workspace, first)
	// Another replica's ranges may have been first.
	own := service.Initial(ServiceRanges(s.Reader(workspace), cluster.ServiceRanges, logger), port)[1:]
	return cmp.Or(err, createMissing(ctx, s, workspace, slices.Concat(own, scheduling.Initial(), authz.Standard(), flow.Standard(), more)))
}

func createMissing(ctx context.Context, s *rest.Service, workspace int64, objects []kind.Object) error {
	found := s.Reader(workspace)
	var writes errgroup.Group
	for _, obj := range objects {
		e := found.Catalog.Keeping(obj)
		if found.Has(e.Resource, obj.GetNamespace(), obj.GetName()) {
			continue
		}
		writes.Go(func() error {
			// Another replica's Service shows first as an address that is taken.
			err := write(ctx, s, workspace, e, "create", obj)
			if err != nil && !s.Reader(workspace).Has(e.Resource, obj.GetNamespace(), obj.GetName()) {
				return err
			}
			return nil
		})
	}
	return writes.Wait()
}

// Keep brings back the "kubernetes" Service and its address range as soon as they are deleted, until ctx ends.
func Keep(ctx context.Context, s *rest.Service, cluster Cluster, logger *slog.Logger) error {
	root := s.Reader(0)
	keys := []storage.Key{root.Key("services", metav1.NamespaceDefault, ownName), root.Key(serviceCIDRs, "", ownName)}
	bell := make(chan struct{}, 1)
	for _, key := range keys {
		defer s.Store.Notify(key, bell)()
	}
	var again <-chan time.Time // The store may have been away.
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-bell:
		case <-again:
		}
		if !slices.ContainsFunc(keys, func(key storage.Key) bool { return s.Store.View().Get(key) == nil }) {
			continue
		}
		if err := Objects(ctx, s, cluster, logger); err != nil {
			return err
		}
		again = time.After(renewPeriod)
	}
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

func write(ctx context.Context, s *rest.Service, workspace int64, e *catalog.Endpoint, verb string, obj kind.Object) error {
	body, err := codec.AppendJSON(nil, obj)
	if err != nil {
		return err
	}
	r := request(e, verb, obj.GetNamespace(), obj.GetName())
	r.Workspace, r.Body = workspace, body
	if _, err := s.Do(ctx, r); err != nil {
		return fmt.Errorf("%s the standard %s %q: %w", verb, e.Kind.Kind, obj.GetName(), err)
	}
	return nil
}

func request(e *catalog.Endpoint, verb, namespace, name string) *rest.Request {
	return &rest.Request{
		Endpoint: e, Verb: verb, Namespace: namespace, Name: name, UserAgent: "keelson", Exempt: true, Unlimited: true,
		User: &user.DefaultInfo{Name: user.APIServerUser, Groups: []string{user.SystemPrivilegedGroup}},
	}
}
