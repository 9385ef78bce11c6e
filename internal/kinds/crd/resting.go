package crd

import (
	"slices"

	v1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson-io/keelson/kind"
)

// A definition rests while a kind in Go has its name. It can still be applied and deleted, so that whatever installs it
// goes on working, and so that it is ready to take the objects back.

// replacement returns the kind that is served in a definition's place, or nil.
func replacement(obj definition, added []*kind.Kind) *kind.Kind {
	if i := slices.IndexFunc(added, func(k *kind.Kind) bool { return k.GroupResource().String() == obj.Name }); i >= 0 {
		return added[i]
	}
	return nil
}

func validateResting(obj definition, added []*kind.Kind) (errs field.ErrorList) {
	spec, name := field.NewPath("spec"), obj.Spec.Names.Kind
	k := replacement(obj, added)
	if k == nil {
		if slices.ContainsFunc(added, func(k *kind.Kind) bool { return k.Group == obj.Spec.Group && k.Kind == name }) {
			errs = append(errs, field.Invalid(spec.Child("names", "kind"), name, "is a kind that this server defines in Go"))
		}
		return errs
	}
	const because = ", like the kind in Go that serves these objects"
	if name != k.Kind {
		errs = append(errs, field.Invalid(spec.Child("names", "kind"), name, "must be "+k.Kind+because))
	}
	scope := v1.ClusterScoped
	if k.Namespaced {
		scope = v1.NamespaceScoped
	}
	if obj.Spec.Scope != scope {
		errs = append(errs, field.Invalid(spec.Child("scope"), obj.Spec.Scope, "must be "+string(scope)+because))
	}
	return errs
}

func warnOfResting(obj definition, added []*kind.Kind) []string {
	if replacement(obj, added) == nil {
		return nil
	}
	return []string{"this server defines " + obj.Name + " in Go; the definition takes effect once it no longer does"}
}
