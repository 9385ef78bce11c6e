// Package authz decides what a user may do: by the pods that are bound to a node, by the roles and bindings of
// a workspace, and by a webhook. It holds the standard roles that every workspace starts with, and only reads the cluster.
package authz

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/keelson-io/keelson/kind"
)

// The authorizers, by kube-apiserver's names.
const (
	modeNode    = "Node"
	modeRBAC    = "RBAC"
	modeWebhook = "Webhook"
	modeAllow   = "AlwaysAllow"
	modeDeny    = "AlwaysDeny"
)

// Chain is the one authorizer. Members of system:masters may do anything. For anyone else the
// authorizers are asked in order, until one allows, denies or fails. Node and RBAC answer from the Reader that they are
// given and from nothing else, so a change is in force for the next request. It is safe for concurrent use.
type Chain struct {
	// modes are the root's. Other workspaces have the standard ones: whoever administers one makes up its users, so
	// their names mean nothing to the operator's webhook.
	modes, standard []string
	roles           *roleAuthorizer
	webhook         *Webhook
}

// New returns the Chain of Node and RBAC.
func New() *Chain {
	standard := []string{modeNode, modeRBAC}
	return &Chain{modes: standard, standard: standard, roles: newRoleAuthorizer()}
}

func (c *Chain) modesIn(cluster kind.Reader) []string {
	if cluster.WorkspaceID() == 0 {
		return c.modes
	}
	return c.standard
}

// NewChain returns a Chain of the named authorizers. No names stand for Node, RBAC, and the webhook unless that is nil.
func NewChain(modes []string, webhook *Webhook) (*Chain, error) {
	c := New()
	c.webhook = webhook
	if len(modes) == 0 {
		if webhook != nil {
			c.modes = append(c.modes, modeWebhook)
		}
		return c, nil
	}
	known := []string{modeNode, modeRBAC, modeWebhook, modeAllow, modeDeny}
	for i, mode := range modes {
		if !slices.Contains(known, mode) || slices.Contains(modes[:i], mode) {
			return nil, fmt.Errorf("the authorization mode %q is unknown or repeated; choose among %s", mode, strings.Join(known, ", "))
		}
	}
	if slices.Contains(modes, modeWebhook) != (webhook != nil) {
		return nil, errors.New("the authorization mode Webhook and the webhook's config file go together; give both or neither")
	}
	c.modes = slices.Clone(modes)
	return c, nil
}

// AllowsAll reports whether the Chain allows whatever no webhook denies.
func (c *Chain) AllowsAll() bool { return slices.Contains(c.modes, modeAllow) }

// Remote reports whether an answer may have to wait for another process.
func (c *Chain) Remote() bool { return c.webhook != nil }

// Answer is what a Chain says about one request.
type Answer struct {
	Decision authorizer.Decision
	// Reason names what allows or denies the request, or what could not be read.
	Reason string
	// Err is set if the request is not allowed because an authorizer could not be asked. It is an API status.
	Err error
	// Until, if set, is when the answer lapses although the cluster has not changed.
	Until time.Time

	// told is the part of Reason that is for the one who is refused.
	told string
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
	}
	return forbidden(request, a.told)
}

// Authorize judges a request.
func (c *Chain) Authorize(ctx context.Context, cluster kind.Reader, a authorizer.Attributes) Answer {
	answer := Answer{Decision: authorizer.DecisionNoOpinion}
	allow := func(reason string) Answer {
		return Answer{Decision: authorizer.DecisionAllow, Reason: reason, Until: answer.Until}
	}
	who := a.GetUser()
	if who == nil {
		return answer
	}
	if slices.Contains(who.GetGroups(), user.SystemPrivilegedGroup) {
		return allow("")
	}
	request := requestOf(a)
	if who.GetName() == NodeClient && request.reachesNode() {
		return allow("allowed as the server's own call to a node")
	}
	for _, mode := range c.modesIn(cluster) {
		switch mode {
		case modeAllow:
			return allow("")
		case modeNode:
			if name, _ := NodeName(who); name != "" && (node{name, cluster}).may(&request, a) {
				return allow("Node: allowed as part of the node's own work")
			}
		case modeRBAC:
			allowed, reason := c.roles.allows(cluster, who, &request)
			if allowed {
				return allow(reason)
			}
			answer.Reason = joinReasons(answer.Reason, reason)
		case modeWebhook:
			earlier := answer.Reason
			if answer = c.webhook.ask(ctx, a); answer.Decision != authorizer.DecisionNoOpinion || answer.Err != nil {
				return answer
			}
			answer.Reason = joinReasons(earlier, answer.Reason)
		}
	}
	return answer
}

func joinReasons(a, b string) string { return strings.Trim(a+"\n"+b, "\n") }

// Permissions returns the rules that hold for a user in a namespace, cluster-wide ones included, or only
// those with "". The error says why the user's rights may differ from them. The rules share memory with the roles.
func (c *Chain) Permissions(cluster kind.Reader, who user.Info, namespace string) (rules []rbacv1.PolicyRule, incomplete error) {
	for _, mode := range c.modesIn(cluster) {
		switch _, isNode := NodeName(who); {
		case mode == modeRBAC:
			rules = append(rules, c.roles.permissions(cluster, who, namespace)...)
		case mode == modeAllow:
			all := []string{"*"}
			return append(rules, rbacv1.PolicyRule{Verbs: all, APIGroups: all, Resources: all},
				rbacv1.PolicyRule{Verbs: all, NonResourceURLs: all}), incomplete
		case mode == modeNode && isNode:
			incomplete = errors.Join(incomplete, errors.New("the rights that a node has by its pods cannot be listed"))
		case mode == modeWebhook:
			incomplete = errors.Join(incomplete, errors.New("the answers of the authorization webhook cannot be listed"))
		}
	}
	return rules, incomplete
}

// Sooner returns the earlier of two times at which something lapses. The zero time is never.
func Sooner(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
