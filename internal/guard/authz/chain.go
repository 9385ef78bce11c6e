// Package authz decides what a user may do: by the pods that are bound to a node, by the roles and bindings of
// a workspace, and by a webhook. It holds the standard roles that every workspace starts with, and only reads the cluster.
package authz

import (
	"context"
	"errors"
	"slices"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/keelson-io/keelson/kind"
)

// Chain is the one authorizer of a workspace. Members of system:masters may do anything. Anyone else is
// allowed by the first of Node, RBAC and the webhook that says so. The first two answer from the Reader that they
// are given and from nothing else, so a change is in force for the next request. It is safe for concurrent use.
type Chain struct {
	rbac *rbac
}

// New returns a Chain that has read nothing yet.
func New() *Chain {
	return &Chain{rbac: newRBAC()}
}

// Answer is what a Chain says about one request.
type Answer struct {
	Decision authorizer.Decision
	// Reason names what allows the request, or what could not be read.
	Reason string
	// Err is set if the request is not allowed because an authorizer could not be asked.
	Err error
	// Until, if set, is when the answer lapses although the cluster has not changed.
	Until time.Time
}

// Allowed reports whether the request may go ahead.
func (a Answer) Allowed() bool { return a.Decision == authorizer.DecisionAllow }

// Refusal returns the API status for a request that is not allowed, and nil for one that is.
func (a Answer) Refusal(request authorizer.Attributes) error {
	switch {
	case a.Allowed():
		return nil
	case a.Err != nil:
		return a.Err
	case a.Decision == authorizer.DecisionDeny:
		return forbidden(request, a.Reason)
	}
	return forbidden(request, "")
}

// Authorize judges a request.
func (c *Chain) Authorize(_ context.Context, cluster kind.Reader, a authorizer.Attributes) Answer {
	who := a.GetUser()
	if who == nil {
		return Answer{Decision: authorizer.DecisionNoOpinion}
	}
	if slices.Contains(who.GetGroups(), user.SystemPrivilegedGroup) {
		return Answer{Decision: authorizer.DecisionAllow}
	}
	request := requestOf(a)
	if name, _ := NodeName(who); name != "" && (node{name, cluster}).may(&request, a) {
		return Answer{Decision: authorizer.DecisionAllow, Reason: "Node: allowed as part of the node's own work"}
	}
	allowed, reason := c.rbac.allows(cluster, who, &request)
	if allowed {
		return Answer{Decision: authorizer.DecisionAllow, Reason: reason}
	}
	return Answer{Decision: authorizer.DecisionNoOpinion, Reason: reason}
}

// Permissions returns the rules that are bound to a user in a namespace, cluster-wide ones included, or only
// those with "". The error says why the user may have further rights. The rules share memory with the roles.
func (c *Chain) Permissions(cluster kind.Reader, who user.Info, namespace string) (rules []rbacv1.PolicyRule, incomplete error) {
	if _, isNode := NodeName(who); isNode {
		incomplete = errors.New("the rights that a node has by its pods cannot be listed")
	}
	return c.rbac.permissions(cluster, who, namespace), incomplete
}
