package rest

import (
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/managedfields"

	"github.com/keelson-io/keelson/internal/api/catalog"
	"github.com/keelson-io/keelson/internal/guard/admit/match"
	"github.com/keelson-io/keelson/kind"
)

// Admission runs inside each attempt at a write, and a rule may wait there for a webhook. Three things keep
// that from harming anyone. The rule yields first, so it holds no key while it waits. What follows a mutating
// webhook reads a view from after its answer, with whatever it wrote meanwhile. And an attempt that loses only
// on another key, such as a quota, leaves a precedent for the next, which calls no webhook again.

// precedent is what admission made of a request in an earlier attempt.
type precedent struct {
	basis   basis
	now     time.Time
	mutated outcome
	// passed has the validating rules that yielded, by name.
	passed map[string]outcome
}

// basis is what must be the same for a precedent to hold.
type basis struct {
	// definition is that of a custom kind, without its revision: a new status or label changes nothing here.
	definition catalog.Origin
	operation  kind.Operation
	oldVersion string
	// Other changes to the namespace do not count, since a webhook may make one at each call.
	namespace   types.UID
	terminating bool
}

// outcome is a copy of the object after some rules, and their warnings.
type outcome struct {
	obj      kind.Object
	warnings []string
}

// basis takes the cluster as the attempt found it, since that is what its first rules have judged.
func (w *write) basis(cluster catalog.Reader, old kind.Object) basis {
	b := basis{operation: w.call.Operation}
	if origin := w.request.Endpoint.Origin; origin != nil {
		b.definition = catalog.Origin{Shape: origin.Shape, Terminating: origin.Terminating}
	}
	if old != nil {
		b.oldVersion = old.GetResourceVersion()
	}
	if namespace, err := cluster.Get("namespaces", "", w.call.Namespace); err == nil {
		b.namespace, b.terminating = namespace.GetUID(), namespace.GetDeletionTimestamp() != nil
	}
	return b
}

func (w *write) outcome(obj kind.Object, earlierWarnings int) outcome {
	return outcome{obj: clone(obj), warnings: slices.Clone(w.request.Warnings[earlierWarnings:])}
}

func clone(obj kind.Object) kind.Object {
	if obj == nil {
		return nil
	}
	return obj.DeepCopyObject().(kind.Object)
}

// mutate runs mutating admission, and fills in the defaults of what it added. An object that is to be created
// then has its uid and its name.
func (w *write) mutate(obj, old kind.Object) error {
	if w.follow(obj, old) {
		return nil
	}
	found, earlierWarnings := w.Reader, len(w.request.Warnings)
	if err := w.runMutators(obj, old); err != nil {
		return err
	}
	body := w.request.Endpoint.Body
	if obj != nil && body.Default != nil {
		body.Default(obj)
	}
	if w.call.Operation == kind.Create && body.Do == nil {
		stampNew(obj, w.call.Now)
		if obj.GetName() == "" && obj.GetGenerateName() != "" {
			obj.SetName(w.generateName(obj.GetGenerateName()))
		}
	}
	if w.round.Slow {
		w.precedent = &precedent{
			basis: w.basis(found, old), now: w.call.Now, mutated: w.outcome(obj, earlierWarnings), passed: map[string]outcome{},
		}
	}
	return nil
}

// follow takes over the mutations of the precedent, or drops one that no longer holds.
func (w *write) follow(obj, old kind.Object) bool {
	p := w.precedent
	if p == nil {
		return false
	}
	// A name that was made up, and has been taken since, is made up again.
	clashes := obj != nil && obj.GetName() == "" && w.View.Get(w.request.key(p.mutated.obj.GetName())) != nil
	if clashes || p.basis != w.basis(w.Reader, old) {
		w.precedent = nil
		return false
	}
	if obj != nil {
		match.Overwrite(obj, clone(p.mutated.obj))
	}
	w.call.Now = p.now
	w.warnAll(p.mutated.warnings)
	return true
}

// runMutators gives every rule a second pass if a webhook or a policy has changed the object, so that a container
// which one adds gets its token and its limits like the others.
func (w *write) runMutators(obj, old kind.Object) error {
	if obj == nil {
		return w.mutationPass(nil, old)
	}
	ownership := obj.GetManagedFields()
	if err := w.mutationPass(obj, old); err != nil || !w.round.Changed {
		return err
	}
	w.round.Second = true
	if err := w.mutationPass(obj, old); err != nil {
		return err
	}
	if err := managedfields.ValidateManagedFields(obj.GetManagedFields()); err != nil {
		obj.SetManagedFields(ownership)
		// People search for these words.
		w.Warn(".metadata.managedFields was in an invalid state after admission; this could be caused by an outdated " +
			"mutating admission controller; please fix your requests: " + err.Error())
	}
	w.dropRepeatedOwners(obj)
	// Validation keeps an update to its name, but knows nothing of the path by which an object is created.
	if w.call.Operation == kind.Create && w.request.Verb != "create" {
		return w.identify(obj)
	}
	return w.place(obj)
}

func (w *write) mutationPass(obj, old kind.Object) error {
	admission := w.request.Endpoint.Admission
	for i := range admission {
		if mutate := admission[i].Mutate; mutate != nil {
			if err := mutate(&w.call, obj, old); err != nil {
				return w.refusal(err, obj)
			}
			if err := w.advance(); err != nil {
				return err
			}
		}
	}
	return nil
}

// waited reports whether the rule that has just run yielded.
func (w *write) waited() bool {
	if !w.yielded {
		return false
	}
	w.yielded, w.call.Now = false, time.Now()
	return true
}

// advance moves on to the latest view if a rule has waited for a webhook, which may have written through any replica.
// So far the attempt has rested on nothing but its conditions and, unless it is a plain create, on its own object or
// the lack of one.
func (w *write) advance() error {
	if !w.waited() {
		return nil
	}
	if err := w.service.Store.Sync(w.call.Context); err != nil {
		return err
	}
	w.request.Ticket.Resume()
	if w.request.Verb == "create" {
		w.txn.Advance()
	} else {
		own := w.request.key(w.request.Name)
		w.txn.Require(own)
		w.txn.Advance(own)
	}
	w.View = w.txn.View
	return nil
}

// admit checks the references that a kind declares, and runs validating admission.
func (w *write) admit(obj, old kind.Object) error {
	if err := w.checkReferences(obj, old); err != nil {
		return err
	}
	admission := w.request.Endpoint.Admission
	for i := range admission {
		rule := &admission[i]
		if rule.Validate == nil || w.passedBefore(rule.Name, obj) {
			continue
		}
		earlierWarnings := len(w.request.Warnings)
		if err := rule.Validate(&w.call, obj, old); err != nil {
			return w.refusal(err, obj)
		}
		if w.waited() && w.precedent != nil {
			w.precedent.passed[rule.Name] = w.outcome(obj, earlierWarnings)
		}
	}
	// A rule that fails open passes what it had no time to judge, and a client chooses how much time there is.
	return w.call.Context.Err()
}

// passedBefore reports whether a rule has passed this very object. Nothing is ever stored that it has not seen.
func (w *write) passedBefore(rule string, obj kind.Object) bool {
	if w.precedent == nil {
		return false
	}
	earlier, passed := w.precedent.passed[rule]
	if !passed || !match.Same(w.Body(), earlier.obj, obj) {
		return false
	}
	w.warnAll(earlier.warnings)
	return true
}

func (w *write) refusal(err error, obj kind.Object) error {
	if status := apierrors.APIStatus(nil); errors.As(err, &status) {
		return err
	}
	name := w.call.Name
	if name == "" && obj != nil {
		name = obj.GetGenerateName()
	}
	return apierrors.NewForbidden(w.request.resource(), name, err)
}
