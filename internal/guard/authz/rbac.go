package authz

import (
	"fmt"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/keelson-io/keelson/kind"
)

const (
	roles               = "roles." + rbacv1.GroupName
	clusterRoles        = "clusterroles." + rbacv1.GroupName
	roleBindings        = "rolebindings." + rbacv1.GroupName
	clusterRoleBindings = "clusterrolebindings." + rbacv1.GroupName
)

// rbac answers by roles and bindings.
type rbac struct {
	clusterWide, namespaced indexCache
}

func newRBAC() *rbac {
	return &rbac{clusterWide: indexCache{resource: clusterRoleBindings}, namespaced: indexCache{resource: roleBindings}}
}

// allows gives as the reason the binding that allows a request, or what could not be read.
func (r *rbac) allows(cluster kind.Reader, who user.Info, request *request) (allowed bool, reason string) {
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

// permissions leaves out what cannot be read.
func (r *rbac) permissions(cluster kind.Reader, who user.Info, namespace string) []rbacv1.PolicyRule {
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
func (r *rbac) visit(cluster kind.Reader, who user.Info, namespace string, more func(*grant, []rbacv1.PolicyRule) bool) error {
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
