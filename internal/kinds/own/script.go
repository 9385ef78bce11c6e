package own

import (
	"cmp"
	"strings"
	"time"

	v1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	keelsonv1 "github.com/keelson-io/keelson/apis/keelson/v1"
	"github.com/keelson-io/keelson/internal/guard/admit/scripts"
	"github.com/keelson-io/keelson/internal/kinds/admissionregistration"
	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/kind"
)

const (
	maxSourceBytes       = 256 << 10
	maxScriptSeconds     = 10
	defaultScriptSeconds = 2
)

// Script returns the kind Script. Its source is checked in admission, which can run it.
func Script() *kind.Kind {
	type script = *keelsonv1.Script
	names := kind.Names{
		GroupVersion: keelsonv1.GroupVersion(), Kind: "Script", Plural: "scripts", Categories: []string{"api-extensions"},
	}
	return kind.Stored(names, kind.Rules[script]{
		Default:       func(s script) { defaultScript(&s.Spec) },
		Validate:      check.With(func(at check.At, s, _ script) { checkScript(at.Field("spec"), &s.Spec) }),
		NewGeneration: func(obj, old script) bool { return !equality.Semantic.DeepEqual(obj.Spec, old.Spec) },
		Columns: []kind.Column[script]{kind.NameColumn[script](), {
			Name: "Resources", Description: "The resources whose writes the script sees.",
			Cell: func(s script, _ time.Time) any {
				resources := sets.New[string]()
				for _, rule := range s.Spec.Rules {
					resources.Insert(rule.Resources...)
				}
				return cmp.Or(strings.Join(sets.List(resources), ","), "<none>")
			},
		}, kind.AgeColumn[script]()},
	})
}

func defaultScript(spec *keelsonv1.ScriptSpec) {
	spec.TimeoutSeconds = cmp.Or(spec.TimeoutSeconds, new(int32(defaultScriptSeconds)))
	spec.ReinvocationPolicy = cmp.Or(spec.ReinvocationPolicy, new(v1.NeverReinvocationPolicy))
	hook := scripts.Matching(spec)
	admissionregistration.DefaultMatching(&hook) // The rules are the spec's own, and change in place.
	spec.MatchPolicy, spec.FailurePolicy = hook.MatchPolicy, hook.FailurePolicy
	spec.NamespaceSelector, spec.ObjectSelector = hook.NamespaceSelector, hook.ObjectSelector
}

func checkScript(at check.At, spec *keelsonv1.ScriptSpec) {
	if source := at.Field("source"); source.Present(spec.Source != "") && len(spec.Source) > maxSourceBytes {
		at.Add(field.TooLong(source.Path(), "", maxSourceBytes))
	}
	check.Between(at.Field("timeoutSeconds"), *spec.TimeoutSeconds, 1, maxScriptSeconds)
	check.Enum(at.Field("reinvocationPolicy"), *spec.ReinvocationPolicy, v1.IfNeededReinvocationPolicy, v1.NeverReinvocationPolicy)
	admissionregistration.CheckMatching(at, scripts.Matching(spec))
}
