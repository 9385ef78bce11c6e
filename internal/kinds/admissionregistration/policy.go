package admissionregistration

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/util/jsonpath"

	"github.com/keelson-io/keelson/internal/guard/admit/expression"
	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/kind"
)

type (
	validatingPolicy = v1.ValidatingAdmissionPolicy
	mutatingPolicy   = v1.MutatingAdmissionPolicy
)

const (
	maxAuditAnnotations     = 20
	maxAnnotationExpression = 5 << 10
	unset                   = "<unset>"
)

func validatingPolicies() *kind.Kind {
	spec := func(p *validatingPolicy) any { return p.Spec }
	return define("ValidatingAdmissionPolicy", "validatingadmissionpolicies", spec, kind.Rules[*validatingPolicy]{
		Default: func(p *validatingPolicy) {
			p.Spec.FailurePolicy = cmp.Or(p.Spec.FailurePolicy, new(v1.Fail))
			defaultMatch(p.Spec.MatchConstraints)
		},
		Validate: check.With(checkValidatingPolicy),
		Parts:    []kind.Part[*validatingPolicy]{check.StatusOnly(checkPolicyStatus)},
		Columns: []kind.Column[*validatingPolicy]{
			countColumn("Validations", "How many validations there are.",
				func(p *validatingPolicy) int { return len(p.Spec.Validations) }),
			paramKindColumn(func(p *validatingPolicy) *v1.ParamKind { return p.Spec.ParamKind }),
		},
	})
}

func mutatingPolicies() *kind.Kind {
	spec := func(p *mutatingPolicy) any { return p.Spec }
	return define("MutatingAdmissionPolicy", "mutatingadmissionpolicies", spec, kind.Rules[*mutatingPolicy]{
		Default: func(p *mutatingPolicy) {
			p.Spec.FailurePolicy = cmp.Or(p.Spec.FailurePolicy, new(v1.Fail))
			defaultMatch(p.Spec.MatchConstraints)
		},
		Validate: check.With(checkMutatingPolicy),
		Columns: []kind.Column[*mutatingPolicy]{
			countColumn("Mutations", "How many mutations there are.",
				func(p *mutatingPolicy) int { return len(p.Spec.Mutations) }),
			paramKindColumn(func(p *mutatingPolicy) *v1.ParamKind { return p.Spec.ParamKind }),
		},
	})
}

func paramKindColumn[T kind.Object](paramKind func(T) *v1.ParamKind) kind.Column[T] {
	return kind.Column[T]{Name: "ParamKind", Description: "The kind of its parameters.", Cell: func(p T, _ time.Time) any {
		if k := paramKind(p); k != nil {
			return k.APIVersion + "/" + k.Kind
		}
		return unset
	}}
}

// checkShared checks the fields that both kinds of policy have, and returns the scope of their other expressions.
func checkShared(at check.At, spec v1.ValidatingAdmissionPolicySpec) *scope {
	checkFailurePolicy(at, spec.FailurePolicy)
	if k := spec.ParamKind; k != nil {
		at.Field("paramKind", "apiVersion").Needs(k.APIVersion, isAPIVersion)
		at.Field("paramKind", "kind").Needs(k.Kind, isKindName)
	}
	if at, match := at.Field("matchConstraints"), spec.MatchConstraints; at.Present(match != nil) {
		checkMatch(at, match)
		at.Field("resourceRules").Present(len(match.ResourceRules) > 0)
	}
	scope := newScope(spec.ParamKind != nil)
	checkMatchConditions(at.Field("matchConditions"), spec.MatchConditions, scope.Params)
	check.Each(at.Field("variables"), spec.Variables, func(at check.At, v v1.Variable) {
		if at.Field("name").Present(strings.TrimSpace(v.Name) != "") {
			at.Field("name").Is(v.Name, isIdentifier)
		}
		scope.declare(at.Field("expression"), v.Name, v.Expression)
	})
	return scope
}

func isAPIVersion(text string) []string {
	version, err := schema.ParseGroupVersion(text)
	if err != nil {
		return []string{err.Error()}
	}
	problems := validation.IsDNS1035Label(version.Version)
	if version.Group != "" {
		problems = append(problems, validation.IsDNS1123Subdomain(version.Group)...)
	}
	return problems
}

func isKindName(name string) []string { return validation.IsDNS1035Label(strings.ToLower(name)) }

func isIdentifier(name string) []string {
	const reserved = "as break const continue else false for function if import in let loop namespace null package return " +
		"true var void while"
	if slices.Contains(strings.Fields(reserved), name) {
		return []string{"is a reserved word of CEL"}
	}
	return content.IsCIdentifier(name)
}

func checkValidatingPolicy(at check.At, policy, _ *validatingPolicy) {
	at, spec := at.Field("spec"), policy.Spec
	scope := checkShared(at, spec)
	if len(spec.Validations)+len(spec.AuditAnnotations) == 0 {
		const either = "a policy needs validations or auditAnnotations"
		at.Field("validations").Required(either)
		at.Field("auditAnnotations").Required(either)
	}
	check.Each(at.Field("validations"), spec.Validations, scope.checkValidation)

	if n := len(spec.AuditAnnotations); n > maxAuditAnnotations {
		at.Field("auditAnnotations").Invalid(n, fmt.Sprintf("may have at most %d entries", maxAuditAnnotations))
	}
	seen := check.Unique[string]{}
	check.Each(at.Field("auditAnnotations"), spec.AuditAnnotations, func(at check.At, a v1.AuditAnnotation) {
		at.Field("key").Is(policy.Name+"/"+a.Key, content.IsLabelKey)
		seen.Check(at.Field("key"), a.Key)
		if len(strings.TrimSpace(a.ValueExpression)) > maxAnnotationExpression {
			at.Field("valueExpression").Required(fmt.Sprintf("an expression of at most %d bytes", maxAnnotationExpression))
			return
		}
		scope.check(at.Field("valueExpression"), a.ValueExpression, expression.Annotation)
	})
}

func (s *scope) checkValidation(at check.At, v v1.Validation) {
	s.check(at.Field("expression"), v.Expression, expression.Condition)
	if message := strings.TrimSpace(v.Message); v.Message != "" && message == "" || strings.ContainsAny(message, "\r\n") {
		at.Field("message").Invalid(v.Message, "must be one line of text")
	}
	if strings.TrimSpace(v.MessageExpression) != "" {
		s.check(at.Field("messageExpression"), v.MessageExpression, expression.Message)
	} else if v.MessageExpression != "" {
		at.Field("messageExpression").Invalid(v.MessageExpression, "is blank; leave it out instead")
	}
	if v.Reason != nil {
		check.Enum(at.Field("reason"), *v.Reason,
			metav1.StatusReasonForbidden, metav1.StatusReasonInvalid, metav1.StatusReasonRequestEntityTooLarge)
	}
}

func checkPolicyStatus(at check.At, policy, _ *validatingPolicy) {
	at.Field("conditions").Conditions(policy.Status.Conditions)
	if policy.Status.TypeChecking == nil {
		return
	}
	at = at.Field("typeChecking", "expressionWarnings")
	check.Each(at, policy.Status.TypeChecking.ExpressionWarnings, func(at check.At, w v1.ExpressionWarning) {
		at.Field("fieldRef").Needs(strings.TrimSpace(w.FieldRef), isFieldPath)
		at.Field("warning").Present(w.Warning != "")
	})
}

func isFieldPath(path string) []string {
	if err := jsonpath.New("fieldRef").Parse("{" + path + "}"); err != nil {
		return []string{"must be a JSONPath: " + err.Error()}
	}
	return nil
}

func checkMutatingPolicy(at check.At, policy, _ *mutatingPolicy) {
	at, spec := at.Field("spec"), policy.Spec
	scope := checkShared(at, v1.ValidatingAdmissionPolicySpec{
		ParamKind: spec.ParamKind, MatchConstraints: spec.MatchConstraints, FailurePolicy: spec.FailurePolicy,
		MatchConditions: spec.MatchConditions, Variables: spec.Variables,
	})
	checkMutable(at.Field("matchConstraints"), spec.MatchConstraints)
	if at.Field("reinvocationPolicy").Present(spec.ReinvocationPolicy != "") {
		checkReinvocation(at, spec.ReinvocationPolicy)
	}
	at.Field("mutations").Present(len(spec.Mutations) > 0)
	check.Each(at.Field("mutations"), spec.Mutations, scope.checkMutation)
}

func (s *scope) checkMutation(at check.At, m v1.Mutation) {
	const stray = "belongs to the other patchType"
	apply, patch := at.Field("applyConfiguration"), at.Field("jsonPatch")
	switch m.PatchType {
	case v1.PatchTypeApplyConfiguration:
		if apply.Present(m.ApplyConfiguration != nil) {
			s.check(apply.Field("expression"), m.ApplyConfiguration.Expression, expression.ApplyConfiguration)
		}
		if m.JSONPatch != nil {
			patch.Invalid(m.JSONPatch, stray)
		}
	case v1.PatchTypeJSONPatch:
		if patch.Present(m.JSONPatch != nil) {
			s.check(patch.Field("expression"), m.JSONPatch.Expression, expression.JSONPatch)
		}
		if m.ApplyConfiguration != nil {
			apply.Invalid(m.ApplyConfiguration, stray)
		}
	default:
		check.NeedsEnum(at.Field("patchType"), m.PatchType, v1.PatchTypeApplyConfiguration, v1.PatchTypeJSONPatch)
	}
}
