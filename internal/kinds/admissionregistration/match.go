package admissionregistration

import (
	"cmp"
	"slices"
	"strings"

	v1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/guard/admit/expression"
	"github.com/keelson-io/keelson/internal/kinds/check"
)

// This file has the ways to say which requests a webhook or a policy is for.

const maxMatchConditions = 64

func defaultRule(rule *v1.Rule) { rule.Scope = cmp.Or(rule.Scope, new(v1.AllScopes)) }

func defaultMatch(m *v1.MatchResources) {
	if m == nil {
		return
	}
	m.MatchPolicy = cmp.Or(m.MatchPolicy, new(v1.Equivalent))
	m.NamespaceSelector = cmp.Or(m.NamespaceSelector, &metav1.LabelSelector{})
	m.ObjectSelector = cmp.Or(m.ObjectSelector, &metav1.LabelSelector{})
	for _, rules := range [][]v1.NamedRuleWithOperations{m.ResourceRules, m.ExcludeResourceRules} {
		for i := range rules {
			defaultRule(&rules[i].Rule)
		}
	}
}

func checkMatch(at check.At, m *v1.MatchResources) {
	if m == nil {
		return
	}
	check.Enum(at.Field("matchPolicy"), ptr.Deref(m.MatchPolicy, ""), v1.Equivalent, v1.Exact)
	at.Field("namespaceSelector").Selector(m.NamespaceSelector)
	at.Field("objectSelector").Selector(m.ObjectSelector)
	check.Each(at.Field("resourceRules"), m.ResourceRules, checkNamedRule)
	check.Each(at.Field("excludeResourceRules"), m.ExcludeResourceRules, checkNamedRule)
}

// checkMutable refuses a match for deletions, which have no object to change.
func checkMutable(at check.At, m *v1.MatchResources) {
	if m == nil {
		return
	}
	for _, rule := range m.ResourceRules {
		for _, operation := range rule.Operations {
			check.Enum(at.Field("resourceRules", "operations"), operation, v1.OperationAll, v1.Connect, v1.Create, v1.Update)
		}
	}
}

func checkNamedRule(at check.At, rule v1.NamedRuleWithOperations) {
	seen := check.Unique[string]{}
	check.Each(at.Field("resourceNames"), rule.ResourceNames, func(at check.At, name string) {
		at.Is(name, content.IsPathSegmentName)
		seen.Check(at, name)
	})
	checkRule(at, rule.RuleWithOperations)
}

func checkRule(at check.At, rule v1.RuleWithOperations) {
	checkChoice(at.Field("operations"), rule.Operations, "*")
	check.Each(at.Field("operations"), rule.Operations, func(at check.At, operation v1.OperationType) {
		check.Enum(at, operation, v1.OperationAll, v1.Connect, v1.Create, v1.Delete, v1.Update)
	})
	checkChoice(at.Field("apiGroups"), rule.APIGroups, "*")
	checkChoice(at.Field("apiVersions"), rule.APIVersions, "*")
	check.Each(at.Field("apiVersions"), rule.APIVersions, func(at check.At, version string) { at.Present(version != "") })
	checkResources(at.Field("resources"), rule.Resources)
	check.Enum(at.Field("scope"), ptr.Deref(rule.Scope, ""), v1.AllScopes, v1.ClusterScope, v1.NamespacedScope)
}

// checkChoice requires either the wildcard alone or a list of values.
func checkChoice[T ~string](at check.At, values []T, wildcard T) {
	at.Present(len(values) > 0)
	if len(values) > 1 && slices.Contains(values, wildcard) {
		at.Invalid(values, `"`+string(wildcard)+`" must stand alone`)
	}
}

// checkResources refuses a resource that a wildcard before it covers already.
func checkResources(at check.At, resources []string) {
	checkChoice(at, resources, "*/*")
	earlier := map[string]bool{}
	covered := false
	check.Each(at, resources, func(at check.At, entry string) {
		resource, subresource, nested := strings.Cut(entry, "/")
		switch {
		case !at.Present(entry != ""):
		case !nested:
			covered = earlier["*"] && entry != "*"
		case earlier[resource+"/*"] || earlier["*/"+subresource]:
			at.Invalid(entry, "is covered by a wildcard before it")
		}
		earlier[entry] = true
	})
	if covered {
		at.Invalid(resources, `"*" covers every resource, so only subresources may follow it`)
	}
}

func checkMatchConditions(at check.At, conditions []v1.MatchCondition, hasParams bool) {
	at.MaxItems(len(conditions), maxMatchConditions)
	seen := check.Unique[string]{}
	scope := newScope(hasParams)
	check.Each(at, conditions, func(at check.At, c v1.MatchCondition) {
		at.Field("name").Needs(c.Name, content.IsLabelKey)
		if c.Name != "" {
			seen.Check(at.Field("name"), c.Name)
		}
		scope.check(at.Field("expression"), c.Expression, expression.Condition)
	})
}

func checkFailurePolicy(at check.At, policy *v1.FailurePolicyType) {
	check.Enum(at.Field("failurePolicy"), ptr.Deref(policy, ""), v1.Fail, v1.Ignore)
}

func checkReinvocation(at check.At, policy v1.ReinvocationPolicyType) {
	check.Enum(at.Field("reinvocationPolicy"), policy, v1.IfNeededReinvocationPolicy, v1.NeverReinvocationPolicy)
}
