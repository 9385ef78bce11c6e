package authz

import (
	"context"
	"slices"

	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/keelson-io/keelson/kind"
)

// AllowsSomewhere reports whether a request is allowed in all namespaces, or by a role in any one.
func (c *Chain) AllowsSomewhere(ctx context.Context, cluster kind.Reader, a authorizer.AttributesRecord) bool {
	if c.Authorize(ctx, cluster, a).Allowed() {
		return true
	}
	namespaces, _ := cluster.List("namespaces", "") // What cannot be read grants nothing.
	request := requestOf(a)
	return slices.Contains(c.modes, modeRBAC) && slices.ContainsFunc(namespaces, func(namespace kind.Object) bool {
		request.namespace = namespace.GetName()
		allowed, _ := c.roles.allows(cluster, a.User, &request)
		return allowed
	})
}
