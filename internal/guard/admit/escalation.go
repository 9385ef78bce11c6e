package admit

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	rbacvalidation "k8s.io/component-helpers/auth/rbac/validation"

	"github.com/keelson-io/keelson/internal/guard/admit/match"
	"github.com/keelson-io/keelson/internal/guard/authz"
	"github.com/keelson-io/keelson/kind"
)

const (
	// maxPermissions bounds the work of comparing a role with a user's rights, which multiplies out the lists in each rule.
	maxPermissions = 100_000
	// shownPermissions is how many of those that are missing a refusal names.
	shownPermissions = 20
)

// noEscalation lets users hand out only the rights that they have, unless they may "escalate" or "bind" the role.
func noEscalation() match.Admission {
	const group = "." + rbacv1.GroupName
	return match.Admission{
		Name:      "RBAC",
		Resources: []string{"roles" + group, "clusterroles" + group, "rolebindings" + group, "clusterrolebindings" + group},
		Validate: func(c *kind.Call, obj, old kind.Object) error {
			if obj == nil || onlyCollected(obj, old) {
				return nil
			}
			switch obj := obj.(type) {
			case *rbacv1.RoleBinding:
				return checkBinding(c, obj.RoleRef)
			case *rbacv1.ClusterRoleBinding:
				return checkBinding(c, obj.RoleRef)
			}
			return checkRole(c, obj, old)
		},
	}
}

// onlyCollected reports whether an update changes at most what the garbage collector does, which needs no special right.
func onlyCollected(obj, old kind.Object) bool {
	if old == nil {
		return false
	}
	rest := func(o kind.Object) kind.Object {
		o = o.DeepCopyObject().(kind.Object)
		o.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
		o.SetFinalizers(nil)
		o.SetOwnerReferences(nil)
		o.SetManagedFields(nil)
		o.SetResourceVersion("")
		return o
	}
	return equality.Semantic.DeepEqual(rest(obj), rest(old))
}

// may reports whether the caller has a verb on an object in the call's namespace.
func may(c *kind.Call, verb, group, resource, name string) bool {
	decision, _, _ := c.Authorize(authorizer.AttributesRecord{
		User: c.User, Verb: verb, ResourceRequest: true, APIGroup: group, APIVersion: "*", Resource: resource,
		Namespace: c.Namespace, Name: name,
	})
	return decision == authorizer.DecisionAllow
}

func checkRole(c *kind.Call, obj, old kind.Object) error {
	if may(c, "escalate", rbacv1.GroupName, c.Kind.Plural, obj.GetName()) {
		return nil
	}
	if role, ok := obj.(*rbacv1.Role); ok {
		return checkHeld(c, role.Rules)
	}
	role := obj.(*rbacv1.ClusterRole)
	previous, _ := old.(*rbacv1.ClusterRole)
	if role.AggregationRule != nil || previous != nil && previous.AggregationRule != nil {
		all := []string{"*"}
		everything := []rbacv1.PolicyRule{{Verbs: all, APIGroups: all, Resources: all}, {Verbs: all, NonResourceURLs: all}}
		if checkHeld(c, everything) != nil {
			return errors.New(`an aggregated role can gather any right, so writing one takes every right or the verb "escalate"`)
		}
	}
	return checkHeld(c, role.Rules)
}

func checkBinding(c *kind.Call, role rbacv1.RoleRef) error {
	if may(c, "bind", rbacv1.GroupName, strings.ToLower(role.Kind)+"s", role.Name) {
		return nil
	}
	rules, err := authz.RoleRules(c, role, c.Namespace)
	if apierrors.IsNotFound(err) {
		// A role that does not exist yet could come to hold anything.
		missing := apierrors.NewNotFound(c.Kind.GroupResource(), role.Name)
		missing.ErrStatus.Message = fmt.Sprintf(`%s %q not found; create it first, or get the verb "bind" for it`,
			role.Kind, role.Name)
		return missing
	}
	if err != nil {
		return err
	}
	return checkHeld(c, rules)
}

// checkHeld requires that the caller has every right in rules.
func checkHeld(c *kind.Call, rules []rbacv1.PolicyRule) error {
	var permissions float64
	for _, rule := range rules {
		targets := float64(len(rule.APIGroups)) * float64(len(rule.Resources)) * float64(max(1, len(rule.ResourceNames)))
		permissions += float64(len(rule.Verbs)) * (targets + float64(len(rule.NonResourceURLs)))
	}
	if permissions > maxPermissions {
		return fmt.Errorf(`the role has more than %d combinations of verb, group, resource and name, too many to compare `+
			`with the user's rights; split it, or get the verb "escalate" or "bind" for it`, maxPermissions)
	}
	// Only a right that can be listed can be handed on.
	own, _ := c.Permissions(c.User, c.Namespace)
	held, missing := rbacvalidation.Covers(own, rules)
	if held {
		return nil
	}
	var shown []string
	for _, rule := range missing[:min(len(missing), shownPermissions)] {
		shown = append(shown, describePermission(rule))
	}
	if rest := len(missing) - len(shown); rest > 0 {
		shown = append(shown, fmt.Sprintf("and %d more", rest))
	}
	return fmt.Errorf("user %q is attempting to grant RBAC permissions not currently held: %s",
		c.User.GetName(), strings.Join(shown, ", "))
}

// describePermission words a rule whose lists have at most one item each: "get deployments.apps web".
func describePermission(rule rbacv1.PolicyRule) string {
	words := slices.Concat(rule.Verbs, rule.NonResourceURLs)
	if len(rule.Resources) > 0 {
		words = append(words, schema.GroupResource{Group: rule.APIGroups[0], Resource: rule.Resources[0]}.String())
	}
	return strings.Join(append(words, rule.ResourceNames...), " ")
}
