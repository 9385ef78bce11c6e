package authz

import (
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authorization/authorizer"
)

// request is what rules are matched against: a resource, or else a path.
type request struct {
	verb                                          string
	isResource                                    bool
	group, resource, subresource, namespace, name string
	path                                          string
}

func requestOf(a authorizer.Attributes) request {
	if !a.IsResourceRequest() {
		return request{verb: a.GetVerb(), path: a.GetPath()}
	}
	return request{
		verb: a.GetVerb(), isResource: true, group: a.GetAPIGroup(), resource: a.GetResource(),
		subresource: a.GetSubresource(), namespace: a.GetNamespace(), name: a.GetName(),
	}
}

func (r *request) allowedBy(rules []rbacv1.PolicyRule) bool {
	for i := range rules {
		if rule := &rules[i]; lists(rule.Verbs, r.verb) && r.targetIn(rule) {
			return true
		}
	}
	return false
}

func (r *request) targetIn(rule *rbacv1.PolicyRule) bool {
	if !r.isResource {
		return slices.ContainsFunc(rule.NonResourceURLs, r.hasPath)
	}
	return lists(rule.APIGroups, r.group) && slices.ContainsFunc(rule.Resources, r.hasResource) &&
		(len(rule.ResourceNames) == 0 || slices.Contains(rule.ResourceNames, r.name))
}

// hasResource matches "*", "pods", "pods/log" and "*/log".
func (r *request) hasResource(pattern string) bool {
	if pattern == rbacv1.ResourceAll {
		return true
	}
	if r.subresource == "" {
		return pattern == r.resource
	}
	resource, subresource, _ := strings.Cut(pattern, "/")
	return subresource == r.subresource && (resource == r.resource || resource == rbacv1.ResourceAll)
}

// hasPath matches a whole path, or its start if the pattern ends with a star.
func (r *request) hasPath(pattern string) bool {
	if prefix, open := strings.CutSuffix(pattern, "*"); open {
		return strings.HasPrefix(r.path, prefix)
	}
	return pattern == r.path
}

func lists(values []string, value string) bool {
	return slices.Contains(values, value) || slices.Contains(values, "*")
}

// forbidden returns the API status for a request that is not allowed. Clients and their users search for its wording.
//
//nolint:staticcheck // The capital letter is part of that wording.
func forbidden(a authorizer.Attributes, reason string) error {
	if reason != "" {
		reason = ": " + reason
	}
	var name string
	if who := a.GetUser(); who != nil {
		name = who.GetName()
	}
	r := requestOf(a)
	if !r.isResource {
		return apierrors.NewForbidden(schema.GroupResource{}, "", fmt.Errorf("User %q cannot %s path %q%s", name, r.verb, r.path, reason))
	}
	resource, scope := r.resource, "at the cluster scope"
	if r.subresource != "" {
		resource += "/" + r.subresource
	}
	if r.namespace != "" {
		scope = fmt.Sprintf("in the namespace %q", r.namespace)
	}
	return apierrors.NewForbidden(schema.GroupResource{Group: r.group, Resource: r.resource}, r.name,
		fmt.Errorf("User %q cannot %s resource %q in API group %q %s%s", name, r.verb, resource, r.group, scope, reason))
}
