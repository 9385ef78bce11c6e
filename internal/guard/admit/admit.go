// Package admit holds the admission rules that a stock cluster has on: those that tie a write to other
// objects, or to who makes it. It also gives webhooks and policies their place among them. The rules keep
// nothing but what they derive from a revision, so one set serves every workspace.
package admit

import (
	"fmt"
	"slices"
	"strings"

	"github.com/keelson-io/keelson/internal/guard/admit/hooks"
	"github.com/keelson-io/keelson/internal/guard/admit/match"
	"github.com/keelson-io/keelson/internal/guard/admit/policy"
	"github.com/keelson-io/keelson/internal/guard/admit/scripts"
	"github.com/keelson-io/keelson/internal/script"
	"github.com/keelson-io/keelson/kind"
)

// optional returns the rules that can be switched off, in the order in which they run.
func optional(quotasKept bool, caller hooks.Caller, pool *script.Pool) []match.Admission {
	return []match.Admission{
		namespaceLifecycle(),
		limitRanger(),
		serviceAccount(),
		nodeRestriction(),
		taintNodes(),
		podSecurity(),
		priority(),
		defaultTolerations(),
		defaultStorageClass(),
		storageProtection(),
		claimResize(),
		runtimeClass(),
		certificateApproval(),
		certificateSigning(),
		trustBundleAttestation(),
		certificateSubjects(),
		defaultIngressClass(),
		policy.Mutating(),
		scripts.Rule(pool),
		caller.Mutating(),
		policy.Validating(),
		caller.Validating(),
		// Last, because it needs the most work and charges for what all the others let pass.
		resourceQuota(quotasKept),
	}
}

// Names returns the sorted names of the rules that can be switched off.
func Names() (names []string) {
	for _, rule := range optional(false, hooks.Caller{}, nil) {
		names = append(names, rule.Name)
	}
	slices.Sort(names)
	return names
}

// Standard returns the rules in the order in which they run, without those named in disabled. quotasKept says
// that a controller is known to give back what quotas are charged, so that they can hold from their creation.
func Standard(disabled []string, quotasKept bool, caller hooks.Caller, pool *script.Pool) ([]match.Admission, error) {
	rules := []match.Admission{noEscalation(), policy.ParamAccess(), scripts.Check(pool)}
	for _, rule := range optional(quotasKept, caller, pool) {
		if !slices.Contains(disabled, rule.Name) {
			rules = append(rules, rule)
		}
	}
	for _, name := range disabled {
		if names := Names(); !slices.Contains(names, name) {
			return nil, fmt.Errorf("cannot disable admission rule %q; choose from %s", name, strings.Join(names, ", "))
		}
	}
	return rules, nil
}

// step is the type of an Admission's Mutate and Validate.
type step = func(c *kind.Call, obj, old kind.Object) error

// onCreate runs f when an object of type T is created, and so not for an action under one.
func onCreate[T kind.Object](f func(c *kind.Call, obj T) error) step {
	return func(c *kind.Call, obj, _ kind.Object) error {
		if typed, ok := obj.(T); ok && c.Operation == kind.Create && c.Subresource == "" {
			return f(c, typed)
		}
		return nil
	}
}

// onWrite runs f when an object of type T is created or updated through one of the subresources, where ""
// is the resource itself. On a create old is nil.
func onWrite[T kind.Object](f func(c *kind.Call, obj, old T) error, subresources ...string) step {
	return func(c *kind.Call, obj, old kind.Object) error {
		if typed, ok := obj.(T); ok && slices.Contains(subresources, c.Subresource) {
			previous, _ := old.(T)
			return f(c, typed, previous)
		}
		return nil
	}
}

// each runs the steps in turn, up to the first that fails.
func each(steps ...step) step {
	return func(c *kind.Call, obj, old kind.Object) error {
		for _, next := range steps {
			if err := next(c, obj, old); err != nil {
				return err
			}
		}
		return nil
	}
}
