package transfer

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-io/keelson/internal/client"
)

// catalog has the versions of each kind that a server keeps, the preferred one first.
type catalog map[schema.GroupKind][]*client.Resource

func (c catalog) find(kind schema.GroupVersionKind) *client.Resource {
	for _, r := range c[kind.GroupKind()] {
		if r.Version == kind.Version {
			return r
		}
	}
	return nil
}

// discover leaves out the group versions that other servers stand behind, and returns those too: such a server keeps
// its own data, and may be down. One that keeps them in Keelson is read like any other.
func (c *Cluster) discover(ctx context.Context) (_ catalog, aggregated []string, _ error) {
	served, err := c.api.Discover(ctx)
	if err != nil {
		return nil, nil, fmt.Errorf("list the API groups: %w", err)
	}
	services := &client.Resource{GroupVersionKind: schema.ParseGroupKind(apiServiceKind).WithVersion("v1"), Plural: "apiservices"}
	registered, err := c.list(ctx, services, func(int) {})
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
		return nil, nil, err
	}
	for _, o := range registered {
		if spec := o.hints().Spec; spec.Service != nil && !o.ofOwnServer() {
			aggregated = append(aggregated, spec.Group+"/"+spec.Version)
		}
	}
	for _, version := range served.Unknown {
		if !slices.Contains(aggregated, version) {
			return nil, nil, fmt.Errorf("the server cannot list the resources of %s; try again when it can", version)
		}
	}
	found := catalog{}
	for _, r := range served.Resources {
		if r.Keeps() && !slices.Contains(aggregated, r.GroupVersion().String()) {
			found[r.GroupKind()] = append(found[r.GroupKind()], r)
		}
	}
	return found, aggregated, nil
}
