package core

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/internal/quirk"
	"github.com/keelson-io/keelson/kind"
)

func quotaKind() *kind.Kind {
	return kind.Stored(kind.Names{
		GroupVersion: corev1.SchemeGroupVersion, Kind: "ResourceQuota", Plural: "resourcequotas", Namespaced: true,
		ShortNames: []string{"quota"},
	}, kind.Rules[*corev1.ResourceQuota]{
		Default:  func(q *corev1.ResourceQuota) { check.RoundAmounts(q.Spec.Hard, q.Status.Hard, q.Status.Used) },
		Validate: check.With(checkQuota),
		Parts: []kind.Part[*corev1.ResourceQuota]{{
			Name: "status",
			Validate: check.With(func(at check.At, q, _ *corev1.ResourceQuota) {
				checkQuotaAmounts(at.Field("status", "hard"), q.Status.Hard)
				checkQuotaAmounts(at.Field("status", "used"), q.Status.Used)
			}),
		}},
		Columns: []kind.Column[*corev1.ResourceQuota]{
			kind.NameColumn[*corev1.ResourceQuota](),
			{
				Name: "Request", Description: "How much is used and allowed of requests and counts.",
				Cell: func(q *corev1.ResourceQuota, _ time.Time) any { return quotaUsage(q, false) },
			},
			{
				Name: "Limit", Description: "How much is used and allowed of limits.",
				Cell: func(q *corev1.ResourceQuota, _ time.Time) any { return quotaUsage(q, true) },
			},
			kind.AgeColumn[*corev1.ResourceQuota](),
		},
		Traits: quirk.Traits{DeleteReturnsObject: true},
	})
}

func quotaUsage(q *corev1.ResourceQuota, limits bool) string {
	var entries []string
	for _, name := range slices.Sorted(maps.Keys(q.Status.Hard)) {
		if strings.HasPrefix(string(name), "limits.") == limits {
			used, hard := q.Status.Used[name], q.Status.Hard[name]
			entries = append(entries, fmt.Sprintf("%s: %s/%s", name, &used, &hard))
		}
	}
	return strings.Join(entries, ", ")
}

func checkQuota(at check.At, q, old *corev1.ResourceQuota) {
	at = at.Field("spec")
	checkQuotaAmounts(at.Field("hard"), q.Spec.Hard)

	scopes := at.Field("scopes")
	checkScopes(scopes, scopes, q.Spec.Scopes, q.Spec.Hard)
	if old != nil && !sets.New(q.Spec.Scopes...).Equal(sets.New(old.Spec.Scopes...)) {
		scopes.Immutable(q.Spec.Scopes, old.Spec.Scopes)
	}

	if q.Spec.ScopeSelector != nil {
		at := at.Field("scopeSelector", "matchExpressions")
		var selected []corev1.ResourceQuotaScope
		for _, requirement := range q.Spec.ScopeSelector.MatchExpressions {
			selected = append(selected, requirement.ScopeName)
			checkScopeOperator(at, requirement)
		}
		checkScopes(at, at.Field("scopeName"), selected, q.Spec.Hard)
	}
}

func checkQuotaAmounts(at check.At, list corev1.ResourceList) {
	for name, amount := range list {
		at.Key(string(name)).Is(string(name), isQuotaResource)
		at.Key(string(name)).AmountOf(name, amount)
	}
}

func isQuotaResource(name string) []string {
	if !strings.Contains(name, "/") && !standardQuotaResource(corev1.ResourceName(name)) {
		return []string{"must be a standard resource or have a domain, as in example.com/name"}
	}
	return content.IsLabelKey(name)
}

func standardQuotaResource(name corev1.ResourceName) bool {
	return slices.Contains(podResources(), name) || check.ObjectCount(name) || check.HugePages(name) ||
		strings.HasPrefix(string(name), corev1.ResourceRequestsHugePagesPrefix) ||
		slices.Contains([]corev1.ResourceName{
			corev1.ResourceRequestsStorage, corev1.ResourceEphemeralStorage,
			corev1.ResourceRequestsEphemeralStorage, corev1.ResourceLimitsEphemeralStorage,
		}, name)
}

func podResources() []corev1.ResourceName {
	return []corev1.ResourceName{
		corev1.ResourcePods, corev1.ResourceCPU, corev1.ResourceRequestsCPU, corev1.ResourceLimitsCPU,
		corev1.ResourceMemory, corev1.ResourceRequestsMemory, corev1.ResourceLimitsMemory,
	}
}

// scopeRule says how a quota may use a scope.
type scopeRule struct {
	// tracks are the standard resources that the scope can limit.
	tracks []corev1.ResourceName
	// opposite cannot be used together with the scope.
	opposite corev1.ResourceQuotaScope
	// valued scopes can be compared with values; the others only exist or not.
	valued bool
}

func scopeRules() map[corev1.ResourceQuotaScope]scopeRule {
	return map[corev1.ResourceQuotaScope]scopeRule{
		corev1.ResourceQuotaScopeTerminating:    {tracks: podResources(), opposite: corev1.ResourceQuotaScopeNotTerminating},
		corev1.ResourceQuotaScopeNotTerminating: {tracks: podResources()},
		corev1.ResourceQuotaScopeBestEffort: {
			tracks: []corev1.ResourceName{corev1.ResourcePods}, opposite: corev1.ResourceQuotaScopeNotBestEffort,
		},
		corev1.ResourceQuotaScopeNotBestEffort:             {tracks: podResources()},
		corev1.ResourceQuotaScopeCrossNamespacePodAffinity: {tracks: podResources()},
		corev1.ResourceQuotaScopePriorityClass:             {tracks: podResources(), valued: true},
		corev1.ResourceQuotaScopeVolumeAttributesClass: {
			tracks: []corev1.ResourceName{corev1.ResourcePersistentVolumeClaims, corev1.ResourceRequestsStorage}, valued: true,
		},
	}
}

// checkScopes reports unknown scopes at names, and those that do not fit the rest of the quota at at.
func checkScopes(at, names check.At, scopes []corev1.ResourceQuotaScope, hard corev1.ResourceList) {
	rules, used := scopeRules(), sets.New(scopes...)
	for _, scope := range sets.List(used) {
		rule, known := rules[scope]
		if !known {
			names.Invalid(scope, fmt.Sprintf("must be one of %v", slices.Sorted(maps.Keys(rules))))
			continue
		}
		if rule.opposite != "" && used.Has(rule.opposite) {
			at.Invalid(scope, fmt.Sprintf("contradicts the scope %s", rule.opposite))
		}
		for name := range hard {
			if standardQuotaResource(name) && !slices.Contains(rule.tracks, name) {
				at.Invalid(scope, fmt.Sprintf("cannot limit the resource %s", name))
			}
		}
	}
}

func checkScopeOperator(at check.At, r corev1.ScopedResourceSelectorRequirement) {
	if rule, known := scopeRules()[r.ScopeName]; known && !rule.valued && r.Operator != corev1.ScopeSelectorOpExists {
		at.Field("operator").Invalid(r.Operator, fmt.Sprintf("must be Exists for the scope %s", r.ScopeName))
	}
	switch r.Operator {
	case corev1.ScopeSelectorOpIn, corev1.ScopeSelectorOpNotIn:
		at.Field("values").Present(len(r.Values) > 0)
	case corev1.ScopeSelectorOpExists, corev1.ScopeSelectorOpDoesNotExist:
		if len(r.Values) > 0 {
			at.Field("values").Invalid(r.Values, fmt.Sprintf("the operator %s takes no values", r.Operator))
		}
	default:
		at.Field("operator").Invalid(r.Operator, "must be In, NotIn, Exists or DoesNotExist")
	}
}
