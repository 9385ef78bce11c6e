// Package garbage deletes objects whose owners are gone, and carries out foreground and orphaning deletions.
//
// A graph of owner references, fed by the watches, says which objects to look at. It decides nothing: an
// object is deleted only on live reads of it and its owners (collect.go), and an owner is let go only on
// live lists of all that could depend on it (release.go).
package garbage

import (
	"cmp"
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/internal/controller"
)

type collector struct {
	controller.Env
	*graph
}

// New returns the garbage collector.
func New(env controller.Env) controller.Controller {
	c := &collector{Env: env}
	c.graph = newGraph(
		controller.NewQueue(env, controller.Work[place]{
			Task: "collect garbage", Do: c.collect, Workers: controller.ParallelWrites,
		}),
		controller.NewQueue(env, controller.Work[string]{Task: "finish a deletion", Do: c.release, Workers: 4, Paced: true}),
	)
	return c
}

// Watches leaves out Events, which expire instead.
func (c *collector) Watches(r *controller.Resource) bool {
	return r.Watchable && r.Deletable && !r.IsEvents()
}

// place is where an object is found.
type place struct {
	resource        *controller.Resource
	namespace, name string
}

// pathOf goes by the version that is served now, which may not be the one in which the object was seen.
func (c *collector) pathOf(ctx context.Context, p place) (string, error) {
	catalog, err := c.Discovery.Catalog(ctx)
	if err != nil {
		return "", err
	}
	return cmp.Or(catalog.Resource(p.resource.GroupResource), p.resource).Path(p.namespace, p.name), nil
}

// reaches reports whether a reference from a namespace can mean an object in another.
func reaches(from, to string) bool { return to == "" || to == from }

// identity is what a reference says about an owner.
type identity struct {
	kind schema.GroupKind
	name string
	uid  types.UID
}

func identityOf(r *controller.Resource, obj *controller.Meta) identity {
	return identity{r.GroupKind(), obj.Name, obj.UID}
}

func referredTo(ref metav1.OwnerReference) identity {
	group, _, versioned := strings.Cut(ref.APIVersion, "/")
	if !versioned {
		group = ""
	}
	return identity{schema.GroupKind{Group: group, Kind: ref.Kind}, ref.Name, ref.UID}
}

func blocks(ref metav1.OwnerReference) bool {
	return ref.BlockOwnerDeletion != nil && *ref.BlockOwnerDeletion
}

// state is what an owner means for its dependents.
type state uint8

const (
	// present owners keep their dependents. So do those that cannot be looked up.
	present state = iota
	// orphaning owners are being deleted, and wait for their dependents to drop their references.
	orphaning
	// waiting owners are being deleted, and wait for their dependents to go first.
	waiting
	absent
)

func stateOf(obj *controller.Meta) state {
	if obj.Deletion != nil {
		for _, s := range [...]state{orphaning, waiting} {
			if slices.Contains(obj.Finalizers, s.finalizer()) {
				return s
			}
		}
	}
	return present
}

// finalizer returns what holds an owner that is orphaning or waiting.
func (s state) finalizer() string {
	if s == orphaning {
		return metav1.FinalizerOrphanDependents
	}
	return metav1.FinalizerDeleteDependents
}
