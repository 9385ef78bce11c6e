package admissionregistration

import (
	"cmp"
	"time"

	v1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/kind"
)

type (
	validatingBinding = v1.ValidatingAdmissionPolicyBinding
	mutatingBinding   = v1.MutatingAdmissionPolicyBinding
	// bindingSpec is what both kinds of binding have.
	bindingSpec = v1.MutatingAdmissionPolicyBindingSpec
)

func validatingBindings() *kind.Kind {
	spec := func(b *validatingBinding) any { return b.Spec }
	shared := func(b *validatingBinding) bindingSpec {
		return bindingSpec{PolicyName: b.Spec.PolicyName, ParamRef: b.Spec.ParamRef, MatchResources: b.Spec.MatchResources}
	}
	return define("ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings", spec, kind.Rules[*validatingBinding]{
		Default: func(b *validatingBinding) { defaultMatch(b.Spec.MatchResources) },
		Validate: check.With(func(at check.At, b, _ *validatingBinding) {
			checkBinding(at.Field("spec"), shared(b))
			checkActions(at.Field("spec", "validationActions"), b.Spec.ValidationActions)
		}),
		Columns: bindingColumns(shared),
	})
}

func mutatingBindings() *kind.Kind {
	spec := func(b *mutatingBinding) any { return b.Spec }
	return define("MutatingAdmissionPolicyBinding", "mutatingadmissionpolicybindings", spec, kind.Rules[*mutatingBinding]{
		Default: func(b *mutatingBinding) { defaultMatch(b.Spec.MatchResources) },
		Validate: check.With(func(at check.At, b, _ *mutatingBinding) {
			checkBinding(at.Field("spec"), b.Spec)
			checkMutable(at.Field("spec", "matchResources"), b.Spec.MatchResources)
		}),
		Columns: bindingColumns(func(b *mutatingBinding) bindingSpec { return b.Spec }),
	})
}

func checkBinding(at check.At, spec bindingSpec) {
	at.Field("policyName").Needs(spec.PolicyName, content.IsDNS1123Subdomain)
	checkMatch(at.Field("matchResources"), spec.MatchResources)
	if spec.ParamRef != nil {
		checkParamRef(at.Field("paramRef"), spec.ParamRef)
	}
}

func checkParamRef(at check.At, ref *v1.ParamRef) {
	at.Field("name").Optional(ref.Name, content.IsPathSegmentName)
	at.Field("selector").Selector(ref.Selector)
	switch check.Count(ref.Name != "", ref.Selector != nil) {
	case 0:
		at.Required("needs a name or a selector")
	case 2:
		at.Field("name").Forbidden("cannot be combined with selector")
		at.Field("selector").Forbidden("cannot be combined with name")
	}
	action := ptr.Deref(ref.ParameterNotFoundAction, "")
	check.NeedsEnum(at.Field("parameterNotFoundAction"), action, v1.AllowAction, v1.DenyAction)
}

func checkActions(at check.At, actions []v1.ValidationAction) {
	at.Present(len(actions) > 0)
	seen := check.Unique[v1.ValidationAction]{}
	check.Each(at, actions, func(at check.At, action v1.ValidationAction) {
		check.Enum(at, action, v1.Audit, v1.Deny, v1.Warn)
		seen.Check(at, action)
	})
	if seen[v1.Deny] && seen[v1.Warn] {
		at.Invalid(actions, "Deny and Warn would report each failure twice; choose one")
	}
}

func bindingColumns[T kind.Object](spec func(T) bindingSpec) []kind.Column[T] {
	return []kind.Column[T]{
		{
			Name: "PolicyName", Description: "The policy that is bound.",
			Cell: func(b T, _ time.Time) any { return spec(b).PolicyName },
		},
		{Name: "ParamRef", Description: "Where the policy's parameters are.", Cell: func(b T, _ time.Time) any {
			switch ref := spec(b).ParamRef; {
			case ref == nil:
				return unset
			case ref.Name != "":
				return cmp.Or(ref.Namespace, "*") + "/" + ref.Name
			default:
				return metav1.FormatLabelSelector(ref.Selector)
			}
		}},
	}
}
