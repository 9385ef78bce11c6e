// Package authz decides what a user may do, by the roles and bindings of a workspace and, for a node, by the
// pods that are bound to it. It holds the standard roles that every workspace starts with, and only reads the cluster.
package authz

import (
	"fmt"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/keelson-io/keelson/kind"
)

const (
	roles               = "roles." + rbacv1.GroupName
	clusterRoles        = "clusterroles." + rbacv1.GroupName
	roleBindings        = "rolebindings." + rbacv1.GroupName
	clusterRoleBindings = "clusterrolebindings." + rbacv1.GroupName
)

// RBAC authorizes the requests of one workspace. Each answer follows from the Reader that it is given and
// from nothing else, so a change is in force for the next request. It is safe for concurrent use.
type RBAC struct {
	clusterWide, namespaced indexCache
}

// New returns an authorizer that has read nothing yet.
func New() *RBAC {
	return &RBAC{clusterWide: indexCache{resource: clusterRoleBindings}, namespaced: indexCache{resource: roleBindings}}
}

// Authorize reports whether a request is allowed. The reason names the binding that allows it, or what
// could not be read. Members of system:masters may do anything, whatever the bindings say, and a node
// may do what its work takes besides what is bound to it.
func (r *RBAC) Authorize(cluster kind.Reader, a authorizer.Attributes) (allowed bool, reason string) {
	who := a.GetUser()
	if who == nil {
		return false, ""
	}
	if slices.Contains(who.GetGroups(), user.SystemPrivilegedGroup) {
		return true, ""
	}
	request := requestOf(a)
	if name, _ := NodeName(who); name != "" && (node{name, cluster}).may(&request, a) {
		return true, "Node: allowed as part of the node's own work"
	}
	err := r.visit(cluster, who, request.namespace, func(g *grant, rules []rbacv1.PolicyRule) bool {
		if request.allowedBy(rules) {
			allowed, reason = true, g.reason()
		}
		return !allowed
	})
	if !allowed && err != nil {
		reason = fmt.Sprintf("RBAC: %v", err)
	}
	return allowed, reason
}

// Permissions returns the rules that are bound to a user in a namespace, cluster-wide ones included, or only
// those with "". It leaves out what cannot be read. The rules share memory with the roles.
func (r *RBAC) Permissions(cluster kind.Reader, who user.Info, namespace string) []rbacv1.PolicyRule {
	var all []rbacv1.PolicyRule
	seen := map[*grant]bool{}
	_ = r.visit(cluster, who, namespace, func(g *grant, rules []rbacv1.PolicyRule) bool {
		if !seen[g] {
			seen[g] = true
			all = append(all, rules...)
		}
		return true
	})
	return all
}

// visit calls more for each binding that names the user or one of its groups, until it returns false. It
// goes on past what it cannot read, such as a missing role, and returns the last such error.
func (r *RBAC) visit(cluster kind.Reader, who user.Info, namespace string, more func(*grant, []rbacv1.PolicyRule) bool) error {
	var problem error
	visitGrants := func(grants []*grant) bool {
		for _, g := range grants {
			rules, err := RoleRules(cluster, g.role, namespace)
			if err != nil {
				problem = err
			} else if !more(g, rules) {
				return false
			}
		}
		return true
	}
	visitScope := func(cache *indexCache, scope string) bool {
		bound, err := cache.index(cluster, scope)
		if err != nil {
			problem = err
		}
		if !visitGrants(bound.users[who.GetName()]) {
			return false
		}
		for _, group := range who.GetGroups() {
			if !visitGrants(bound.groups[group]) {
				return false
			}
		}
		return true
	}
	if visitScope(&r.clusterWide, "") && namespace != "" {
		visitScope(&r.namespaced, namespace)
	}
	return problem
}

// RoleRules returns the rules of the role that a binding in namespace refers to.
func RoleRules(cluster kind.Reader, ref rbacv1.RoleRef, namespace string) ([]rbacv1.PolicyRule, error) {
	if ref.Kind == "Role" {
		role, err := kind.Get[*rbacv1.Role](cluster, roles, namespace, ref.Name)
		if err != nil {
			return nil, err
		}
		return role.Rules, nil
	}
	role, err := kind.Get[*rbacv1.ClusterRole](cluster, clusterRoles, "", ref.Name)
	if err != nil {
		return nil, err
	}
	return role.Rules, nil
}
