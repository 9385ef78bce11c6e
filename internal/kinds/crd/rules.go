package crd

import (
	"fmt"
	"math"
	"strings"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	v1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson-io/keelson/internal/quirk"
	"github.com/keelson-io/keelson/internal/untyped"
	"github.com/keelson-io/keelson/kind"
)

type custom = *untyped.Object

// rulesOf returns how the objects of one version behave.
func rulesOf(version *v1.CustomResourceDefinitionVersion, s lazySchema) kind.Rules[custom] {
	rules := kind.Rules[custom]{
		Default:       s.setDefaults,
		Validate:      s.validate,
		NewGeneration: func(obj, old custom) bool { return !untyped.Equal(obj.Fields, old.Fields) },
		Columns:       columns(version.AdditionalPrinterColumns),
		Fields:        map[string]func(custom) string{},
		Traits:        quirk.Traits{UpdateNeedsVersion: true, AnyFinalizer: true},
	}
	for _, selectable := range version.SelectableFields {
		path := pathOf(selectable.JSONPath)
		rules.Fields[strings.Join(path, ".")] = func(obj custom) string {
			if value := path.in(obj); value != nil {
				return fmt.Sprint(value)
			}
			return ""
		}
	}
	subresources := version.Subresources
	if subresources != nil && subresources.Scale != nil {
		scale := scalePaths{spec: pathOf(subresources.Scale.SpecReplicasPath), status: pathOf(subresources.Scale.StatusReplicasPath)}
		if selector := subresources.Scale.LabelSelectorPath; selector != nil {
			scale.selector = pathOf(*selector)
		}
		rules.Scale = &kind.Scale[custom]{Path: strings.Join(scale.spec, "."), Get: scale.get, Set: scale.set}
		rules.Validate = func(obj, old custom) field.ErrorList { return append(s.validate(obj, old), scale.validate(obj)...) }
	}
	if subresources != nil && subresources.Status != nil {
		rules.Parts = []kind.Part[custom]{{Name: "status", Validate: rules.Validate, Unowned: []string{"metadata"}}}
		// A create has just had its status taken away, and with it the defaults there.
		rules.Prepare = func(_ *kind.Call, obj, old custom) error {
			if old == nil {
				s.setDefaults(obj)
			}
			return nil
		}
	}
	return rules
}

// path names a field by the members that lead to it.
type path []string

func pathOf(jsonPath string) path { return strings.Split(strings.TrimPrefix(jsonPath, "."), ".") }

// in returns the field's value, or nil.
func (p path) in(obj custom) any {
	if len(p) == 0 {
		return nil
	}
	value, _, _ := unstructured.NestedFieldNoCopy(obj.Fields, p...)
	return value
}

type scalePaths struct{ spec, status, selector path }

func (p scalePaths) get(obj custom) (autoscalingv1.ScaleSpec, autoscalingv1.ScaleStatus) {
	wanted, _ := p.spec.in(obj).(int64)
	actual, _ := p.status.in(obj).(int64)
	selector, _ := p.selector.in(obj).(string)
	return autoscalingv1.ScaleSpec{Replicas: int32(wanted)}, autoscalingv1.ScaleStatus{Replicas: int32(actual), Selector: selector}
}

func (p scalePaths) set(obj custom, replicas int32) {
	// It fails where something other than an object is in the way, and the answer then shows no change.
	_ = unstructured.SetNestedField(obj.Fields, int64(replicas), p.spec...)
}

func (p scalePaths) validate(obj custom) (errs field.ErrorList) {
	at := func(p path) *field.Path { return field.NewPath("." + strings.Join(p, ".")) }
	for _, replicas := range []path{p.spec, p.status} {
		value := replicas.in(obj)
		if n, ok := value.(int64); value != nil && (!ok || n < 0 || n > math.MaxInt32) {
			errs = append(errs, field.Invalid(at(replicas), value, fmt.Sprintf("must be a whole number from 0 to %d", math.MaxInt32)))
		}
	}
	if value := p.selector.in(obj); value != nil {
		if _, ok := value.(string); !ok {
			errs = append(errs, field.Invalid(at(p.selector), value, "must be a label selector written as a string"))
		}
	}
	return errs
}
