// Package typecheck fills in the status of each ValidatingAdmissionPolicy: which generation it has seen, and where
// the expressions do not fit the schemas of the kinds that the policy names. Its findings are advice, and have no
// bearing on admission.
package typecheck

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/google/cel-go/cel"
	v1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"
	plugin "k8s.io/apiserver/pkg/admission/plugin/cel"
	apicel "k8s.io/apiserver/pkg/cel"
	"k8s.io/apiserver/pkg/cel/environment"
	"k8s.io/apiserver/pkg/cel/library"

	"github.com/keelson-io/keelson/internal/controller"
)

const (
	policies = "validatingadmissionpolicies"
	// maxKinds is how many of a policy's kinds are checked.
	maxKinds = 10
)

type checker struct {
	controller.Env
	*controller.Queue[string]
}

// New returns the controller that checks policies.
func New(env controller.Env) controller.Controller {
	c := &checker{Env: env}
	c.Queue = controller.NewQueue(env, controller.Work[string]{Task: "check a policy's types", Do: c.check, Workers: 1})
	return c
}

func (c *checker) Watches(r *controller.Resource) bool { return r.Is(v1.GroupName, policies) }

func (c *checker) Observe(e *controller.Event) {
	if e.Name != "" && e.Type != controller.Deleted {
		c.Add(e.Name)
	}
}

func (c *checker) check(ctx context.Context, name string) error {
	path := "/apis/" + v1.SchemeGroupVersion.String() + "/" + policies + "/" + url.PathEscape(name)
	var policy v1.ValidatingAdmissionPolicy
	if err := c.Get(ctx, path, &policy); err != nil || policy.Status.ObservedGeneration == policy.Generation {
		return controller.IgnoreNotFound(err)
	}
	targets, err := c.targets(ctx, &policy.Spec)
	if err != nil {
		return err
	}
	found := &v1.TypeChecking{}
	for i, validation := range policy.Spec.Validations {
		for _, field := range [][2]string{{"expression", validation.Expression}, {"messageExpression", validation.MessageExpression}} {
			if warning := issuesOf(field[1], targets); warning != "" {
				found.ExpressionWarnings = append(found.ExpressionWarnings,
					v1.ExpressionWarning{FieldRef: fmt.Sprintf("spec.validations[%d].%s", i, field[0]), Warning: warning})
			}
		}
	}
	policy.Status.ObservedGeneration, policy.Status.TypeChecking = policy.Generation, found
	return controller.IgnoreNotFound(c.SetStatus(ctx, path, policy.ResourceVersion, policy.Status))
}

// target is a kind, and the environment in which an expression's object is of that kind.
type target struct {
	kind schema.GroupVersionKind
	env  *cel.Env
}

func issuesOf(expression string, targets []target) string {
	if expression == "" {
		return ""
	}
	var all []string
	for _, t := range targets {
		if _, issues := t.env.Compile(expression); issues.Err() != nil {
			all = append(all, fmt.Sprintf("%v: %s\n", t.kind, issues))
		}
	}
	return strings.Join(all, "\n")
}

func (c *checker) targets(ctx context.Context, spec *v1.ValidatingAdmissionPolicySpec) (targets []target, err error) {
	catalog, err := c.Discovery.Refresh(ctx)
	if err != nil {
		return nil, err
	}
	schemas := schemas{client: c.Client, documents: map[schema.GroupVersion]document{}}
	var params *apicel.DeclType
	if k := spec.ParamKind; k != nil {
		if params, err = schemas.typeOf(ctx, schema.FromAPIVersionAndKind(k.APIVersion, k.Kind), "Params"); err != nil {
			return nil, err
		}
	}
	for _, kind := range namedKinds(spec.MatchConstraints, catalog) {
		object, err := schemas.typeOf(ctx, kind, "Object")
		if err != nil {
			return nil, err
		}
		if object == nil {
			continue
		}
		env, err := newEnvironment(object, params, spec.Variables)
		if err != nil {
			return nil, err
		}
		targets = append(targets, target{kind, env})
	}
	return targets, nil
}

// namedKinds returns the first kinds that rules name outright. Wildcards and subresources name none.
func namedKinds(match *v1.MatchResources, catalog *controller.Catalog) (kinds []schema.GroupVersionKind) {
	for _, rule := range match.ResourceRules {
		for _, group := range rule.APIGroups {
			for _, plural := range rule.Resources {
				resource := catalog.Resource(schema.GroupResource{Group: group, Resource: plural})
				for _, version := range rule.APIVersions {
					if resource == nil || version == "*" {
						continue
					}
					if kind := resource.GroupKind().WithVersion(version); len(kinds) < maxKinds && !slices.Contains(kinds, kind) {
						kinds = append(kinds, kind)
					}
				}
			}
		}
	}
	slices.SortFunc(kinds, func(a, b schema.GroupVersionKind) int { return strings.Compare(a.String(), b.String()) })
	return kinds
}

// newEnvironment declares what a validation can refer to. Params of no known type can be anything.
func newEnvironment(object, params *apicel.DeclType, variables []v1.Variable) (*cel.Env, error) {
	options := environment.VersionedOptions{IntroducedVersion: version.MajorMinor(1, 0), EnvOptions: []cel.EnvOption{
		cel.Variable(plugin.AuthorizerVarName, library.AuthorizerType),
		cel.Variable(plugin.RequestResourceAuthorizerVarName, library.ResourceCheckType),
		cel.Variable(plugin.VariableVarName, cel.DynType),
	}}
	for name, declared := range map[string]*apicel.DeclType{
		plugin.ObjectVarName: object, plugin.OldObjectVarName: object, plugin.ParamsVarName: params,
		plugin.RequestVarName: plugin.BuildRequestType(), plugin.NamespaceVarName: plugin.BuildNamespaceType(),
	} {
		if declared == nil {
			options.EnvOptions = append(options.EnvOptions, cel.Variable(name, cel.DynType))
			continue
		}
		options.EnvOptions = append(options.EnvOptions, cel.Variable(name, declared.CelType()))
		options.DeclTypes = append(options.DeclTypes, declared)
	}
	set, err := environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion()).Extend(options)
	if err != nil {
		return nil, err
	}
	env := set.StoredExpressionsEnv()
	// CEL takes the longest declared name, so each variable that checks has its own type, and the others have any.
	declared := map[string]bool{}
	for _, v := range variables {
		if ast, issues := env.Compile(v.Expression); issues.Err() == nil && !declared[v.Name] {
			declared[v.Name] = true
			if env, err = env.Extend(cel.Variable(plugin.VariableVarName+"."+v.Name, ast.OutputType())); err != nil {
				return nil, err
			}
		}
	}
	return env, nil
}
