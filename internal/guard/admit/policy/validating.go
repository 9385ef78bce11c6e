package policy

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/google/cel-go/common/types"
	v1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	plugin "k8s.io/apiserver/pkg/admission/plugin/cel"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/guard/admit/expression"
	"github.com/keelson-io/keelson/internal/guard/admit/match"
)

const (
	// maxAudited bounds the failures that one request's audit event lists.
	maxAudited = 50
	// auditKey is the annotation that lists them.
	auditKey = "validation.policy.admission.k8s.io/validation_failure"
)

// checks is the compiled form of a validating policy. The results of each evaluator are in the order of spec.
type checks struct {
	spec                               *v1.ValidatingAdmissionPolicySpec
	scope                              *expression.Scope
	validations, messages, annotations plugin.ConditionEvaluator
}

// Validating returns the rule that evaluates validating policies.
func Validating() match.Admission {
	policies := match.Derive(validatingPolicies, func(p *v1.ValidatingAdmissionPolicy) *policy[*checks] {
		return newPolicy(p.Name, p.Spec, sync.OnceValue(func() *checks { return compileChecks(&p.Spec) }))
	})
	bindings := match.Derive(validatingBindings, func(b *v1.ValidatingAdmissionPolicyBinding) *binding {
		return &binding{
			name: b.Name, policy: b.Spec.PolicyName, paramRef: b.Spec.ParamRef, matcher: match.New(b.Spec.MatchResources),
			actions: b.Spec.ValidationActions,
		}
	})
	return match.Admission{Name: "ValidatingAdmissionPolicy", Validate: step(policies, bindings, validate)}
}

func compileChecks(spec *v1.ValidatingAdmissionPolicySpec) *checks {
	scope := newScope(spec.ParamKind, spec.Variables)
	var validations, annotations []plugin.CompilationResult
	messages := make([]plugin.CompilationResult, len(spec.Validations))
	for i, v := range spec.Validations {
		validations = append(validations, scope.Compile(v.Expression, expression.Condition))
		if v.MessageExpression != "" {
			messages[i] = scope.Compile(v.MessageExpression, expression.Message)
		}
	}
	for _, a := range spec.AuditAnnotations {
		annotations = append(annotations, scope.Compile(a.ValueExpression, expression.Annotation))
	}
	return &checks{spec, scope, plugin.NewCondition(validations), plugin.NewCondition(messages), plugin.NewCondition(annotations)}
}

// failure is a validation that is false, or an error of a policy that fails closed, in the form of the audit log.
type failure struct {
	Message string                `json:"message"`
	Policy  string                `json:"policy"`
	Binding string                `json:"binding"`
	Index   int                   `json:"expressionIndex"`
	Actions []v1.ValidationAction `json:"validationActions"`

	reason metav1.StatusReason
}

// verdict gathers what the policies have to say about one request.
type verdict struct {
	*match.Request
	denials     []denial
	audited     []failure
	annotations map[string][]string
}

// validate evaluates every use, even after a denial, so that no warning or annotation is lost.
func validate(r *match.Request, uses []use[*checks], denials []denial) error {
	v := verdict{Request: r, denials: denials, annotations: map[string][]string{}}
	for _, u := range uses {
		if err := v.evaluate(u); err != nil && !u.failsOpen {
			v.fail(u, failure{Message: err.Error()})
		}
	}
	for key, values := range v.annotations {
		r.Note(key, strings.Join(values, ", "))
	}
	if len(v.audited) > 0 {
		listed, _ := json.Marshal(v.audited) // Strings and numbers always encode.
		r.Annotate(auditKey, string(listed))
	}
	if len(v.denials) == 0 {
		return nil
	}
	first := v.denials[0]
	refused := refusal(r, first.reason, first.text("ValidatingAdmissionPolicy"))
	switch first.reason {
	case metav1.StatusReasonForbidden:
	case metav1.StatusReasonRequestEntityTooLarge:
		refused.ErrStatus.Code = http.StatusRequestEntityTooLarge
	default:
		refused.ErrStatus.Code = http.StatusUnprocessableEntity
	}
	return refused
}

// fail does with a failure what the binding says.
func (v *verdict) fail(u use[*checks], f failure) {
	f.Policy, f.Binding, f.Actions = u.name, u.binding.name, u.binding.actions
	for _, action := range f.Actions {
		switch action {
		case v1.Deny:
			v.denials = append(v.denials, denial{policy: f.Policy, binding: f.Binding, message: f.Message, reason: f.reason})
		case v1.Warn:
			v.Warn(fmt.Sprintf("Validation failed for ValidatingAdmissionPolicy '%s' with binding '%s': %s",
				f.Policy, f.Binding, f.Message))
		case v1.Audit:
			if len(v.audited) < maxAudited {
				v.audited = append(v.audited, f)
			}
		}
	}
}

// evaluation runs expressions within a budget, and returns what is left of it.
type evaluation func(expressions plugin.ConditionEvaluator, budget int64) ([]plugin.EvaluationResult, int64, error)

// evaluate returns an error if the use as a whole has failed.
func (v *verdict) evaluate(u use[*checks]) error {
	s, err := v.In(u.version)
	if err != nil {
		return err
	}
	if holds, err := u.conditions.Hold(s, u.params.value); !holds {
		return err
	}
	attributes, err := s.Attributes()
	if err != nil {
		return err
	}
	namespace, err := namespaceOf(v.Request)
	if err != nil {
		return err
	}
	c, review, bindings := u.program(), s.Review(), s.Bindings(u.params.value)
	run := func(expressions plugin.ConditionEvaluator, budget int64) ([]plugin.EvaluationResult, int64, error) {
		return expressions.ForInput(c.scope.Context(s.Context), attributes, review, bindings, namespace, budget)
	}
	if err := v.check(u, run); err != nil {
		return err
	}
	return v.annotate(u, run)
}

func (v *verdict) check(u use[*checks], run evaluation) error {
	c := u.program()
	results, left, err := run(c.validations, celconfig.RuntimeCELCostBudget)
	if err != nil {
		return err
	}
	// Messages are worked out only if one is needed. Without them a false validation is false all the same.
	messages := sync.OnceValue(func() []plugin.EvaluationResult {
		messages, _, _ := run(c.messages, left)
		return messages
	})
	for i, result := range results {
		switch spec := c.spec.Validations[i]; {
		case result.Error != nil && !u.failsOpen:
			v.fail(u, failure{Index: i, Message: result.Error.Error()})
		case result.Error == nil && result.EvalResult != types.True:
			var computed string
			if i < len(messages()) {
				computed = textOf(messages()[i])
			}
			if len(computed) > celconfig.MaxEvaluatedMessageExpressionSizeBytes || strings.Contains(computed, "\n") {
				computed = ""
			}
			message := cmp.Or(computed, strings.TrimSpace(spec.Message), "failed expression: "+strings.TrimSpace(spec.Expression))
			v.fail(u, failure{Index: i, Message: message, reason: ptr.Deref(spec.Reason, "")})
		}
	}
	return nil
}

// annotate collects a policy's auditAnnotations. An error in one denies the request whatever the binding's actions.
func (v *verdict) annotate(u use[*checks], run evaluation) error {
	c := u.program()
	results, _, err := run(c.annotations, celconfig.RuntimeCELCostBudget)
	for i, result := range results {
		if result.Error != nil && !u.failsOpen {
			v.denials = append(v.denials, u.deny(result.Error.Error()))
		}
		key, value := u.name+"/"+c.spec.AuditAnnotations[i].Key, textOf(result)
		if value != "" && !slices.Contains(v.annotations[key], value) {
			v.annotations[key] = append(v.annotations[key], value)
		}
	}
	return err
}

// textOf returns a result that is a string, and "" for any other.
func textOf(result plugin.EvaluationResult) string {
	text, _ := result.EvalResult.(types.String)
	return strings.TrimSpace(string(text))
}
