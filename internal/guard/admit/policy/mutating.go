package policy

import (
	"errors"
	"sync"

	v1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	plugin "k8s.io/apiserver/pkg/admission/plugin/cel"

	"github.com/keelson-io/keelson/internal/guard/admit/expression"
	"github.com/keelson-io/keelson/internal/guard/admit/match"
	"github.com/keelson-io/keelson/kind"
)

// mutations is the compiled form of a mutating policy.
type mutations struct {
	each      []mutation
	reinvoked bool
}

// Mutating returns the rule that evaluates mutating policies, one after the other.
func Mutating() match.Admission {
	policies := match.Derive(mutatingPolicies, func(p *v1.MutatingAdmissionPolicy) *policy[*mutations] {
		shared := v1.ValidatingAdmissionPolicySpec{
			ParamKind: p.Spec.ParamKind, MatchConstraints: p.Spec.MatchConstraints, MatchConditions: p.Spec.MatchConditions,
			FailurePolicy: p.Spec.FailurePolicy,
		}
		return newPolicy(p.Name, shared, sync.OnceValue(func() *mutations { return compileMutations(&p.Spec) }))
	})
	bindings := match.Derive(mutatingBindings, func(b *v1.MutatingAdmissionPolicyBinding) *binding {
		return &binding{name: b.Name, policy: b.Spec.PolicyName, paramRef: b.Spec.ParamRef, matcher: match.New(b.Spec.MatchResources)}
	})
	run := step(policies, bindings, mutate)
	return match.Admission{Name: "MutatingAdmissionPolicy", Mutate: func(c *kind.Call, obj, old kind.Object) error {
		if obj == nil {
			return nil
		}
		return run(c, obj, old)
	}}
}

func compileMutations(spec *v1.MutatingAdmissionPolicySpec) *mutations {
	scope := newScope(spec.ParamKind, spec.Variables)
	compiled := &mutations{reinvoked: spec.ReinvocationPolicy == v1.IfNeededReinvocationPolicy}
	for _, m := range spec.Mutations {
		if m.JSONPatch != nil {
			program := plugin.NewMutatingEvaluator(scope.Compile(m.JSONPatch.Expression, expression.JSONPatch))
			compiled.each = append(compiled.each, mutation{scope, program, patched})
		} else if m.ApplyConfiguration != nil {
			program := plugin.NewMutatingEvaluator(scope.Compile(m.ApplyConfiguration.Expression, expression.ApplyConfiguration))
			compiled.each = append(compiled.each, mutation{scope, program, merged})
		}
	}
	return compiled
}

func mutate(r *match.Request, uses []use[*mutations], denials []denial) error {
	for _, u := range uses {
		id := [3]string{u.name, u.binding.name, u.params.name}
		if !r.Due(id) {
			continue
		}
		ran, errs := mutateBy(r, u)
		if ran && u.program().reinvoked {
			r.Reinvoke(id)
		}
		for _, err := range errs {
			// A status says that the result is no object of its kind, which no failure policy excuses.
			if status := (*apierrors.StatusError)(nil); errors.As(err, &status) {
				return status
			}
			if !u.failsOpen {
				denials = append(denials, u.deny(err.Error()))
			}
		}
	}
	if len(denials) == 0 {
		return nil
	}
	causes := make([]string, len(denials))
	for i, d := range denials {
		causes[i] = d.text("policy")
	}
	refused := refusal(r, metav1.StatusReasonInvalid, causes...)
	if refused.ErrStatus.Message = causes[0]; denials[0].unconfigured {
		refused.ErrStatus.Reason = metav1.StatusReasonForbidden
	}
	return refused
}

// mutateBy runs a policy's mutations, each on the result of the last that worked.
func mutateBy(r *match.Request, u use[*mutations]) (ran bool, errs []error) {
	s, err := r.In(u.version)
	if err == nil {
		ran, err = u.conditions.Hold(s, u.params.value)
	}
	if err != nil {
		return false, []error{err}
	}
	if !ran {
		return false, nil
	}
	for _, m := range u.program().each {
		if s, err = r.In(u.version); err == nil {
			err = m.apply(s, u.params)
		}
		if err != nil {
			errs = append(errs, err)
		}
	}
	return true, errs
}
