package match

import (
	v1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/utils/ptr"
)

// Trigger is a webhook's way to say which writes it is for, which is a script's too.
type Trigger struct {
	*Matcher
	conditions Conditions
	// FailsOpen lets a write pass that cannot be judged.
	FailsOpen bool
}

// NewTrigger reads a webhook's rules, selectors, conditions and failure policy.
func NewTrigger(spec v1.ValidatingWebhook) Trigger {
	resources := &v1.MatchResources{
		MatchPolicy: spec.MatchPolicy, NamespaceSelector: spec.NamespaceSelector, ObjectSelector: spec.ObjectSelector,
		// A webhook without rules is for nothing, which an empty rule says.
		ResourceRules: make([]v1.NamedRuleWithOperations, max(len(spec.Rules), 1)),
	}
	for i, rule := range spec.Rules {
		resources.ResourceRules[i].RuleWithOperations = rule
	}
	return Trigger{New(resources), NewConditions(spec.MatchConditions, false), ptr.Deref(spec.FailurePolicy, v1.Fail) == v1.Ignore}
}

// Subject returns the request in the version that the trigger asks for, or nil if it is not for this trigger.
func (t *Trigger) Subject(r *Request) (*Subject, error) {
	version, err := t.Match(r)
	if version == nil {
		return nil, err
	}
	s, err := r.In(version)
	if err != nil {
		return nil, err
	}
	switch holds, err := t.conditions.Hold(s, nil); {
	case holds:
		return s, nil
	case t.FailsOpen:
		return nil, nil
	default:
		return nil, err
	}
}
