// Package autoscaling defines the HorizontalPodAutoscaler. It is stored as version 2. Version 1 shows
// the same objects, with annotations for all that it has no field for.
package autoscaling

import (
	"cmp"

	v1 "k8s.io/api/autoscaling/v1"
	v2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/kind"
)

type (
	autoscaler   = v2.HorizontalPodAutoscaler
	autoscalerV1 = v1.HorizontalPodAutoscaler
)

// Kinds returns the autoscaler in both versions, the preferred one first.
func Kinds() []*kind.Kind {
	stored := kind.Stored(names(v2.SchemeGroupVersion), kind.Rules[*autoscaler]{
		Default:  setDefaults,
		Validate: check.With(checkSpec),
		Parts:    []kind.Part[*autoscaler]{{Name: "status", Validate: check.With(checkStatus)}},
		Columns:  columns(func(a *autoscaler) *autoscaler { return a }),
	})
	converted := kind.Converted(names(v1.SchemeGroupVersion), kind.Rules[*autoscalerV1]{
		Default:  func(a *autoscalerV1) { *a = *toV1(toStored(a)) },
		Prepare:  keepAnnotations(currentMetricsAnnotation, conditionsAnnotation),
		Validate: checkAsV2(checkSpec),
		Parts: []kind.Part[*autoscalerV1]{
			{Name: "status", Prepare: keepAnnotations(metricsAnnotation, behaviorAnnotation), Validate: checkAsV2(checkStatus)},
		},
		Columns: columns(toV2),
	}, stored, toStored, toV1)
	return []*kind.Kind{stored, converted}
}

func names(version schema.GroupVersion) kind.Names {
	return kind.Names{
		GroupVersion: version, Kind: "HorizontalPodAutoscaler", Plural: "horizontalpodautoscalers",
		ShortNames: []string{"hpa"}, Categories: []string{"all"}, Namespaced: true,
	}
}

func toStored(a *autoscalerV1) *autoscaler {
	stored := toV2(a)
	setDefaults(stored)
	return stored
}

func checkAsV2(validate func(at check.At, a, old *autoscaler)) func(a, old *autoscalerV1) field.ErrorList {
	return check.With(func(at check.At, a, _ *autoscalerV1) { validate(at, toV2(a), nil) })
}

func setDefaults(a *autoscaler) {
	a.Annotations = withoutCarriers(a.Annotations)
	a.Spec.MinReplicas = cmp.Or(a.Spec.MinReplicas, new(int32(1)))
	if len(a.Spec.Metrics) == 0 {
		a.Spec.Metrics = []v2.MetricSpec{cpuTarget(80)}
	}
	if len(a.Status.CurrentMetrics) == 0 {
		a.Status.CurrentMetrics = nil // one stored form, not both null and []
	}
	if b := a.Spec.Behavior; b != nil {
		allPods := v2.HPAScalingPolicy{Type: v2.PercentScalingPolicy, Value: 100, PeriodSeconds: 15}
		b.ScaleUp = withDefaults(b.ScaleUp, v2.HPAScalingPolicy{Type: v2.PodsScalingPolicy, Value: 4, PeriodSeconds: 15}, allPods)
		b.ScaleUp.StabilizationWindowSeconds = cmp.Or(b.ScaleUp.StabilizationWindowSeconds, new(int32))
		// The window for scaling down stays unset: its default is a setting of the controller.
		b.ScaleDown = withDefaults(b.ScaleDown, allPods)
	}
}

func withDefaults(rules *v2.HPAScalingRules, policies ...v2.HPAScalingPolicy) *v2.HPAScalingRules {
	rules = cmp.Or(rules, &v2.HPAScalingRules{})
	rules.SelectPolicy = cmp.Or(rules.SelectPolicy, new(v2.MaxChangePolicySelect))
	if rules.Policies == nil {
		rules.Policies = policies
	}
	return rules
}

func cpuTarget(percent int32) v2.MetricSpec {
	return v2.MetricSpec{Type: v2.ResourceMetricSourceType, Resource: &v2.ResourceMetricSource{
		Name: corev1.ResourceCPU, Target: v2.MetricTarget{Type: v2.UtilizationMetricType, AverageUtilization: &percent},
	}}
}
