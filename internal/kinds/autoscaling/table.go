package autoscaling

import (
	"fmt"
	"strings"
	"time"

	v2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/kind"
)

const unknown = "<unknown>"

// columns returns the table of either version, given the way from it to version 2.
func columns[T kind.Object](asV2 func(T) *autoscaler) []kind.Column[T] {
	column := func(name, description string, cell func(*autoscaler) any) kind.Column[T] {
		return kind.Column[T]{Name: name, Description: description, Cell: func(a T, _ time.Time) any { return cell(asV2(a)) }}
	}
	return []kind.Column[T]{
		kind.NameColumn[T](),
		column("Reference", "What is scaled.",
			func(a *autoscaler) any { return a.Spec.ScaleTargetRef.Kind + "/" + a.Spec.ScaleTargetRef.Name }),
		column("Targets", "Each metric's reading and its target.", targetsCell),
		column("MinPods", "The fewest replicas.",
			func(a *autoscaler) any { return fmt.Sprint(ptr.Deref(a.Spec.MinReplicas, 1)) }),
		column("MaxPods", "The most replicas.", func(a *autoscaler) any { return int64(a.Spec.MaxReplicas) }),
		column("Replicas", "How many replicas there are.", func(a *autoscaler) any { return int64(a.Status.CurrentReplicas) }),
		kind.AgeColumn[T](),
	}
}

func targetsCell(a *autoscaler) any {
	const shown = 2
	var cells []string
	for i, metric := range a.Spec.Metrics {
		if i == shown {
			return fmt.Sprintf("%s + %d more...", strings.Join(cells, ", "), len(a.Spec.Metrics)-shown)
		}
		var reading v2.MetricStatus
		if i < len(a.Status.CurrentMetrics) {
			reading = a.Status.CurrentMetrics[i]
		}
		cells = append(cells, describe(metric, reading))
	}
	return strings.Join(cells, ", ")
}

func describe(m v2.MetricSpec, r v2.MetricStatus) string {
	switch {
	case m.Object != nil:
		return describeValue(ptr.Deref(r.Object, v2.ObjectMetricStatus{}).Current, m.Object.Target)
	case m.External != nil:
		return describeValue(ptr.Deref(r.External, v2.ExternalMetricStatus{}).Current, m.External.Target)
	case m.Pods != nil:
		return ratio(ptr.Deref(r.Pods, v2.PodsMetricStatus{}).Current.AverageValue, m.Pods.Target.AverageValue)
	case m.Resource != nil:
		return describeUsage(m.Resource.Name, ptr.Deref(r.Resource, v2.ResourceMetricStatus{}).Current, m.Resource.Target)
	case m.ContainerResource != nil:
		current := ptr.Deref(r.ContainerResource, v2.ContainerResourceMetricStatus{}).Current
		return describeUsage(m.ContainerResource.Name, current, m.ContainerResource.Target)
	}
	return unknown
}

func describeValue(current v2.MetricValueStatus, target v2.MetricTarget) string {
	if target.AverageValue != nil {
		return ratio(current.AverageValue, target.AverageValue) + " (avg)"
	}
	return ratio(current.Value, target.Value)
}

func describeUsage(name corev1.ResourceName, current v2.MetricValueStatus, target v2.MetricTarget) string {
	if target.AverageValue != nil {
		return fmt.Sprintf("%s: %s", name, ratio(current.AverageValue, target.AverageValue))
	}
	return fmt.Sprintf("%s: %s/%s", name, percent(current.AverageUtilization), percent(target.AverageUtilization))
}

func ratio(current, target *resource.Quantity) string { return amount(current) + "/" + amount(target) }

func amount(q *resource.Quantity) string {
	if q == nil {
		return unknown
	}
	own := *q // String caches its result in the quantity, which other readers share
	return own.String()
}

func percent(p *int32) string {
	if p == nil {
		return unknown
	}
	return fmt.Sprintf("%d%%", *p)
}
