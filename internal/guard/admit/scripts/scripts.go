// Package scripts is the admission rules that run Scripts, and the one that refuses a Script which cannot run.
package scripts

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	v1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"

	keelsonv1 "github.com/keelson-io/keelson/apis/keelson/v1"
	"github.com/keelson-io/keelson/internal/guard/admit/match"
	"github.com/keelson-io/keelson/internal/script"
	"github.com/keelson-io/keelson/internal/script/worker"
	"github.com/keelson-io/keelson/kind"
)

// Matching returns the fields that a script has in common with a webhook.
func Matching(spec *keelsonv1.ScriptSpec) v1.ValidatingWebhook {
	return v1.ValidatingWebhook{
		Rules: spec.Rules, MatchPolicy: spec.MatchPolicy, NamespaceSelector: spec.NamespaceSelector,
		ObjectSelector: spec.ObjectSelector, MatchConditions: spec.MatchConditions, FailurePolicy: spec.FailurePolicy,
	}
}

// entry is one Script.
type entry struct {
	*keelsonv1.Script
	match.Trigger
	// defined is known after the first run, and spares a call for a function that the script lacks.
	defined atomic.Pointer[[]string]
}

// Rule returns the rule that runs the scripts' mutate and validate, in the order of their names.
func Rule(pool *script.Pool) match.Admission {
	all := match.Derive(script.Resource, func(s *keelsonv1.Script) *entry {
		return &entry{Script: s, Trigger: match.NewTrigger(Matching(&s.Spec))}
	})
	step := func(function string) func(c *kind.Call, obj, old kind.Object) error {
		return func(c *kind.Call, obj, old kind.Object) error {
			entries, err := all.All(c)
			// No script sees what configures admission, so a broken one can always be removed.
			if len(entries) == 0 || c.Kind.Group == v1.GroupName || c.Kind.GroupResource().String() == script.Resource {
				return err
			}
			r := match.NewRequest(c, obj, old)
			for i := 0; r != nil && i < len(entries) && err == nil; i++ {
				err = entries[i].admit(pool, r, function)
			}
			return err
		}
	}
	return match.Admission{Name: "Script", Mutate: step(worker.Mutate), Validate: step(worker.Validate)}
}

// Check returns the rule that tries the source of a Script. It runs once all else about the object is known to be right.
func Check(pool *script.Pool) match.Admission {
	validate := func(c *kind.Call, obj, old kind.Object) error {
		s, isScript := obj.(*keelsonv1.Script)
		if !isScript || old != nil && old.GetGeneration() == s.Generation {
			return nil
		}
		err := runner(pool, c, s).Check(c.Context)
		if errors.As(err, new(*script.Failure)) {
			flaw := field.Invalid(field.NewPath("spec", "source"), field.OmitValueType{}, err.Error())
			return apierrors.NewInvalid(c.Kind.GroupVersionKind().GroupKind(), s.Name, field.ErrorList{flaw})
		}
		return unjudged(s, err)
	}
	return match.Admission{Name: "ScriptSource", Resources: []string{script.Resource}, Validate: validate}
}

func runner(pool *script.Pool, c *kind.Call, s *keelsonv1.Script) script.Runner {
	host := c.Cluster.(match.Host)
	return script.Runner{Pool: pool, Workspace: host.WorkspaceID(), Script: s, Slow: host.Yield}
}

// unjudged words the errors that are not the script's. No failure policy applies to them, or else a flood would open the way.
func unjudged(s *keelsonv1.Script, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, script.ErrBusy):
		return apierrors.NewTooManyRequests(fmt.Sprintf("script %q did not run: %v; try again", s.Name, err), 1)
	}
	return apierrors.NewTimeoutError(fmt.Sprintf("the request ended while script %q ran", s.Name), 0)
}

func (e *entry) admit(pool *script.Pool, r *match.Request, function string) error {
	if defined := e.defined.Load(); defined != nil && !slices.Contains(*defined, function) {
		return nil
	}
	// By name, since the script may be replaced between the passes.
	type id string
	if function == worker.Mutate && !r.Due(id(e.Name)) {
		return nil
	}
	s, err := e.Subject(r)
	if s == nil {
		return err
	}
	write, err := describe(s)
	if err != nil {
		return apierrors.NewBadRequest("the object cannot be shown to a script: " + err.Error())
	}
	answer, err := runner(pool, r.Call, e.Script).Admit(r.Context, function, write)
	if errors.As(err, new(*script.Failure)) {
		return e.failed(r, function, err)
	} else if err != nil {
		return unjudged(e.Script, err)
	}
	e.defined.CompareAndSwap(nil, &answer.Defined)
	for _, warning := range answer.Warnings {
		r.Warn(warning)
	}
	if len(answer.Denials) > 0 {
		return denied(s, e.Name, answer.Denials)
	}
	if answer.Object != nil {
		obj, err := mutated(s, answer.Object)
		if err != nil {
			return e.failed(r, function, err)
		}
		if _, err := s.Replace(obj); err != nil {
			return err
		}
	}
	if function == worker.Mutate && *e.Spec.ReinvocationPolicy == v1.IfNeededReinvocationPolicy {
		r.Reinvoke(id(e.Name))
	}
	return nil
}

// failed applies the failure policy.
func (e *entry) failed(r *match.Request, function string, cause error) error {
	if !e.FailsOpen {
		return apierrors.NewInternalError(fmt.Errorf("script %q failed: %w", e.Name, cause))
	}
	r.Annotate("failed-open.script.keelson.dev/"+function, e.Name)
	r.Warn(fmt.Sprintf("script %q failed, and is ignored: %v", e.Name, cause))
	return nil
}
