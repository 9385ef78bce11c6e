package autoscaling

import (
	"encoding/json"
	"maps"
	"slices"

	v1 "k8s.io/api/autoscaling/v1"
	v2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/kind"
)

// The annotations that carry, as JSON, what version 1 has no field for. They are never stored.
const (
	carrierPrefix            = "autoscaling.alpha.kubernetes.io/"
	metricsAnnotation        = carrierPrefix + "metrics"
	behaviorAnnotation       = carrierPrefix + "behavior"
	currentMetricsAnnotation = carrierPrefix + "current-metrics"
	conditionsAnnotation     = carrierPrefix + "conditions"
)

// The behavior annotation spells its keys as Go does, and writes null for what is unset.
type (
	carriedBehavior struct{ ScaleUp, ScaleDown *carriedRules }
	carriedRules    struct {
		StabilizationWindowSeconds *int32
		SelectPolicy               *v2.ScalingPolicySelect
		Policies                   []carriedPolicy
		Tolerance                  *resource.Quantity
	}
	carriedPolicy struct {
		Type          v2.HPAScalingPolicyType
		Value         int32
		PeriodSeconds int32
	}
)

func toV1(in *autoscaler) *autoscalerV1 {
	out := &autoscalerV1{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1.SchemeGroupVersion.String(), Kind: in.Kind},
		ObjectMeta: in.ObjectMeta,
		Spec: v1.HorizontalPodAutoscalerSpec{
			ScaleTargetRef: v1.CrossVersionObjectReference(in.Spec.ScaleTargetRef),
			MinReplicas:    in.Spec.MinReplicas, MaxReplicas: in.Spec.MaxReplicas,
		},
		Status: v1.HorizontalPodAutoscalerStatus{
			ObservedGeneration: in.Status.ObservedGeneration, LastScaleTime: in.Status.LastScaleTime,
			CurrentReplicas: in.Status.CurrentReplicas, DesiredReplicas: in.Status.DesiredReplicas,
		},
	}
	out.Annotations = maps.Clone(in.Annotations)

	others := in.Spec.Metrics
	for i, m := range in.Spec.Metrics {
		if isCPUTarget(m) {
			out.Spec.TargetCPUUtilizationPercentage = m.Resource.Target.AverageUtilization
			others = slices.Concat(in.Spec.Metrics[:i], in.Spec.Metrics[i+1:])
		}
	}
	for _, m := range in.Status.CurrentMetrics {
		if r := m.Resource; m.Type == v2.ResourceMetricSourceType && r != nil && r.Name == corev1.ResourceCPU {
			if percent := r.Current.AverageUtilization; percent != nil {
				out.Status.CurrentCPUUtilizationPercentage = percent
			}
		}
	}
	carryList(out, metricsAnnotation, convertAll(others, metricToV1))
	carryList(out, currentMetricsAnnotation, convertAll(in.Status.CurrentMetrics, readingToV1))
	carryList(out, conditionsAnnotation, in.Status.Conditions)
	if b := in.Spec.Behavior; b != nil {
		carry(out, behaviorAnnotation, carriedBehavior{ScaleUp: rulesToV1(b.ScaleUp), ScaleDown: rulesToV1(b.ScaleDown)})
	}
	return out
}

// toV2 puts the CPU target after the other metrics, since version 1 does not say where it was.
func toV2(in *autoscalerV1) *autoscaler {
	out := &autoscaler{
		TypeMeta:   metav1.TypeMeta{APIVersion: v2.SchemeGroupVersion.String(), Kind: in.Kind},
		ObjectMeta: in.ObjectMeta,
		Spec: v2.HorizontalPodAutoscalerSpec{
			ScaleTargetRef: v2.CrossVersionObjectReference(in.Spec.ScaleTargetRef),
			MinReplicas:    in.Spec.MinReplicas, MaxReplicas: in.Spec.MaxReplicas,
			Metrics: convertAll(carried[[]v1.MetricSpec](in, metricsAnnotation), metricToV2),
		},
		Status: v2.HorizontalPodAutoscalerStatus{
			ObservedGeneration: in.Status.ObservedGeneration, LastScaleTime: in.Status.LastScaleTime,
			CurrentReplicas: in.Status.CurrentReplicas, DesiredReplicas: in.Status.DesiredReplicas,
			CurrentMetrics: convertAll(carried[[]v1.MetricStatus](in, currentMetricsAnnotation), readingToV2),
			Conditions:     carried[[]v2.HorizontalPodAutoscalerCondition](in, conditionsAnnotation),
		},
	}
	out.Annotations = withoutCarriers(in.Annotations)
	if percent := in.Spec.TargetCPUUtilizationPercentage; percent != nil {
		out.Spec.Metrics = append(out.Spec.Metrics, cpuTarget(*percent))
	}
	if percent := in.Status.CurrentCPUUtilizationPercentage; percent != nil && out.Status.CurrentMetrics == nil {
		out.Status.CurrentMetrics = []v2.MetricStatus{{Type: v2.ResourceMetricSourceType, Resource: &v2.ResourceMetricStatus{
			Name: corev1.ResourceCPU, Current: v2.MetricValueStatus{AverageUtilization: percent},
		}}}
	}
	// The decoder ignores the case of keys, so the type of version 2 reads the annotation as it is.
	if b := carried[v2.HorizontalPodAutoscalerBehavior](in, behaviorAnnotation); b.ScaleUp != nil || b.ScaleDown != nil {
		out.Spec.Behavior = &b
	}
	return out
}

func isCPUTarget(m v2.MetricSpec) bool {
	r := m.Resource
	return m.Type == v2.ResourceMetricSourceType && r != nil && r.Name == corev1.ResourceCPU && r.Target.AverageUtilization != nil
}

func rulesToV1(rules *v2.HPAScalingRules) *carriedRules {
	if rules == nil {
		return nil
	}
	return &carriedRules{
		StabilizationWindowSeconds: rules.StabilizationWindowSeconds,
		SelectPolicy:               rules.SelectPolicy, Tolerance: rules.Tolerance,
		Policies: convertAll(rules.Policies, func(p v2.HPAScalingPolicy) carriedPolicy { return carriedPolicy(p) }),
	}
}

func convertAll[In, Out any](list []In, convert func(In) Out) []Out {
	var converted []Out
	for _, item := range list {
		converted = append(converted, convert(item))
	}
	return converted
}

func carryList[T any](a *autoscalerV1, key string, list []T) {
	if len(list) > 0 {
		carry(a, key, list)
	}
}

func carry(a *autoscalerV1, key string, value any) {
	text, _ := json.Marshal(value) // API types always encode
	metav1.SetMetaDataAnnotation(&a.ObjectMeta, key, string(text))
}

// carried decodes an annotation. One that is malformed counts as absent.
func carried[T any](a *autoscalerV1, key string) T {
	var value, none T
	if json.Unmarshal([]byte(a.Annotations[key]), &value) != nil {
		return none
	}
	return value
}

// withoutCarriers returns a copy of annotations with only those that are stored.
func withoutCarriers(annotations map[string]string) map[string]string {
	kept := maps.Clone(annotations)
	for _, key := range []string{metricsAnnotation, behaviorAnnotation, currentMetricsAnnotation, conditionsAnnotation} {
		delete(kept, key)
	}
	return kept
}

// keepAnnotations returns a Prepare that stops a write to the spec from changing the status through the
// annotations that carry it, or the reverse.
func keepAnnotations(keys ...string) func(c *kind.Call, a, old *autoscalerV1) error {
	return func(_ *kind.Call, a, old *autoscalerV1) error {
		for _, key := range keys {
			delete(a.Annotations, key)
			if old != nil && metav1.HasAnnotation(old.ObjectMeta, key) {
				metav1.SetMetaDataAnnotation(&a.ObjectMeta, key, old.Annotations[key])
			}
		}
		return nil
	}
}
