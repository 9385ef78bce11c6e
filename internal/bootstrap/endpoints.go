package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strconv"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/keelson-io/keelson/internal/api/catalog"
	"github.com/keelson-io/keelson/internal/api/rest"
	"github.com/keelson-io/keelson/internal/kinds/service"
	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/kind"
	"github.com/keelson-io/keelson/storage"
)

const (
	// Each replica renews a record that is named by its address, under a resource that is not served. Any
	// other removes one that it has seen unchanged for memberLife, so no two clocks are compared.
	replicas    = "replicas.keelson.dev"
	renewPeriod = 10 * time.Second
	memberLife  = 30 * time.Second
	// leaveTimeout bounds what a store that is away adds to the time to stop.
	leaveTimeout = time.Second

	endpointSlices = "endpointslices." + discoveryv1.GroupName
)

// member is one replica's part in keeping the endpoints. These are a function of the records, and are written
// only from a view in which they are current, so all replicas want the same and none undoes another's work.
type member struct {
	service *rest.Service
	own     storage.Key
	// reachable is false for an address that is good only for other replicas, such as one of loopback.
	reachable bool
	renewed   time.Time
	// seen has the time at which each record's revision was first seen.
	seen map[int64]time.Time
}

// Advertise keeps a replica among the endpoints of the "kubernetes" Service, and replicas that have died out
// of them, until ctx ends. A server with a store of its own has been put there by Objects.
func Advertise(ctx context.Context, s *rest.Service, address netip.AddrPort, logger *slog.Logger) error {
	if !s.Store.Shared() {
		<-ctx.Done()
		return nil
	}
	root := s.Reader(0)
	m := &member{service: s, reachable: service.Reachable(address.Addr()), own: root.Key(replicas, "", address.String())}
	bell := make(chan struct{}, 1)
	for _, key := range []storage.Key{m.own, root.Key("endpoints", "", ownName), root.Key(endpointSlices, "", ownName)} {
		defer s.Store.Notify(key, bell)()
	}
	defer m.leave(ctx)
	// The gap keeps two parties who disagree on the endpoints from flooding the store.
	const gap, period = 100 * time.Millisecond, 2 * time.Second
	for failing := false; ctx.Err() == nil; {
		err := m.attend(ctx, time.Now())
		if err != nil && !failing && ctx.Err() == nil && !errors.Is(err, storage.ErrUnavailable) {
			logger.Warn("the endpoints of the kubernetes Service are out of date", "error", err)
		}
		failing = err != nil
		select {
		case <-bell:
			time.Sleep(gap)
		case <-time.After(period):
		case <-ctx.Done():
		}
	}
	return nil
}

// attend renews the replica's record if that is due, removes those that have lapsed, and publishes the rest.
func (m *member) attend(ctx context.Context, now time.Time) error {
	due := now.Sub(m.renewed) >= renewPeriod
	if now.Sub(m.renewed) > 2*renewPeriod {
		// This replica was cut off or asleep, and so perhaps were the others.
		m.seen = nil
	}
	err := m.update(ctx, func(txn *state.Txn) {
		if due || txn.View.Get(m.own) == nil {
			txn.Put(m.own, state.Content{APIVersion: "keelson.dev/v1", JSON: []byte("{}")})
		}
		seen := map[int64]time.Time{}
		for record := range txn.View.Collection(m.own.Scope).From("", "") {
			since, known := m.seen[record.Revision]
			if !known {
				since = now
			}
			if seen[record.Revision] = since; now.Sub(since) >= memberLife && record.Name != m.own.Name {
				txn.Delete(storage.Key{Scope: m.own.Scope, Name: record.Name})
			}
		}
		m.seen = seen
	})
	if err != nil {
		return err
	}
	if due {
		m.renewed = now
	}
	return m.publish(ctx)
}

func (m *member) leave(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaveTimeout)
	defer cancel()
	// If this fails, the record lapses.
	if m.update(ctx, func(txn *state.Txn) { txn.Delete(m.own) }) == nil {
		_ = m.publish(ctx)
	}
}

func (m *member) update(ctx context.Context, change func(*state.Txn)) error {
	_, _, err := m.service.Store.Update(ctx, state.Author{User: user.APIServerUser, Verb: "update"}, func(txn *state.Txn) error {
		change(txn)
		return nil
	})
	return err
}

func (m *member) publish(ctx context.Context) error {
	if !m.reachable {
		return nil
	}
	root := m.service.Reader(0)
	addresses := slices.DeleteFunc(Replicas(root.View), func(a netip.AddrPort) bool { return !service.Reachable(a.Addr()) })
	return publish(ctx, m.service, root, addresses)
}

// Replicas returns the addresses of the servers that share a store. One that has died stays for up to memberLife.
func Replicas(view *state.View) (addresses []netip.AddrPort) {
	for record := range view.Collection(storage.Scope{Resource: replicas}).From("", "") {
		if address, err := netip.ParseAddrPort(record.Name); err == nil {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// publish makes the endpoints lead to the addresses, where they are still as root shows them. Whoever was
// first had a later view.
func publish(ctx context.Context, s *rest.Service, root *catalog.Reader, addresses []netip.AddrPort) error {
	var errs []error
	note := func(err error) {
		if !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) && !apierrors.IsAlreadyExists(err) {
			errs = append(errs, err)
		}
	}
	wanted, deleted := service.OwnEndpoints(addresses), map[storage.Key]bool{}
	existing, err := kind.List[*discoveryv1.EndpointSlice](root, endpointSlices, metav1.NamespaceDefault)
	note(err)
	for _, slice := range existing {
		// A slice cannot change its family.
		kept := slices.ContainsFunc(wanted, func(obj kind.Object) bool {
			other, ok := obj.(*discoveryv1.EndpointSlice)
			return ok && other.Name == slice.Name && other.AddressType == slice.AddressType
		})
		if !kept && service.IsOwnSlice(slice) {
			r := request(root.Catalog.Stored(endpointSlices), "delete", slice.Namespace, slice.Name)
			r.Body = fmt.Appendf(nil, `{"preconditions":{"resourceVersion":%q}}`, slice.ResourceVersion)
			_, err := s.Do(ctx, r)
			note(err)
			deleted[root.Key(endpointSlices, slice.Namespace, slice.Name)] = true
		}
	}
	for _, obj := range wanted {
		e, verb := root.Catalog.Keeping(obj), "create"
		key := root.Key(e.Resource, obj.GetNamespace(), obj.GetName())
		if stored := root.View.Get(key); stored != nil && !deleted[key] {
			verb = "update"
			obj.SetResourceVersion(strconv.FormatInt(stored.Revision, 10))
		}
		note(write(ctx, s, 0, e, verb, obj))
	}
	return errors.Join(errs...)
}
