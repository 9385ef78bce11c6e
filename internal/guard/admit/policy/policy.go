// Package policy is the two admission rules that evaluate ValidatingAdmissionPolicies and
// MutatingAdmissionPolicies, each through its bindings and with their params.
package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	plugin "k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/guard/admit/expression"
	"github.com/keelson-io/keelson/internal/guard/admit/match"
	"github.com/keelson-io/keelson/kind"
)

const (
	validatingPolicies = "validatingadmissionpolicies." + v1.GroupName
	validatingBindings = "validatingadmissionpolicybindings." + v1.GroupName
	mutatingPolicies   = "mutatingadmissionpolicies." + v1.GroupName
	mutatingBindings   = "mutatingadmissionpolicybindings." + v1.GroupName
)

// policy is one of either kind. P is its expressions, compiled when a request first needs them.
type policy[P any] struct {
	name       string
	paramKind  *v1.ParamKind
	matcher    *match.Matcher
	conditions match.Conditions
	failsOpen  bool
	program    func() P
}

func newPolicy[P any](name string, spec v1.ValidatingAdmissionPolicySpec, program func() P) *policy[P] {
	return &policy[P]{
		name: name, paramKind: spec.ParamKind, matcher: match.New(spec.MatchConstraints),
		conditions: match.NewConditions(spec.MatchConditions, spec.ParamKind != nil),
		failsOpen:  ptr.Deref(spec.FailurePolicy, v1.Fail) == v1.Ignore, program: program,
	}
}

func newScope(paramKind *v1.ParamKind, variables []v1.Variable) *expression.Scope {
	scope := &expression.Scope{Params: paramKind != nil, Stored: true}
	for _, variable := range variables {
		scope.Declare(variable.Name, variable.Expression)
	}
	return scope
}

type binding struct {
	name, policy string
	paramRef     *v1.ParamRef
	matcher      *match.Matcher
	actions      []v1.ValidationAction
}

// use is a policy with one of its bindings and one of that binding's params.
type use[P any] struct {
	*policy[P]
	binding *binding
	// version is the one in which the policy matched.
	version *kind.Kind
	params  param
}

// denial is a reason to refuse a request. If a policy is at fault whatever its binding, it names none.
type denial struct {
	policy, binding, message string
	reason                   metav1.StatusReason
	// unconfigured is set if the policy could not even be evaluated.
	unconfigured bool
}

// step returns a rule's function. It calls run with the uses of all policies that match a write, and with the
// denials of those that fail closed and cannot be used.
func step[S, B kind.Object, P any](
	policies *match.Derived[S, *policy[P]], bindings *match.Derived[B, *binding], run func(*match.Request, []use[P], []denial) error,
) func(c *kind.Call, obj, old kind.Object) error {
	return func(c *kind.Call, obj, old kind.Object) error {
		bound, err := bindings.All(c)
		if len(bound) == 0 || exempt(c.Kind) {
			return err
		}
		all, err := policies.All(c)
		r := match.NewRequest(c, obj, old)
		if err != nil || r == nil {
			return err
		}
		var uses []use[P]
		var denials []denial
		for _, p := range all {
			found, faults := p.uses(r, bound)
			if uses = append(uses, found...); !p.failsOpen {
				denials = append(denials, faults...)
			}
		}
		if len(uses)+len(denials) == 0 {
			return nil
		}
		return run(r, uses, denials)
	}
}

// exempt holds for policies and bindings, so that a broken one can always be removed, and for reviews, which
// store nothing and which other servers need to admit anyone.
func exempt(k *kind.Kind) bool {
	switch k.Group {
	case v1.GroupName:
		return strings.Contains(k.Plural, "admissionpolic")
	case "authentication.k8s.io", "authorization.k8s.io":
		return k.Do != nil
	}
	return false
}

func (p *policy[P]) uses(r *match.Request, bindings []*binding) (uses []use[P], faults []denial) {
	version, err := p.matcher.Match(r)
	if version == nil && err == nil || !slices.ContainsFunc(bindings, func(b *binding) bool { return b.policy == p.name }) {
		return nil, nil
	}
	var paramKind *kind.Kind
	if err == nil {
		paramKind, err = servedParamKind(r.Host, p.paramKind)
	}
	if err != nil {
		return nil, []denial{{policy: p.name, message: "failed to configure policy: " + err.Error(), unconfigured: true}}
	}
	for _, b := range bindings {
		if b.policy != p.name {
			continue
		}
		var params []param
		matched, err := b.matcher.Match(r)
		if matched != nil {
			params, err = b.params(r, paramKind)
		}
		if err != nil {
			faults = append(faults, denial{
				policy: p.name, binding: b.name, message: "failed to configure binding: " + err.Error(), unconfigured: true,
			})
		}
		for _, each := range params {
			uses = append(uses, use[P]{policy: p, binding: b, version: version, params: each})
		}
	}
	return uses, faults
}

func (u use[P]) deny(message string) denial {
	return denial{policy: u.name, binding: u.binding.name, message: message}
}

// namespaceOf returns CEL's namespaceObject, which is nil for an object that is in no namespace.
func namespaceOf(r *match.Request) (*corev1.Namespace, error) {
	if !r.Kind.Namespaced {
		return nil, nil
	}
	namespace, err := kind.Get[*corev1.Namespace](r, "namespaces", "", r.Namespace)
	return plugin.CreateNamespaceObject(namespace), err
}

// text words a denial, for a policy whose kind goes by the given name.
func (d denial) text(kindName string) string {
	if d.binding == "" {
		return fmt.Sprintf("%s '%s' denied request: %s", kindName, d.policy, d.message)
	}
	return fmt.Sprintf("%s '%s' with binding '%s' denied request: %s", kindName, d.policy, d.binding, d.message)
}

// refusal returns a Forbidden error with the first of its causes as the message.
func refusal(r *match.Request, reason metav1.StatusReason, causes ...string) *apierrors.StatusError {
	refused := apierrors.NewForbidden(r.Kind.GroupResource(), cmp.Or(r.Name, "Unknown"), errors.New(causes[0]))
	refused.ErrStatus.Reason = cmp.Or(reason, metav1.StatusReasonInvalid)
	for _, cause := range causes {
		refused.ErrStatus.Details.Causes = append(refused.ErrStatus.Details.Causes, metav1.StatusCause{Message: cause})
	}
	return refused
}
