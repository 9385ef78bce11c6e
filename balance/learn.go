package balance

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
)

const maxSliceListBytes = 4 << 20

// learn reads DNS and the Service again and again. A source that fails, or gives nothing, keeps its last addresses.
func (b *Balancer) learn(ctx context.Context) {
	failing := map[string]bool{}
	unsaved := false
	note := func(what string, err error) {
		if err != nil && !failing[what] && ctx.Err() == nil {
			b.options.Logger.Warn("cannot learn endpoints", "from", what, "error", err)
		}
		failing[what] = err != nil
	}
	ask := func(source string, read func(context.Context, string) ([]string, error)) {
		ctx, cancel := context.WithTimeout(ctx, b.pace.settle)
		defer cancel()
		addresses, err := read(ctx, source)
		if err == nil {
			addresses, err = checkLearnt(addresses)
		}
		if note(source, err); err == nil && b.pool.setLearnt(source, addresses) {
			unsaved = true
		}
	}
	for {
		given, _ := b.pool.sources()
		for _, t := range given {
			if _, err := netip.ParseAddrPort(t.address); b.options.LookUp && err != nil {
				ask(t.address, b.lookUp)
			}
		}
		if b.options.Discover {
			ask(serviceSource, b.discover)
		}
		if unsaved {
			err := b.save()
			note(b.options.SaveTo, err)
			unsaved = err != nil
		}
		if !pause(ctx, b.pace.settle) {
			return
		}
	}
}

// checkLearnt returns a list of IP:PORT in order, or an error if it cannot be the addresses of servers.
func checkLearnt(addresses []string) ([]string, error) {
	if len(addresses) == 0 || len(addresses) > maxEndpoints {
		return nil, fmt.Errorf("the list has %d addresses, and must have from 1 to %d", len(addresses), maxEndpoints)
	}
	for _, text := range addresses {
		a, err := netip.ParseAddrPort(text)
		if err != nil || a.Port() == 0 || a.Addr().IsUnspecified() || a.Addr().IsMulticast() {
			return nil, fmt.Errorf("%.80q is no server's address and port", text)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(addresses))), nil
}

func (b *Balancer) lookUp(ctx context.Context, address string) ([]string, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	found, err := b.options.Resolver.LookupHost(ctx, host)
	for i := range found {
		found[i] = net.JoinHostPort(found[i], port)
	}
	return found, err
}

func (b *Balancer) discover(ctx context.Context, _ string) ([]string, error) {
	query := url.Values{"labelSelector": {"kubernetes.io/service-name=kubernetes"}}
	response, err := b.get(ctx, "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices", query.Encode())
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
		return readSlices(io.LimitReader(response.Body, maxSliceListBytes))
	case http.StatusForbidden:
		return b.discoverAsNode(ctx)
	}
	return nil, fmt.Errorf("the list of EndpointSlices was answered with %s", response.Status)
}

// discoverAsNode reads the Service's Endpoints, which is all that a node may see of it.
func (b *Balancer) discoverAsNode(ctx context.Context) (addresses []string, err error) {
	response, err := b.get(ctx, "/api/v1/namespaces/default/endpoints/kubernetes", "")
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNotFound {
		return nil, errors.New("the servers publish no addresses")
	} else if response.StatusCode != http.StatusOK {
		return nil, errors.New("forbidden; grant this client the right to list EndpointSlices in the namespace default")
	}
	var endpoints struct {
		Subsets []struct {
			Ports []struct {
				Name string
				Port json.Number
			}
			Addresses []struct{ IP string }
		}
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, maxSliceListBytes)).Decode(&endpoints); err != nil {
		return nil, fmt.Errorf("read the Endpoints: %w", err)
	}
	for _, subset := range endpoints.Subsets {
		for _, port := range subset.Ports {
			for _, a := range subset.Addresses {
				if port.Name == "https" || len(subset.Ports) == 1 {
					addresses = append(addresses, net.JoinHostPort(a.IP, port.Port.String()))
				}
			}
		}
	}
	return addresses, nil
}

// readSlices returns the ready addresses in a list of EndpointSlices.
func readSlices(from io.Reader) (addresses []string, err error) {
	var list struct {
		Items []struct {
			Ports []struct {
				Name string
				Port json.Number
			}
			Endpoints []struct {
				Addresses  []string
				Conditions struct{ Ready *bool }
			}
		}
	}
	if err := json.NewDecoder(from).Decode(&list); err != nil {
		return nil, fmt.Errorf("read the list of EndpointSlices: %w", err)
	}
	for _, slice := range list.Items {
		for _, port := range slice.Ports {
			if port.Name != "https" && len(slice.Ports) > 1 {
				continue
			}
			for _, e := range slice.Endpoints {
				if ready := e.Conditions.Ready; len(e.Addresses) > 0 && (ready == nil || *ready) {
					addresses = append(addresses, net.JoinHostPort(e.Addresses[0], port.Port.String()))
				}
			}
		}
	}
	return addresses, nil
}
