// Package garbage deletes objects whose owners are gone, and carries out foreground and orphaning deletions.
//
// A graph of owner references, fed by the watches, says which objects to look at. It decides nothing: an
// object is deleted only on live reads of it and its owners (collect.go), and an owner is let go only on
// live lists of all that could depend on it (release.go).
package garbage

import (
	"context"
	"slices"
	"strings"
	"sync"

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
		controller.NewQueue(env.Logger, controller.Work[place]{
			Task: "collect garbage", Do: c.collect, Workers: controller.ParallelWrites,
		}),
		controller.NewQueue(env.Logger, controller.Work[string]{Task: "finish a deletion", Do: c.release, Workers: 4, Paced: true}),
	)
	return c
}

// Watches leaves out Events, which expire instead.
func (c *collector) Watches(r *controller.Resource) bool {
	return r.Watchable && r.Deletable && !r.IsEvents()
}

func (c *collector) Run(ctx context.Context) {
	var releasing sync.WaitGroup
	releasing.Go(func() { c.releases.Run(ctx) })
	c.suspects.Run(ctx)
	releasing.Wait()
}

// place is where an object is found.
type place struct {
	resource        *controller.Resource
	namespace, name string
}

func (p place) path() string { return p.resource.Path(p.namespace, p.name) }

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
