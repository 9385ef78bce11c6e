package garbage

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/keelson-io/keelson/internal/controller"
)

var errUnseenDependent = errors.New("an owner has a dependent that no watch has shown yet")

// release removes the collector's finalizer from those objects of a namespace that no dependent holds.
//
// The graph alone cannot tell: the watch on a dependent may lag behind that on its owner, and a dependent
// that was overlooked would be deleted and not orphaned. So whatever could be one is listed first.
func (c *collector) release(ctx context.Context, namespace string) error {
	free := c.candidates(namespace)
	if len(free) == 0 {
		return nil
	}
	expected := len(free)
	loose, err := c.census(ctx, namespace, free)
	if err != nil {
		return err
	}
	// These get their turn while their owner still shows that it wants them gone. It does not wait for them,
	// so a failure is left to their own queue.
	for _, at := range loose {
		_ = c.collect(ctx, at)
	}
	var writes errgroup.Group
	writes.SetLimit(controller.ParallelWrites)
	for _, owner := range free {
		writes.Go(func() error { return controller.IgnoreNotFound(c.letGo(ctx, owner.node)) })
	}
	if err := writes.Wait(); err != nil || len(free) == expected {
		return err
	}
	return errUnseenDependent
}

// census drops the candidates that a live object holds. It returns the dependents that hold none and are
// not yet being deleted.
func (c *collector) census(ctx context.Context, namespace string, free map[identity]candidate) (loose []place, err error) {
	catalog, err := c.Discovery.Refresh(ctx)
	if err != nil {
		return nil, err
	}
	for _, r := range catalog.Resources {
		if !c.Watches(r) || namespace != "" && !r.Namespaced {
			continue
		}
		err := c.ListMeta(ctx, r.Path(namespace, ""), func(obj *controller.Meta) {
			for _, ref := range obj.Owners {
				switch owner, found := free[referredTo(ref)]; {
				case !found:
				case owner.heldBy(obj.Namespace, obj.UID, blocks(ref)):
					delete(free, referredTo(ref))
				case obj.Deletion == nil:
					loose = append(loose, place{r, obj.Namespace, obj.Name})
				}
			}
		})
		if err != nil {
			return nil, err
		}
	}
	return loose, nil
}

func (c *collector) letGo(ctx context.Context, n *node) error {
	path, err := c.pathOf(ctx, n.place)
	if err != nil {
		return err
	}
	obj, err := c.GetMeta(ctx, path)
	if err != nil || obj.UID != n.uid || stateOf(obj) != n.state {
		return err
	}
	others := slices.DeleteFunc(obj.Finalizers, func(name string) bool { return name == n.state.finalizer() })
	return c.SetMeta(ctx, path, obj, "finalizers", others)
}
