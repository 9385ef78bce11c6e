package rbac

import (
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/keelson-io/keelson/internal/kinds/check"
)

func checkRules(at check.At, rules []rbacv1.PolicyRule, namespaced bool) {
	for i, rule := range rules {
		at := at.Index(i)
		at.Field("verbs").Present(len(rule.Verbs) > 0)
		urls := at.Field("nonResourceURLs")
		switch {
		case len(rule.NonResourceURLs) == 0:
			at.Field("apiGroups").Present(len(rule.APIGroups) > 0)
			at.Field("resources").Present(len(rule.Resources) > 0)
		case namespaced:
			urls.Invalid(rule.NonResourceURLs, "only a ClusterRole can grant paths")
		case len(rule.APIGroups)+len(rule.Resources)+len(rule.ResourceNames) > 0:
			urls.Invalid(rule.NonResourceURLs, "a rule grants either paths or resources; split it in two")
		}
	}
}

func checkAggregation(at check.At, rule *rbacv1.AggregationRule) {
	selectors := at.Field("clusterRoleSelectors")
	if rule == nil || !selectors.Present(len(rule.ClusterRoleSelectors) > 0) {
		return
	}
	for i, selector := range rule.ClusterRoleSelectors {
		selectors.Index(i).Selector(&selector)
		if _, err := metav1.LabelSelectorAsSelector(&selector); err != nil {
			selectors.Index(i).Invalid(selector, "is not a usable label selector")
		}
	}
}

func (b binding) check(at check.At) {
	role := at.Field("roleRef")
	check.Enum(role.Field("apiGroup"), b.role.APIGroup, rbacv1.GroupName)
	if b.namespaced {
		check.Enum(role.Field("kind"), b.role.Kind, roleKind, clusterRoleKind)
	} else {
		check.Enum(role.Field("kind"), b.role.Kind, clusterRoleKind)
	}
	role.Field("name").Needs(b.role.Name, content.IsPathSegmentName)

	for i, subject := range b.subjects {
		at := at.Field("subjects").Index(i)
		at.Field("name").Present(subject.Name != "")
		check.Enum(at.Field("kind"), subject.Kind, rbacv1.ServiceAccountKind, rbacv1.UserKind, rbacv1.GroupKind)
		switch subject.Kind {
		case rbacv1.UserKind, rbacv1.GroupKind:
			check.Enum(at.Field("apiGroup"), subject.APIGroup, rbacv1.GroupName)
		case rbacv1.ServiceAccountKind:
			check.Enum(at.Field("apiGroup"), subject.APIGroup, "")
			at.Field("name").Optional(subject.Name, validation.IsDNS1123Subdomain)
			// In a RoleBinding, an account without a namespace is in the binding's.
			at.Field("namespace").Present(b.namespaced || subject.Namespace != "")
		}
	}
}
