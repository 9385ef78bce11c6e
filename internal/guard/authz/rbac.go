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

// roleAuthorizer answers by roles and bindings.
type roleAuthorizer struct {
	clusterWide, namespaced indexes
}

func newRoleAuthorizer() *roleAuthorizer {
	return &roleAuthorizer{clusterWide: indexes{resource: clusterRoleBindings}, namespaced: indexes{resource: roleBindings}}
}

// allows gives as the reason the binding that allows a request, or what could not be read.
func (r *roleAuthorizer) allows(cluster kind.Reader, who user.Info, request *request) (allowed bool, reason string) {
	cluster, witness := unwitnessed(cluster)
	err := r.visit(cluster, who, request.namespace, func(h *held, rules []rbacv1.PolicyRule) bool {
		if !request.allowedBy(rules) {
			return true
		}
		allowed, reason = true, h.reason()
		bindingResource, roleResource := clusterRoleBindings, clusterRoles
		if h.Namespace != "" {
			bindingResource = roleBindings
		}
		if h.role.Kind == "Role" {
			roleResource = roles
		}
		witness.restOn(bindingResource, h.Name)
		witness.restOn(roleResource, h.role.Name)
		return false
	})
	if !allowed && err != nil {
		reason = fmt.Sprintf("RBAC: %v", err)
	}
	return allowed, reason
}

// permissions leaves out what cannot be read.
func (r *roleAuthorizer) permissions(cluster kind.Reader, who user.Info, namespace string) []rbacv1.PolicyRule {
	var all []rbacv1.PolicyRule
	seen := map[*grant]bool{}
	_ = r.visit(cluster, who, namespace, func(h *held, rules []rbacv1.PolicyRule) bool {
		if !seen[h.grant] {
			seen[h.grant] = true
			all = append(all, rules...)
		}
		return true
	})
	return all
}

// visit calls more for each binding that names the user or one of its groups, until it returns false. It
// goes on past what it cannot read, such as a missing role, and returns the last such error.
func (r *roleAuthorizer) visit(cluster kind.Reader, who user.Info, namespace string, more func(*held, []rbacv1.PolicyRule) bool) error {
	var problem error
	visitSubject := func(bound *index, s subject) bool {
		for _, h := range bound.candidates(s) {
			if h.by != s {
				continue
			}
			rules, err := RoleRules(cluster, h.role, namespace)
			if err != nil {
				problem = err
			} else if !more(h, rules) {
				return false
			}
		}
		return true
	}
	visitScope := func(cache *indexes, scope string) bool {
		bound, err := cache.of(cluster)
		if err != nil {
			problem = err
			return true
		}
		if !visitSubject(bound, subject{scope, who.GetName(), false}) {
			return false
		}
		for _, group := range who.GetGroups() {
			if !visitSubject(bound, subject{scope, group, true}) {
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
