package controller

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// ParallelWrites is how many objects a controller writes at once, so that the writes share flushes.
const ParallelWrites = 16

// All returns the metadata of a collection's objects.
func (c *Client) All(ctx context.Context, path string) (objects []*Meta, err error) {
	err = c.ListMeta(ctx, path, func(obj *Meta) { objects = append(objects, obj) })
	return objects, err
}

// DeleteAll deletes the objects of a resource in a namespace, or in all, because their container is being
// deleted: a namespace or a definition, given by its path and uid. It returns those that stay.
//
// Someone else may finish the container meanwhile, and a user make a new one of that name. So it is read again
// after the list, and each delete holds only for the object listed, which a delete of the collection cannot promise.
func (c *Client) DeleteAll(ctx context.Context, r *Resource, namespace, container string, uid types.UID) ([]*Meta, error) {
	objects, err := c.All(ctx, r.Path(namespace, ""))
	if err != nil || !slices.ContainsFunc(objects, func(obj *Meta) bool { return obj.Deletion == nil }) {
		return objects, err
	}
	if live, err := c.GetMeta(ctx, container); err != nil || live.UID != uid {
		return objects, err
	}
	// Nothing outlives its namespace. The dependents of a definition's objects fare as those objects say.
	var policy metav1.DeletionPropagation
	if namespace != "" {
		policy = metav1.DeletePropagationBackground
	}
	var deletes errgroup.Group
	deletes.SetLimit(ParallelWrites)
	for _, obj := range objects {
		if obj.Deletion == nil {
			deletes.Go(func() error {
				err := c.Delete(ctx, r.Path(obj.Namespace, obj.Name), &Meta{UID: obj.UID}, policy)
				return IgnoreNotFound(err)
			})
		}
	}
	refusal := deletes.Wait()
	left, err := c.All(ctx, r.Path(namespace, ""))
	return left, errors.Join(refusal, err)
}

// AwaitEmpty returns when a collection has no object, or the server ends the watch of it.
func (c *Client) AwaitEmpty(ctx context.Context, path string) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	objects := 0
	s := &stream{path: path, observe: func(e *Event) {
		switch e.Type {
		case Existing, Added:
			objects++
		case Deleted:
			objects--
		}
		if objects == 0 && e.Type != Reset {
			stop()
		}
	}}
	if err := s.watch(ctx, c); ctx.Err() == nil {
		return err
	}
	return nil
}
