package controller

import (
	"context"
	"net/http"

	"k8s.io/apimachinery/pkg/fields"
)

// selection is some objects of a built-in resource, and who wants their events.
type selection struct {
	resource *Resource
	selector fields.Selector
	observe  func(*Event)
}

// Follow has a controller that is being constructed told of the objects of a built-in resource that a field selector
// picks. It is for one that wants few of a resource's objects, and cannot tell them by their metadata. The fields must
// be ones that never change.
func (env Env) Follow(resource *Resource, selector fields.Selector, observe func(*Event)) {
	env.crew.selections = append(env.crew.selections, selection{resource, selector, observe})
}

// follow watches the selection in the root until ctx ends.
func (sel selection) follow(ctx context.Context, env Env) {
	resource := sel.resource
	s := &stream{resource: resource, path: resource.Path("", ""), selector: sel.selector.String(), observe: sel.observe}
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
