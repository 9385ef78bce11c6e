package autoscaling

import (
	"slices"

	v2 "k8s.io/api/autoscaling/v2"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/kinds/check"
)

const (
	maxWindowSeconds = 3600
	maxPeriodSeconds = 1800
)

func checkSpec(at check.At, a, _ *autoscaler) {
	at, spec := at.Field("spec"), a.Spec
	least := ptr.Deref(spec.MinReplicas, 1)
	check.AtLeast(at.Field("minReplicas"), least, 1)
	check.AtLeast(at.Field("maxReplicas"), spec.MaxReplicas, max(least, 1))
	if least == 0 && !slices.ContainsFunc(spec.Metrics, outlivesPods) {
		at.Field("metrics").Forbidden("scaling to zero takes an Object or External metric")
	}
	// The only kind in the core group that can be scaled.
	needsGroup := spec.ScaleTargetRef.Kind != "ReplicationController"
	checkReference(at.Field("scaleTargetRef"), spec.ScaleTargetRef, needsGroup)
	check.Each(at.Field("metrics"), spec.Metrics, checkMetric)
	if spec.Behavior != nil {
		checkScaling(at.Field("behavior", "scaleUp"), spec.Behavior.ScaleUp)
		checkScaling(at.Field("behavior", "scaleDown"), spec.Behavior.ScaleDown)
	}
}

func outlivesPods(m v2.MetricSpec) bool {
	return m.Type == v2.ObjectMetricSourceType || m.Type == v2.ExternalMetricSourceType
}

func checkStatus(at check.At, a, _ *autoscaler) {
	check.NotNegative(at.Field("status", "currentReplicas"), a.Status.CurrentReplicas)
	check.NotNegative(at.Field("status", "desiredReplicas"), a.Status.DesiredReplicas)
}

func checkReference(at check.At, ref v2.CrossVersionObjectReference, needsGroup bool) {
	at.Field("kind").Needs(ref.Kind, content.IsPathSegmentName)
	at.Field("name").Needs(ref.Name, content.IsPathSegmentName)
	if version, err := schema.ParseGroupVersion(ref.APIVersion); err != nil {
		at.Field("apiVersion").Invalid(ref.APIVersion, err.Error())
	} else if needsGroup && version.Group == "" {
		at.Field("apiVersion").Invalid(ref.APIVersion, `must name the API group, as "apps/v1" does`)
	}
}

// source is one member of the union that a metric is.
type source struct {
	field    string
	typ      v2.MetricSourceType
	present  bool
	validate func(at check.At)
}

func checkMetric(at check.At, m v2.MetricSpec) {
	sources := []source{
		{"object", v2.ObjectMetricSourceType, m.Object != nil, func(at check.At) { checkObject(at, m.Object) }},
		{"external", v2.ExternalMetricSourceType, m.External != nil, func(at check.At) { checkExternal(at, m.External) }},
		{"pods", v2.PodsMetricSourceType, m.Pods != nil, func(at check.At) {
			checkNamed(at, m.Pods.Metric, m.Pods.Target)
			at.Field("target", "averageValue").Present(m.Pods.Target.AverageValue != nil)
		}},
		{"resource", v2.ResourceMetricSourceType, m.Resource != nil, func(at check.At) {
			at.Field("name").Present(m.Resource.Name != "")
			checkUsage(at.Field("target"), m.Resource.Target)
		}},
		{"containerResource", v2.ContainerResourceMetricSourceType, m.ContainerResource != nil, func(at check.At) {
			at.Field("name").Needs(string(m.ContainerResource.Name), check.ComputeResource)
			at.Field("container").Needs(m.ContainerResource.Container, content.IsDNS1123Label)
			checkUsage(at.Field("target"), m.ContainerResource.Target)
		}},
	}
	var types []v2.MetricSourceType
	for _, s := range sources {
		types = append(types, s.typ)
		if s.typ == m.Type {
			at.Field(s.field).Present(s.present)
		}
	}
	at.Field("type").Present(m.Type != "")
	check.Enum(at.Field("type"), m.Type, types...)

	present := slices.DeleteFunc(sources, func(s source) bool { return !s.present })
	for i, s := range present {
		if i == 0 {
			s.validate(at.Field(s.field))
		}
		if len(present) > 1 && s.typ != m.Type {
			at.Field(s.field).Forbidden("a metric has only the source that its type names")
		}
	}
}

func checkObject(at check.At, s *v2.ObjectMetricSource) {
	checkReference(at.Field("describedObject"), s.DescribedObject, false)
	checkNamed(at, s.Metric, s.Target)
	needValue(at.Field("target"), s.Target)
}

func checkExternal(at check.At, s *v2.ExternalMetricSource) {
	checkNamed(at, s.Metric, s.Target)
	needValue(at.Field("target"), s.Target)
	if s.Target.Value != nil && s.Target.AverageValue != nil {
		at.Field("target", "value").Forbidden("cannot be combined with averageValue")
	}
}

func checkNamed(at check.At, metric v2.MetricIdentifier, target v2.MetricTarget) {
	at.Field("metric", "name").Needs(metric.Name, content.IsPathSegmentName)
	checkTarget(at.Field("target"), target)
}

func needValue(at check.At, target v2.MetricTarget) {
	if target.Value == nil && target.AverageValue == nil {
		at.Field("averageValue").Required("a target needs value or averageValue")
	}
}

// checkUsage checks the target for the use of a compute resource.
func checkUsage(at check.At, target v2.MetricTarget) {
	checkTarget(at, target)
	switch check.Count(target.AverageUtilization != nil, target.AverageValue != nil) {
	case 0:
		at.Field("averageUtilization").Required("a target needs averageUtilization or averageValue")
	case 2:
		at.Field("averageValue").Forbidden("cannot be combined with averageUtilization")
	}
}

func checkTarget(at check.At, target v2.MetricTarget) {
	at.Field("type").Present(target.Type != "")
	if t := target.Type; t != v2.UtilizationMetricType && t != v2.ValueMetricType && t != v2.AverageValueMetricType {
		at.Field("type").Invalid(target.Type, "must be Utilization, Value or AverageValue")
	}
	checkPositive(at.Field("value"), target.Value)
	checkPositive(at.Field("averageValue"), target.AverageValue)
	check.AtLeast(at.Field("averageUtilization"), ptr.Deref(target.AverageUtilization, 1), 1)
}

func checkPositive(at check.At, amount *resource.Quantity) {
	if amount != nil && amount.Sign() <= 0 {
		at.Invalid(amount, "must be greater than 0")
	}
}

func checkScaling(at check.At, rules *v2.HPAScalingRules) {
	if rules == nil {
		return
	}
	check.Between(at.Field("stabilizationWindowSeconds"), ptr.Deref(rules.StabilizationWindowSeconds, 0), 0, maxWindowSeconds)
	if rules.SelectPolicy != nil {
		check.Enum(at.Field("selectPolicy"), *rules.SelectPolicy,
			v2.DisabledPolicySelect, v2.MaxChangePolicySelect, v2.MinChangePolicySelect)
	}
	at.Field("policies").Present(len(rules.Policies) > 0)
	check.Each(at.Field("policies"), rules.Policies, func(at check.At, p v2.HPAScalingPolicy) {
		check.Enum(at.Field("type"), p.Type, v2.PercentScalingPolicy, v2.PodsScalingPolicy)
		check.AtLeast(at.Field("value"), p.Value, 1)
		check.Between(at.Field("periodSeconds"), p.PeriodSeconds, 1, maxPeriodSeconds)
	})
	if rules.Tolerance != nil {
		at.Field("tolerance").AmountNotNegative(*rules.Tolerance)
	}
}
