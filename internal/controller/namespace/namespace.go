// Package namespace empties a namespace that is being deleted, says on it what is left, and then lets it go.
package namespace

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-io/keelson/internal/controller"
)

// parallelDeletes is how many objects are deleted at once, so that the writes share flushes.
const parallelDeletes = 32

type sweeper struct {
	controller.Env
	*controller.Queue[string]

	mu          sync.Mutex
	terminating map[string]bool
}

// New returns the controller that deletes namespaces.
func New(env controller.Env) controller.Controller {
	s := &sweeper{Env: env, terminating: map[string]bool{}}
	s.Queue = controller.NewQueue(env.Logger, controller.Work[string]{Task: "delete a namespace", Do: s.sweep, Workers: 8, Paced: true})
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
	path := controller.Core("namespaces").Path("", name)
	var ns corev1.Namespace
	err := s.Get(ctx, path, &ns)
	if err != nil || ns.DeletionTimestamp == nil || !slices.Contains(ns.Spec.Finalizers, corev1.FinalizerKubernetes) {
		return controller.IgnoreNotFound(err)
	}
	left := s.empty(ctx, &ns)
	if left.report(&ns.Status) {
		if err := s.Update(ctx, path+"/status", &ns); err != nil {
			return controller.IgnoreNotFound(err)
		}
	}
	if err := errors.Join(left.discoveryErr, left.deletionErr); err != nil || len(left.objects) > 0 {
		return err
	}
	ns.Spec.Finalizers = slices.DeleteFunc(ns.Spec.Finalizers, func(f corev1.FinalizerName) bool { return f == corev1.FinalizerKubernetes })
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
		left.discoveryErr = fmt.Errorf("the resources of %v are unknown; bring their servers back or delete their APIServices", catalog.Stale)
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
func (s *sweeper) emptyOf(ctx context.Context, ns *corev1.Namespace, r *controller.Resource, mayDelete bool, left *remains) error {
	objects, err := s.list(ctx, ns, r)
	if err == nil && mayDelete && slices.ContainsFunc(objects, func(obj *controller.Meta) bool { return obj.Deletion == nil }) {
		refusal := s.deleteAll(ctx, ns, r, objects)
		objects, err = s.list(ctx, ns, r)
		err = errors.Join(refusal, err)
	}
	for _, obj := range objects {
		left.count(r, obj)
	}
	if err == nil && mayDelete && len(objects) > 0 && !r.Watchable {
		return fmt.Errorf("%s remain, and cannot be watched", r.GroupResource)
	}
	return err
}

func (s *sweeper) list(ctx context.Context, ns *corev1.Namespace, r *controller.Resource) (objects []*controller.Meta, err error) {
	err = s.ListMeta(ctx, r.Path(ns.Name, ""), func(obj *controller.Meta) { objects = append(objects, obj) })
	return objects, err
}

// deleteAll deletes objects that were listed a moment ago. Another controller may have finished the
// namespace meanwhile, and a user made a new one of that name. So it is read again, and each delete holds
// only for the object that was listed, which a delete of the collection could not promise.
func (s *sweeper) deleteAll(ctx context.Context, ns *corev1.Namespace, r *controller.Resource, objects []*controller.Meta) error {
	live, err := s.GetMeta(ctx, controller.Core("namespaces").Path("", ns.Name))
	if err != nil || live.UID != ns.UID {
		return err
	}
	var deletes errgroup.Group
	deletes.SetLimit(parallelDeletes)
	for _, obj := range objects {
		if obj.Deletion == nil {
			deletes.Go(func() error {
				anyVersion := &controller.Meta{UID: obj.UID}
				return controller.IgnoreNotFound(s.Delete(ctx, r.Path(ns.Name, obj.Name), anyVersion, metav1.DeletePropagationBackground))
			})
		}
	}
	return deletes.Wait()
}
