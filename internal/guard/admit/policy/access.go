package policy

import (
	"cmp"
	"fmt"

	v1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/keelson-io/keelson/internal/guard/admit/match"
	"github.com/keelson-io/keelson/kind"
)

// ParamAccess returns the rule that lets people name as params only what they may read, since a policy's
// messages can show it.
func ParamAccess() match.Admission {
	return match.Admission{
		Name: "ParamAccess", Resources: []string{validatingPolicies, validatingBindings, mutatingPolicies, mutatingBindings},
		Validate: checkAccess,
	}
}

// reach is the params that an object names: a policy by their kind, a binding by a reference and its policy.
type reach struct {
	Kind             *v1.ParamKind
	Ref              *v1.ParamRef
	Policies, Policy string
}

func reachOf(obj kind.Object) reach {
	switch obj := obj.(type) {
	case *v1.ValidatingAdmissionPolicy:
		return reach{Kind: obj.Spec.ParamKind}
	case *v1.MutatingAdmissionPolicy:
		return reach{Kind: obj.Spec.ParamKind}
	case *v1.ValidatingAdmissionPolicyBinding:
		return reach{Ref: obj.Spec.ParamRef, Policies: validatingPolicies, Policy: obj.Spec.PolicyName}
	case *v1.MutatingAdmissionPolicyBinding:
		return reach{Ref: obj.Spec.ParamRef, Policies: mutatingPolicies, Policy: obj.Spec.PolicyName}
	}
	return reach{}
}

func checkAccess(c *kind.Call, obj, old kind.Object) error {
	named := reachOf(obj)
	if named.Kind == nil && named.Ref == nil || equality.Semantic.DeepEqual(named, reachOf(old)) {
		return nil
	}
	// What is not known yet may turn out to be anything.
	wanted := &authorizer.AttributesRecord{
		User: c.User, Verb: "get", ResourceRequest: true, APIGroup: "*", APIVersion: "*", Resource: "*", Namespace: "*", Name: "*",
	}
	path, what := field.NewPath("spec", "paramKind"), "all objects of the referenced paramKind"
	if ref := named.Ref; ref != nil {
		path, what = field.NewPath("spec", "paramRef"), "the object referenced by paramRef"
		wanted.Namespace, wanted.Name = ref.Namespace, cmp.Or(ref.Name, "*")
		if bound, err := c.Get(named.Policies, "", named.Policy); err == nil {
			if named.Kind = reachOf(bound).Kind; named.Kind == nil {
				what += ", or on everything while the policy has no paramKind"
			}
		}
	}
	if named.Kind != nil {
		name := schema.FromAPIVersionAndKind(named.Kind.APIVersion, named.Kind.Kind)
		wanted.APIGroup, wanted.APIVersion = name.Group, name.Version
		if k := c.Cluster.(match.Host).Served(name); k != nil {
			wanted.Resource = k.Plural
		}
	}
	if decision, _, _ := c.Authorize(wanted); decision == authorizer.DecisionAllow {
		return nil
	}
	problem := fmt.Sprintf(`user %q must have "get" permission on %s`, c.User.GetName(), what)
	return apierrors.NewInvalid(c.Kind.GroupVersionKind().GroupKind(), c.Name, field.ErrorList{field.Forbidden(path, problem)})
}
