package controller

import (
	"context"
	"net/http"
)

// Follow watches the objects of a built-in resource that a field selector picks, until ctx ends. It is for
// a controller that wants few of a resource's objects, and cannot tell them by their metadata.
func (env Env) Follow(ctx context.Context, resource *Resource, selector string, observe func(*Event)) {
	s := &stream{resource: resource, path: resource.Path("", ""), selector: selector, observe: observe}
	var failed failures
	for ctx.Err() == nil {
		if err := s.watch(ctx, env.Client); err != nil {
			sleep(ctx, failed.add(ctx, env.Logger, "watch "+resource.String(), err), nil)
		} else {
			failed = 0
			sleep(ctx, firstRetry, nil)
		}
	}
}

// Ask posts an object that is not stored, such as a review, and reads the answer into it.
func (c *Client) Ask(ctx context.Context, path string, obj any) error {
	return c.do(ctx, request{method: http.MethodPost, path: path, accept: plainJSON, body: obj}, obj)
}
