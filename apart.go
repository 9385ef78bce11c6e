package keelson

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/keelson-io/keelson/internal/api/rest"
	"github.com/keelson-io/keelson/internal/kinds"
	"github.com/keelson-io/keelson/internal/kinds/crd"
	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/memory"
)

// checkStorageFor refuses what cannot have a store of its own, before any store is touched.
func (c *Config) checkStorageFor() error {
	for _, resource := range c.AbandonStorageFor {
		if err := kinds.CheckStoredName(resource); err != nil {
			return fmt.Errorf("--abandon-storage-for %q: %w", resource, err)
		}
	}
	resources := slices.Sorted(maps.Keys(c.StorageFor))
	for i, resource := range resources {
		log := c.StorageFor[resource]
		if err := kinds.CheckApart(resource); err != nil {
			return fmt.Errorf("--storage-for %s: %w", resource, err)
		}
		twin := slices.IndexFunc(resources[:i], func(other string) bool { return sameLog(c.StorageFor[other], log) })
		var problem string
		switch {
		case log == nil:
			problem = "the store is nil"
		case sameLog(log, c.Storage):
			problem = "that is the main store; leave the resource out, or give it another"
		case twin >= 0:
			problem = "that is also the store for " + resources[twin] + "; give each a store of its own"
		case c.Storage.Shared() && resource == kinds.Leases:
			problem = "they must stay in a main store that replicas share, because a Lease says which replica runs the controllers"
		case c.Storage.Shared() && !log.Shared():
			problem = "replicas share the main store, and each would have objects of its own in this one; use PostgreSQL or etcd for it too"
		default:
			continue
		}
		return fmt.Errorf("--storage-for %s: %s", resource, problem)
	}
	return nil
}

func sameLog(a, b storage.Log) bool { return reflect.ValueOf(a).Comparable() && a == b }

// apart describes the stores of StorageFor.
func (c *Config) apart() map[string]state.Apart {
	apart := map[string]state.Apart{}
	for resource, log := range c.StorageFor {
		_, transient := log.(*memory.Log)
		apart[resource] = state.Apart{Log: log, Transient: transient}
	}
	return apart
}

// startApart runs the stores of StorageFor. One that is away does not keep the server from starting.
func (s *Server) startApart(ctx context.Context, config Config, service *rest.Service) error {
	root := service.Reader(0)
	undefined := func(resource string) bool {
		for workspace := range root.View.Workspaces(crd.Resource) {
			if root.View.Get(storage.Key{Scope: storage.Scope{Workspace: workspace, Resource: crd.Resource}, Name: resource}) != nil {
				return false
			}
		}
		return root.Catalog.Stored(resource) == nil
	}
	err := service.Store.CheckPlacement(ctx, func(resource string) bool {
		// Without a definition there are no objects to miss, and the name may have been a slip.
		return slices.Contains(config.AbandonStorageFor, resource) || config.StorageFor[resource] == nil && undefined(resource)
	})
	if err != nil {
		return err
	}
	for _, resource := range slices.Sorted(maps.Keys(config.StorageFor)) {
		if undefined(resource) {
			config.Logger.Warn("no CustomResourceDefinition has this name yet; unless one is to come, check the spelling in --storage-for",
				"resource", resource)
		}
		store := service.Store.For(resource)
		s.life.run(store.Run)
		if err := store.Attached(ctx); err != nil {
			return err
		}
	}
	return nil
}
