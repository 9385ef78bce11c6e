package keelson

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/keelson-io/keelson/internal/api/rest"
	"github.com/keelson-io/keelson/internal/kinds"
	"github.com/keelson-io/keelson/internal/kinds/crd"
	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/kind"
	"github.com/keelson-io/keelson/storage"
	"github.com/keelson-io/keelson/storage/memory"
)

const leases = "leases.coordination.k8s.io"

// checkStorageFor refuses what cannot have a store of its own, before any store is touched.
func (c *Config) checkStorageFor() error {
	if len(c.StorageFor)+len(c.AbandonStorageFor) == 0 {
		return nil
	}
	builtIn := kinds.All(kinds.Options{})
	for _, resource := range c.AbandonStorageFor {
		if err := checkResourceName(resource, builtIn); err != nil {
			return fmt.Errorf("--abandon-storage-for %q: %w", resource, err)
		}
	}
	resources := slices.Sorted(maps.Keys(c.StorageFor))
	for i, resource := range resources {
		log, problem := c.StorageFor[resource], ""
		if err := checkResourceName(resource, builtIn); err != nil {
			return fmt.Errorf("--storage-for %q: %w", resource, err)
		}
		twin := slices.IndexFunc(resources[:i], func(other string) bool { return sameLog(c.StorageFor[other], log) })
		switch reason := whyInMainStore(resource, builtIn); {
		case reason != "":
			problem = "they must stay in the main store, because " + reason
		case log == nil:
			problem = "the store is nil"
		case sameLog(log, c.Storage):
			problem = "that is the main store; leave the resource out, or give it another"
		case twin >= 0:
			problem = "that is also the store for " + resources[twin] + "; give each a store of its own"
		case c.Storage.Shared() && resource == leases:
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

// checkResourceName accepts the name under which a built-in resource is stored, and one that a definition could have.
func checkResourceName(resource string, builtIn []*kind.Kind) error {
	given := schema.ParseGroupResource(strings.ToLower(resource))
	var meant string
	ownGroup := given.Group == "keelson.dev"
	for _, k := range builtIn {
		if k.Do != nil {
			continue
		}
		stored := k.StoredAs().GroupResource().String()
		if stored == resource {
			return nil
		}
		ownGroup = ownGroup || k.Group == given.Group
		named := given.Resource == k.Plural || given.Resource == strings.ToLower(k.Kind) || slices.Contains(k.ShortNames, given.Resource)
		if named && meant == "" && (given.Group == k.Group || !strings.Contains(given.Group, ".")) {
			meant = stored
		}
	}
	switch {
	case meant != "":
		return fmt.Errorf("that resource is stored as %q; use that name", meant)
	case ownGroup || !strings.Contains(given.Group, ".") || len(validation.IsDNS1123Subdomain(resource)) > 0:
		return fmt.Errorf("there is no such resource; give the plural and the group, such as events, %s or widgets.example.com", leases)
	}
	return nil
}

// whyInMainStore returns "" for a resource that no request for another depends on or changes.
func whyInMainStore(resource string, builtIn []*kind.Kind) string {
	switch resource {
	case "events", leases, "podtemplates", "replicationcontrollers", "ingresses.networking.k8s.io", "networkpolicies.networking.k8s.io":
		return ""
	case "pods", "poddisruptionbudgets.policy":
		return "an eviction changes a Pod and its disruption budget in one transaction"
	case "services", "ipaddresses.networking.k8s.io":
		return "a Service claims its addresses and ports in one transaction"
	case "resourcequotas", "persistentvolumeclaims", "resourceclaims.resource.k8s.io":
		return "an object and its charge to a quota are written in one transaction"
	case "namespaces", crd.Resource:
		return "creating an object is conditional on its namespace and its definition"
	}
	switch group := schema.ParseGroupResource(resource).Group; {
	case group == "apps", group == "batch", group == "autoscaling":
		return ""
	case slices.ContainsFunc(builtIn, func(k *kind.Kind) bool { return k.Group == group }):
		return "the server needs them to start or to judge other requests; " +
			"Events, Leases, workloads other than Pods, and custom resources can have stores of their own"
	}
	return ""
}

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
		return root.Catalog.Stored(resource) == nil && !root.Has(crd.Resource, "", resource)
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
