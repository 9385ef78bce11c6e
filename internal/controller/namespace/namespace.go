// Package namespace empties a namespace that is being deleted, says on it what is left, and then lets it go.
package namespace

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-io/keelson/internal/controller"
)

type sweeper struct {
	controller.Env
	*controller.Queue[string]

	mu          sync.Mutex
	terminating map[string]bool
}

// New returns the controller that deletes namespaces.
func New(env controller.Env) controller.Controller {
	s := &sweeper{Env: env, terminating: map[string]bool{}}
	s.Queue = controller.NewQueue(env, controller.Work[string]{
		Task: "delete a namespace", Do: s.sweep, Workers: 8, Paced: true,
	})
	return s
}

func (s *sweeper) Watches(r *controller.Resource) bool { return r.Is("", "namespaces") || isContent(r) }

// isContent leaves out the second name of Events.
func isContent(r *controller.Resource) bool {
	return r.Namespaced && r.Deletable && !r.Is("events.k8s.io", "events")
}

// Observe sweeps a namespace when its deletion begins and when its content changes. It does not when only
// the namespace changes, so as not to trade conditions for ever with a controller that words them differently.
func (s *sweeper) Observe(e *controller.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case e.Resource.Namespaced && (e.Type == controller.Reset || e.Type == controller.Synced):
		for name := range s.terminating {
			s.Add(name)
		}
	case e.Resource.Namespaced:
		if s.terminating[e.Namespace] {
			s.Add(e.Namespace)
		}
	case e.Type == controller.Reset:
		clear(s.terminating)
	case e.Type == controller.Deleted:
		delete(s.terminating, e.Name)
	case e.Deletion != nil && !s.terminating[e.Name]:
		s.terminating[e.Name] = true
		s.Add(e.Name)
	}
}

func (s *sweeper) sweep(ctx context.Context, name string) error {
	path := pathOf(name)
	var ns corev1.Namespace
	err := s.Get(ctx, path, &ns)
	if err != nil || ns.DeletionTimestamp == nil || !slices.Contains(ns.Spec.Finalizers, corev1.FinalizerKubernetes) {
		return controller.IgnoreNotFound(err)
	}
	left, before := s.empty(ctx, &ns), ns.Status.DeepCopy()
	if left.report(&ns.Status) {
		if err := s.Update(ctx, path+"/status", &ns); controller.IsFull(err) {
			ns.Status = *before
		} else if err != nil {
			return controller.IgnoreNotFound(err)
		}
	}
	if err := errors.Join(left.discoveryErr, left.deletionErr); err != nil || len(left.objects) > 0 {
		return err
	}
	ns.Spec.Finalizers = slices.DeleteFunc(ns.Spec.Finalizers, func(f corev1.FinalizerName) bool {
		return f == corev1.FinalizerKubernetes
	})
	return controller.IgnoreNotFound(s.Update(ctx, path+"/finalize", &ns))
}

// empty deletes what it can of a namespace's content, and returns what is left.
func (s *sweeper) empty(ctx context.Context, ns *corev1.Namespace) *remains {
	left := &remains{objects: map[string]int{}, finalizers: map[string]int{}}
	catalog, err := s.Discovery.Refresh(ctx)
	if err != nil {
		left.discoveryErr = err
		return left
	}
	if len(catalog.Stale) > 0 {
		left.discoveryErr = fmt.Errorf("the resources of %v are unknown; bring their servers back or delete their APIServices",
			catalog.Stale)
	}
	// Pods go first, so that none runs on without its network policies, Secrets or rights.
	pods := catalog.Resource(schema.GroupResource{Resource: "pods"})
	if pods != nil {
		left.deletionErr = s.emptyOf(ctx, ns, pods, true, left)
	}
	podsAreGone := len(left.objects) == 0 && left.deletionErr == nil
	for _, r := range catalog.Resources {
		if isContent(r) && r != pods {
			left.deletionErr = errors.Join(left.deletionErr, s.emptyOf(ctx, ns, r, podsAreGone, left))
		}
	}
	return left
}

// emptyOf deletes the objects of one resource, if it may, and counts those that stay.
func (s *sweeper) emptyOf(ctx context.Context, ns *corev1.Namespace, r *controller.Resource,
	mayDelete bool, left *remains,
) error {
	var objects []*controller.Meta
	var err error
	if mayDelete {
		objects, err = s.DeleteAll(ctx, r, ns.Name, pathOf(ns.Name), ns.UID)
	} else {
		objects, err = s.All(ctx, r.Path(ns.Name, ""))
	}
	for _, obj := range objects {
		left.count(r, obj)
	}
	if err == nil && mayDelete && len(objects) > 0 && !r.Watchable {
		return fmt.Errorf("%s remain, and cannot be watched", r.GroupResource)
	}
	return err
}

func pathOf(name string) string { return controller.Core("namespaces").Path("", name) }
