package match

import (
	"slices"
	"strings"

	v1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/kind"
)

// Matcher picks writes by their resource, operation, name and labels.
type Matcher struct {
	// With no include rule, every resource is included.
	include, exclude   []v1.NamedRuleWithOperations
	equivalent         bool
	namespaces, object labels.Selector
}

// New returns the matcher of a valid spec. Without a spec it matches everything.
func New(spec *v1.MatchResources) *Matcher {
	if spec == nil {
		spec = &v1.MatchResources{}
	}
	return &Matcher{
		include: spec.ResourceRules, exclude: spec.ExcludeResourceRules,
		equivalent: ptr.Deref(spec.MatchPolicy, v1.Equivalent) == v1.Equivalent,
		namespaces: Selector(spec.NamespaceSelector), object: Selector(spec.ObjectSelector),
	}
}

// Selector converts a selector that has passed validation. One that is absent, or cannot be read after all,
// selects everything: no write escapes by it.
func Selector(given *metav1.LabelSelector) labels.Selector {
	if selector, err := metav1.LabelSelectorAsSelector(given); given != nil && err == nil {
		return selector
	}
	return labels.Everything()
}

// Match returns the version of the request's resource in which it matches, or nil.
func (m *Matcher) Match(r *Request) (*kind.Kind, error) {
	version := m.Covers(r)
	if version == nil || !m.selectsObject(r) {
		return nil, nil
	}
	if selected, err := m.selectsNamespace(r); !selected {
		return nil, err
	}
	return version, nil
}

// Covers is Match without the selectors, whose verdict a mutation can change.
func (m *Matcher) Covers(r *Request) *kind.Kind {
	switch {
	case m.find(m.exclude, r) != nil:
		return nil
	case len(m.include) == 0:
		return r.Kind
	}
	return m.find(m.include, r)
}

// find prefers the request's own version, and then goes by the order of the rules.
func (m *Matcher) find(rules []v1.NamedRuleWithOperations, r *Request) *kind.Kind {
	var other *kind.Kind
	for i := range rules {
		rule := &rules[i]
		if !coversCall(rule, r.Call) {
			continue
		}
		if coversVersion(rule, r.Kind) {
			return r.Kind
		}
		for _, k := range r.Host.Versions() {
			if other == nil && m.equivalent && coversVersion(rule, k) && hasSubresource(k, r.Subresource) {
				other = k
			}
		}
	}
	return other
}

// coversCall checks what all versions of a resource have in common.
func coversCall(rule *v1.NamedRuleWithOperations, c *kind.Call) bool {
	scope := ptr.Deref(rule.Scope, v1.AllScopes)
	return (scope == v1.AllScopes || c.Kind.Namespaced == (scope == v1.NamespacedScope)) &&
		lists(rule.Operations, v1.OperationType(c.Operation)) &&
		(len(rule.ResourceNames) == 0 || slices.Contains(rule.ResourceNames, c.Name)) &&
		slices.ContainsFunc(rule.Resources, func(entry string) bool {
			resource, subresource, _ := strings.Cut(entry, "/")
			return (resource == "*" || resource == c.Kind.Plural) && (subresource == "*" || subresource == c.Subresource)
		})
}

func coversVersion(rule *v1.NamedRuleWithOperations, k *kind.Kind) bool {
	return lists(rule.APIGroups, k.Group) && lists(rule.APIVersions, k.Version)
}

func lists[T ~string](values []T, value T) bool {
	return slices.Contains(values, "*") || slices.Contains(values, value)
}

func hasSubresource(k *kind.Kind, name string) bool {
	return name == "" || k.Part(name) != nil || name == "scale" && k.Scale != nil ||
		slices.ContainsFunc(k.Actions, func(action *kind.Kind) bool { return action.Plural == name })
}

// selectsObject looks at both sides of an update, so that none escapes by taking a label off.
func (m *Matcher) selectsObject(r *Request) bool {
	selects := func(obj kind.Object) bool { return obj != nil && m.object.Matches(labels.Set(obj.GetLabels())) }
	return selects(r.object) || selects(r.old)
}

func (m *Matcher) selectsNamespace(r *Request) (bool, error) {
	var namespace kind.Object
	switch {
	case m.namespaces.Empty() || !r.Kind.Namespaced && !r.isNamespace():
		return true, nil
	case r.isNamespace() && r.Subresource == "" && r.object != nil:
		namespace = r.object
	default:
		var err error
		if namespace, err = r.Get("namespaces", "", r.ReviewNamespace()); err != nil {
			return false, err
		}
	}
	return m.namespaces.Matches(labels.Set(namespace.GetLabels())), nil
}
